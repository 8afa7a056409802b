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

// Credential is a literal secret in a document.
type Credential struct {
	// Path is the field, such as grafana.adminPassword or extraEnv[0].value.
	Path  string
	Value string
}

// Credentials lists the literal secrets in a decoded JSON value, in a stable order: values under a key that names a
// credential, URLs with a password or a signature, private keys, and the content of Secrets.
//
//workflowcheck:ignore
func Credentials(tree any) []Credential {
	var found search
	found.visit("", "", tree)
	return found
}

type search []Credential

func (s *search) visit(path, key string, value any) {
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
		for _, inner := range credentialsIn(value) {
			*s = append(*s, Credential{path, inner})
		}
	case int64:
		s.visit(path, key, float64(value))
	case float64:
		if passwordKey.MatchString(letters(key)) && value >= 1000 { // A small number is a setting.
			*s = append(*s, Credential{path, strconv.FormatFloat(value, 'f', -1, 64)})
		}
	}
}

// pointerTable is the key of a map that says which keys of a Secret to read.
var pointerTable = regexp.MustCompile(`^existing|(ref|secretkeys|keymapping|keynames)$`)

func (s *search) visitObject(path, key string, object map[string]any) {
	namesSecret := object["name"] != nil && strings.HasSuffix(letters(key), "secret") ||
		isSet(object["secretName"]) || isSet(object["existingSecret"]) || object["remoteRef"] != nil
	for _, name := range slices.Sorted(maps.Keys(object)) {
		at, meaning := strings.TrimPrefix(path+"."+name, "."), KeyInObject(key, object, name)
		content, isTable := object[name].(map[string]any)
		switch {
		case name == "openAPIV3Schema": // A CRD's schema is megabytes of prose about credentials, and holds none.
			continue
		case isTable && object["kind"] == "Secret" && (name == "data" || name == "stringData"):
			s.visitSecret(at, content)
			continue
		case pointerTable.MatchString(letters(key)), namesSecret && name == "secretKey":
			meaning = ""
		}
		s.visit(at, meaning, object[name])
	}
}

func (s *search) visitSecret(path string, content map[string]any) {
	for _, name := range slices.Sorted(maps.Keys(content)) {
		if text, _ := content[name].(string); text != "" && !placeholder.MatchString(text) {
			*s = append(*s, Credential{path + "." + name, text})
		}
	}
}

func isSet(value any) bool { return value != nil && value != "" && value != false }

// KeyInObject returns the key that says what a field means. For the value of {name: DB_PASSWORD, value: ...} that is
// DB_PASSWORD, and for that of password: {value: ...} it is password.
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

var flag = regexp.MustCompile(`^--?[\w.-]+$`)

// KeyInList returns the key that says what a list's member means: the list's own, or the flag before it.
func KeyInList(key string, list []any, i int) string {
	if own, _ := list[i].(string); i > 0 && !strings.HasPrefix(own, "-") {
		if before, _ := list[i-1].(string); flag.MatchString(before) {
			return before
		}
	}
	return key
}

// These match a key's letters. Only its end counts, so passwordKey, secretName and tokenFile name no credential.
var (
	passwordKey   = regexp.MustCompile(`(passwords?|passwd|passphrase|bindpw|(db|admin|user|root|auth|smtp)(pass|pwd))$|^(pass|pwd)$`)
	credentialKey = regexp.MustCompile(`(tokens?|secretkeybase|` +
		`(api|access|secret|private|license|licence|encryption|signing|master|app|routing|account|shared|auth)key|apikeys|` +
		`(client|cookie|jwt|shared|api|app|signing|session|hmac|consumer)secret)$`)
	// secretName is a key that ends in "secret" and is about a Kubernetes Secret.
	secretName = regexp.MustCompile(`^existing|^checksum|existingsecret|` +
		`(pull|tls|ssl|cert|certs|certificate|ca|from|credentials?)secret$`)
)

