package redact

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Credential is a literal secret found in a document.
type Credential struct {
	// Path is the field, such as grafana.adminPassword or extraEnv[0].value.
	Path  string
	Value string
}

// Credentials returns the literal secrets in a decoded JSON value, in a stable order: values under a key that names a
// credential, URLs with a password or a signature, private keys, and the content of Secrets.
//
//workflowcheck:ignore
func Credentials(tree any) []Credential {
	var found credentialFinder
	found.visit("", "", tree)
	return found
}

type credentialFinder []Credential

func (s *credentialFinder) visit(path, key string, value any) {
	switch value := value.(type) {
	case map[string]any:
		s.visitObject(path, key, value)
	case []any:
		for i, member := range value {
			s.visit(fmt.Sprintf("%s[%d]", path, i), KeyInList(key, value, i), member)
		}
	case string:
		if isCredential(key, value) {
			*s = append(*s, Credential{path, value})
			return
		}
		for _, inner := range findCredentialsInText(value) {
			*s = append(*s, Credential{path, inner})
		}
	case int64:
		s.visit(path, key, float64(value))
	case float64:
		if passwordKeyPattern.MatchString(normalizeKey(key)) && value >= 1000 { // A small number is a setting.
			*s = append(*s, Credential{path, strconv.FormatFloat(value, 'f', -1, 64)})
		}
	}
}

// secretKeyMapPattern matches the key of a map whose values are the names of keys in a Secret.
var secretKeyMapPattern = regexp.MustCompile(`^existing|(ref|secretkeys|keymapping|keynames)$`)

func (s *credentialFinder) visitObject(path, key string, object map[string]any) {
	namesSecret := object["name"] != nil && strings.HasSuffix(normalizeKey(key), "secret") ||
		isSet(object["secretName"]) || isSet(object["existingSecret"]) || object["remoteRef"] != nil
	for _, name := range slices.Sorted(maps.Keys(object)) {
		at := strings.TrimPrefix(path+"."+name, ".")
		describingKey := KeyInObject(key, object, name)
		content, isMap := object[name].(map[string]any)
		switch {
		case name == "openAPIV3Schema": // A CRD's schema can be megabytes of text about credentials, and holds none.
			continue
		case isMap && object["kind"] == "Secret" && (name == "data" || name == "stringData"):
			s.visitSecret(at, content)
			continue
		case secretKeyMapPattern.MatchString(normalizeKey(key)), namesSecret && name == "secretKey":
			describingKey = ""
		}
		s.visit(at, describingKey, object[name])
	}
}

func (s *credentialFinder) visitSecret(path string, content map[string]any) {
	for _, name := range slices.Sorted(maps.Keys(content)) {
		if text, _ := content[name].(string); text != "" && !placeholderPattern.MatchString(text) {
			*s = append(*s, Credential{path + "." + name, text})
		}
	}
}

func isSet(value any) bool { return value != nil && value != "" && value != false }

// KeyInObject returns the key that describes a field's value. For the value in {name: DB_PASSWORD, value: ...} that is
// DB_PASSWORD, and for the one in password: {value: ...} it is password.
func KeyInObject(parent string, object map[string]any, key string) string {
	if key != "value" {
		return key
	}
	for _, label := range []string{"name", "key"} {
		if name, isText := object[label].(string); isText {
			return name
		}
	}
	return parent
}

var flagPattern = regexp.MustCompile(`^--?[\w.-]+$`)

// KeyInList returns the key that describes a list's element: the flag before it, or else the list's own key.
func KeyInList(key string, list []any, i int) string {
	if own, _ := list[i].(string); i > 0 && !strings.HasPrefix(own, "-") {
		if before, _ := list[i-1].(string); flagPattern.MatchString(before) {
			return before
		}
	}
	return key
}

// These match a normalized key. Only its end counts, so passwordKeyPattern, secretNameKeyPattern and
// tokenFile are not credentials.
var (
	passwordKeyPattern = regexp.MustCompile(
		`(passwords?|passwd|passphrase|bindpw|(db|admin|user|root|auth|smtp)(pass|pwd))$|^(pass|pwd)$`)
	credentialKeyPattern = regexp.MustCompile(`(tokens?|secretkeybase|` +
		`(api|access|secret|private|license|licence|encryption|signing|master|app|routing|account|shared|` +
		`auth)key|apikeys|` +
		`(client|cookie|jwt|shared|api|app|signing|session|hmac|consumer)secret)$`)
	// secretNameKeyPattern matches a key that ends in "secret" and refers to a Kubernetes Secret.
	secretNameKeyPattern = regexp.MustCompile(`^existing|^checksum|existingsecret|` +
		`(pull|tls|ssl|cert|certs|certificate|ca|from|credentials?)secret$`)
)

