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
	// FromCluster is a live object, or one that a chart rendered. It may hold anything, so only numbers, booleans and
	// fields that are known to be safe are shown.
	FromCluster
	// FromFile is what the user wrote. It is shown, unless it may be a credential.
	FromFile
	// FromAWS is a tag, a label or a setting, which holds no secret.
	FromAWS
)

var (
	// freeTextFields lists the fields below which any key may hold anything.
	freeTextFields = []string{
		"data", "binaryData", "stringData", "annotations", "args", "command", "httpHeaders", "value", "values",
		"valuesObject",
	}
	// safeFieldPattern matches the Kubernetes fields whose value is a name, a quantity or an enum.
	safeFieldPattern = regexp.MustCompile(
		`^(image|apiVersion|apiGroups?|kind|name|namespace|type|protocol|operator|effect|` +
			`schedule|version|verbs|resources|accessModes|provisioner|scope|host|mountPath|topologyKey|finalizers|` +
			`maxSurge|maxUnavailable|minAvailable|targetPort|clusterIP|\w+(Name|Policy|Mode))$`)
	// safeMaps lists the maps whose keys the user chooses, and whose values are labels or quantities.
	safeMaps = []string{"labels", "matchLabels", "selector", "nodeSelector", "requests", "limits", "hard"}

	// sensitiveKeyPattern matches more keys than isCredential does: hiding too much in a plan costs
	// less than rejecting a valid file.
	sensitiveKeyPattern = regexp.MustCompile(`(?i)passw|passphrase|secret|token|credential|licen[cs]e|salt|` +
		`(pass|pwd?|[a-z_.-]key|creds|auth|authorization|dsn|cookie|connection_?string|webhook_?url)$`)
	// locationKeyPattern matches a key that says where a secret is kept.
	locationKeyPattern = regexp.MustCompile(`(?i)^existing|(name|namespace|file|path|arn|topologyKey)$`)
)

// lastAppliedAnnotation is the annotation in which kubectl keeps a copy of the whole object.
const lastAppliedAnnotation = "kubectl.kubernetes.io/last-applied-configuration"

// Show returns what a plan may print of one scalar, given its text and the keys that lead to it.
func (s Source) Show(keys []string, value any, text string) string {
	_, isText := value.(string)
	_, isBool := value.(bool)
	switch {
	case text == "", s == FromAWS:
		return text
	case s == FromSecret, slices.Contains(keys, lastAppliedAnnotation):
		return Hidden
	case s == FromCluster && (isFreeText(keys) || isText && !isSafeField(keys)):
		return Hidden
	case s == FromFile && isText && onlyReferencesPattern.MatchString(text):
		return text
	case !isBool && isSensitive(keys, text), len(findCredentialsInText(text)) > 0:
		return Hidden
	}
	return URLs(text)
}

var onlyReferencesPattern = regexp.MustCompile(`^(\$\{(secretsmanager|ssm):[^}]*\})+$`)

func lastKey(keys []string) string {
	if len(keys) == 0 {
		return ""
	}
	return keys[len(keys)-1]
}

// isFreeText reports whether keys lead into a free-text field, or to an environment variable's value.
func isFreeText(keys []string) bool {
	if at := slices.Index(keys, "env"); at >= 0 && at < len(keys)-1 {
		below := keys[at+1:]
		if !slices.Equal(below, []string{"name"}) && slices.Index(below, "valueFrom") != 0 {
			return true
		}
	}
	return slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(freeTextFields, key) })
}

func isSafeField(keys []string) bool {
	return safeFieldPattern.MatchString(lastKey(keys)) || len(keys) > 1 && slices.Contains(safeMaps, keys[len(keys)-2])
}

// isSensitive reports whether a value's key, or the key above that, suggests a secret.
func isSensitive(keys []string, text string) bool {
	key := lastKey(keys)
	if locationKeyPattern.MatchString(key) || keywordPattern.MatchString(text) {
		return false
	}
	return sensitiveKeyPattern.MatchString(key) || len(keys) > 1 && secretMapPattern.MatchString(keys[len(keys)-2]) ||
		slices.Contains(keys, "stringData")
}

// secretMapPattern matches the key of a map in which any value may be a secret.
var secretMapPattern = regexp.MustCompile(
	`(?i)(secrets?|secret_?(env|data|files)|passwords|tokens|credentials|creds|keys)$`)

// mayHoldSecret reports whether an error must not quote the value of the field that keys lead to.
func mayHoldSecret(keys []string) bool {
	return isFreeText(keys) || isSensitive(keys, "") || strings.EqualFold(lastKey(keys), "patch")
}