// These match a value.
var (
	// placeholder stands for a secret that is kept elsewhere: a reference, a variable, a template or a file.
	// It may also be a chart's well-known default.
	placeholder = regexp.MustCompile(`\$\{[^}]+\}|\{\{.*\}\}|^\$\(\w+\)$|^\$[A-Z_][A-Z\d_]*$|^\$[a-z][\w-]*[.:][\w.:-]+$|` +
		`^\$__\w+\{|^<[^>]*>$|^(/[a-z\d._-]+){2,}$|^(arn:aws|vault:|ref\+|file:|os\.environ/)|^\*+$|` +
		`^(?i:change[-_]?(me|it)|prom-operator)$`)
	choice = regexp.MustCompile(`(?i)^(true|false|yes|no|on|off|none|null|auto|enabled|disabled|required|optional|\{\}|\[\])$`)
	// objectName is made of words, as a Secret's name is and a generated secret is not.
	objectName = regexp.MustCompile(`^[a-z]+(\d[a-z]+)?$|^[a-z]+\d?[a-z]*([./-]([a-z]+\d{0,3}[a-z]*|\d{1,4}))+$`)
	// login is the value of an Authorization header.
	login = regexp.MustCompile(`^(Bearer|Basic) \S`)
)

// letters reduces adminPassword, admin_password and ADMIN-PASSWORD to the same.
func letters(key string) string {
	return strings.Map(func(r rune) rune {
		if r < 'a' || r > 'z' {
			return -1
		}
		return r
	}, strings.ToLower(key))
}

// isCredential is true of a literal under a key that names a credential.
func isCredential(key, value string) bool {
	name := letters(key)
	switch {
	case strings.HasSuffix(name, "authorization") && login.MatchString(value):
	case !passwordKey.MatchString(name) && !credentialKey.MatchString(name) &&
		(!strings.HasSuffix(name, "secret") || objectName.MatchString(value)):
		return false
	case secretName.MatchString(name), strings.TrimSpace(value) == "":
		return false
	}
	// A value that repeats its key, as in accessKey: access_key, is the name of a key in a Secret.
	repeatsKey := letters(value) == name && !strings.ContainsAny(value, "0123456789")
	return !repeatsKey && !choice.MatchString(value) && !placeholder.MatchString(value)
}

var (
	urlPassword = regexp.MustCompile(`://[^\s/?#:@"]*:(\d*[^\s\d/?#"@][^\s"@]*|\d+)@`)
	signature   = regexp.MustCompile(`(?i)://[^\s?"]*\?(?:[^\s"]*&)?(?:[\w-]*signature|sig|key|jwt)=([^\s&"]+)`)
	privateKey  = regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY-----\s*[A-Za-z\d+/]{20}`)
	// assignment is a setting in a configuration file, a flag or a query.
	assignment = regexp.MustCompile(`([\w.-]+)["']?(?:=|:[ \t]+|":| = )["']?((?:Bearer |Basic )?(?:\{\{.*?\}\}|[^\s"'&,;=]+=*))`)
	comment    = regexp.MustCompile(`(?m)(^|\s)#.*$`)
)

// stems has a part of every key that names a credential. It spares most texts a slow search.
var stems = []string{"pass", "pw", "token", "secret", "key", "authorization"}

// credentialsIn returns the credentials within a longer text, such as a URL, a flag or a configuration file.
func credentialsIn(text string) []string {
	pem := text
	if strings.HasPrefix(text, "LS0tLS1CRUdJTi") { // "-----BEGIN" in base64.
		decoded, _ := base64.StdEncoding.DecodeString(text) // What could be decoded will do.
		pem = string(decoded)
	}
	if privateKey.MatchString(pem) {
		return []string{text}
	}
	if !strings.ContainsAny(text, ":=") {
		return nil
	}
	text = comment.ReplaceAllString(text, "")
	found := chatWebhook.FindAllString(text, -1)
	for _, match := range slices.Concat(urlPassword.FindAllStringSubmatch(text, -1), signature.FindAllStringSubmatch(text, -1)) {
		if !placeholder.MatchString(match[1]) {
			found = append(found, match[1])
		}
	}
	if lower := strings.ToLower(text); !slices.ContainsFunc(stems, func(stem string) bool { return strings.Contains(lower, stem) }) {
		return found
	}
	for _, match := range assignment.FindAllStringSubmatch(text, -1) {
		// In running text, "secret" is more often a word than a key.
		if key, value := match[1], match[2]; letters(key) != "secret" && len(value) >= shortest && !strings.HasPrefix(value, "$") &&
			isCredential(key, value) {
			found = append(found, value)
		}
	}
	return found
}
