package redact

import (
	"regexp"
	"slices"
	"strings"
)

// Source is where a value comes from, which decides how much of it a plan may show.
type Source int

// The sources, from the least shown to the most.
const (
	// FromSecret is never shown: a Secret's content, a release's stored values, an add-on's live configuration.
	FromSecret Source = iota
	// FromCluster is a live object, or one that a chart rendered. Nobody has said that it is fit to print, so only
	// numbers, booleans and fields that are known to be harmless are shown.
	FromCluster
	// FromFile is what the user wrote. It is shown, unless it may be a credential.
	FromFile
	// FromAWS is a tag, a label or a setting, which holds no secret.
	FromAWS
)

var (
	// freeText are the fields below which any key may hold anything.
	freeText = []string{
		"data", "binaryData", "stringData", "annotations", "args", "command", "httpHeaders", "value", "values", "valuesObject",
	}
	// harmless are the fields of Kubernetes objects whose text is a name, a quantity or one of a few choices.
	harmless = regexp.MustCompile(`^(image|apiVersion|apiGroups?|kind|name|namespace|type|protocol|operator|effect|` +
		`schedule|version|verbs|resources|accessModes|provisioner|scope|host|mountPath|topologyKey|finalizers|` +
		`maxSurge|maxUnavailable|minAvailable|targetPort|clusterIP|\w+(Name|Policy|Mode))$`)
	// harmlessMaps are those whose keys the user chooses, and whose values are labels or quantities.
	harmlessMaps = []string{"labels", "matchLabels", "selector", "nodeSelector", "requests", "limits", "hard"}

	// suspect is wider than namesCredential: to hide too much in a plan costs less than to refuse too much in a file.
	suspect = regexp.MustCompile(`(?i)passw|passphrase|secret|token|credential|licen[cs]e|salt|` +
		`(pass|pwd?|[a-z_.-]key|creds|auth|authorization|dsn|cookie|connection_?string|webhook_?url)$`)
	// pointer is a key that says where a secret is kept.
	pointer = regexp.MustCompile(`(?i)^existing|(name|namespace|file|path|arn|topologyKey)$`)
)

// lastApplied holds a copy of the whole object.
const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// Show returns what a plan may print of one scalar, given its text and the keys that lead to it.
func (s Source) Show(keys []string, value any, text string) string {
	_, isText := value.(string)
	_, isFlag := value.(bool)
	switch {
	case text == "", s == FromAWS:
		return text
	case s == FromSecret, slices.Contains(keys, lastApplied):
		return Hidden
	case s == FromCluster && (isFree(keys) || isText && !isHarmless(keys)):
		return Hidden
	case s == FromFile && isText && onlyReferences.MatchString(text):
		return text
	case !isFlag && isSuspect(keys, text), len(credentialsIn(text)) > 0:
		return Hidden
	}
	return URLs(text)
}

var onlyReferences = regexp.MustCompile(`^(\$\{(secretsmanager|ssm):[^}]*\})+$`)

func last(keys []string) string {
	if len(keys) == 0 {
		return ""
	}
	return keys[len(keys)-1]
}

// isFree is true below a field of free text, and of an environment variable's value.
func isFree(keys []string) bool {
	if at := slices.Index(keys, "env"); at >= 0 && at < len(keys)-1 {
		below := keys[at+1:]
		if !slices.Equal(below, []string{"name"}) && slices.Index(below, "valueFrom") != 0 {
			return true
		}
	}
	return slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(freeText, key) })
}

func isHarmless(keys []string) bool {
	return harmless.MatchString(last(keys)) || len(keys) > 1 && slices.Contains(harmlessMaps, keys[len(keys)-2])
}

// isSuspect is true of a value whose key, or the key above that, suggests a secret.
func isSuspect(keys []string, text string) bool {
	key := last(keys)
	if pointer.MatchString(key) || choice.MatchString(text) {
		return false
	}
	return suspect.MatchString(key) || len(keys) > 1 && secretTable.MatchString(keys[len(keys)-2]) ||
		slices.Contains(keys, "stringData")
}

// secretTable is the key of a map in which any value may be a secret.
var secretTable = regexp.MustCompile(`(?i)(secrets?|secret_?(env|data|files)|passwords|tokens|credentials|creds|keys)$`)

// mayHoldSecret is true of a field whose value a refusal may not quote.
func mayHoldSecret(keys []string) bool {
	return isFree(keys) || isSuspect(keys, "") || strings.EqualFold(last(keys), "patch")
}