// These match a value.
var (
	// placeholderPattern matches a stand-in for a secret that is kept elsewhere: a reference, a variable, a template or
	// a file path. It also matches charts' well-known defaults.
	placeholderPattern = regexp.MustCompile(
		`\$\{[^}]+\}|\{\{.*\}\}|^\$\(\w+\)$|^\$[A-Z_][A-Z\d_]*$|^\$[a-z][\w-]*[.:][\w.:-]+$|` +
			`^\$__\w+\{|^<[^>]*>$|^(/[a-z\d._-]+){2,}$|^(arn:aws|vault:|ref\+|file:|os\.environ/)|^\*+$|` +
			`^(?i:change[-_]?(me|it)|prom-operator)$`)
	keywordPattern = regexp.MustCompile(
		`(?i)^(true|false|yes|no|on|off|none|null|auto|enabled|disabled|required|optional|\{\}|\[\])$`)
	// objectNamePattern matches a value made of words. A Secret's name usually is, and a generated secret is not.
	objectNamePattern = regexp.MustCompile(`^[a-z]+(\d[a-z]+)?$|^[a-z]+\d?[a-z]*([./-]([a-z]+\d{0,3}[a-z]*|\d{1,4}))+$`)
	// authorizationPattern matches the value of an Authorization header.
	authorizationPattern = regexp.MustCompile(`^(Bearer|Basic) \S`)
)

// normalizeKey returns a key's letters in lower case, so adminPassword, admin_password and ADMIN-PASSWORD are equal.
func normalizeKey(key string) string {
	return strings.Map(func(r rune) rune {
		if r < 'a' || r > 'z' {
			return -1
		}
		return r
	}, strings.ToLower(key))
}

// isCredential reports whether value is a literal under a key that names a credential.
func isCredential(key, value string) bool {
	name := normalizeKey(key)
	switch {
	case strings.HasSuffix(name, "authorization") && authorizationPattern.MatchString(value):
	case !passwordKeyPattern.MatchString(name) && !credentialKeyPattern.MatchString(name) &&
		(!strings.HasSuffix(name, "secret") || objectNamePattern.MatchString(value)):
		return false
	case secretNameKeyPattern.MatchString(name), strings.TrimSpace(value) == "":
		return false
	}
	// A value that repeats its key, as in accessKey: access_key, is the name of a key in a Secret.
	repeatsKey := normalizeKey(value) == name && !strings.ContainsAny(value, "0123456789")
	return !repeatsKey && !keywordPattern.MatchString(value) && !placeholderPattern.MatchString(value)
}

var (
	urlPasswordPattern  = regexp.MustCompile(`://[^\s/?#:@"]*:(\d*[^\s\d/?#"@][^\s"@]*|\d+)@`)
	urlSignaturePattern = regexp.MustCompile(`(?i)://[^\s?"]*\?(?:[^\s"]*&)?(?:[\w-]*signature|sig|key|jwt)=([^\s&"]+)`)
	privateKeyPattern   = regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY-----\s*[A-Za-z\d+/]{20}`)
	// assignmentPattern matches a setting in a configuration file, a flag or a query.
	assignmentPattern = regexp.MustCompile(
		`([\w.-]+)["']?(?:=|:[ \t]+|":| = )["']?((?:Bearer |Basic )?(?:\{\{.*?\}\}|[^\s"'&,;=]+=*))`)
	commentPattern = regexp.MustCompile(`(?m)(^|\s)#.*$`)
)

// credentialKeyStems holds a substring of every key that names a credential. Text with none of them
// skips the slow search.
var credentialKeyStems = []string{"pass", "pw", "token", "secret", "key", "authorization"}

// findCredentialsInText returns the credentials within a longer text, such as a URL, a flag or a configuration file.
func findCredentialsInText(text string) []string {
	pem := text
	if strings.HasPrefix(text, "LS0tLS1CRUdJTi") { // "-----BEGIN" in base64.
		decoded, _ := base64.StdEncoding.DecodeString(text) // A partial result is enough.
		pem = string(decoded)
	}
	if privateKeyPattern.MatchString(pem) {
		return []string{text}
	}
	if !strings.ContainsAny(text, ":=") {
		return nil
	}
	text = commentPattern.ReplaceAllString(text, "")
	found := chatWebhookPattern.FindAllString(text, -1)
	for _, match := range slices.Concat(urlPasswordPattern.FindAllStringSubmatch(text, -1),
		urlSignaturePattern.FindAllStringSubmatch(text, -1)) {
		if !placeholderPattern.MatchString(match[1]) {
			found = append(found, match[1])
		}
	}
	if lower := strings.ToLower(text); !slices.ContainsFunc(credentialKeyStems, func(stem string) bool {
		return strings.Contains(lower, stem)
	}) {
		return found
	}
	for _, match := range assignmentPattern.FindAllStringSubmatch(text, -1) {
		// In running text, "secret" is more often a word than a key.
		key, value := match[1], match[2]
		if normalizeKey(key) != "secret" && len(value) >= minSecretLength && !strings.HasPrefix(value, "$") &&
			isCredential(key, value) {
			found = append(found, value)
		}
	}
	return found
}
