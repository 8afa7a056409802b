// Package redact decides what a plan, an error or a log may show of a value.
//
// Text cleans any message, and Secrets also hides the values that one attempt has handled. A Source says what a plan
// may show of a field. Credentials finds the literal secrets that must not enter an unencrypted history.
package redact

import (
	"fmt"
	"log/slog"
	"regexp"
	"strings"
)

// Hidden is shown in place of a redacted value.
const Hidden = "(hidden)"

// Text removes from a message the secret parts of URLs, and the objects and secret fields that Kubernetes quotes.
func Text(message string) string { return hideQuotedValues(URLs(message), false) }

var (
	// A password may contain an unescaped @, or even a slash or a question mark, unless it could be a port.
	urlUserInfoPattern = regexp.MustCompile(`(://)(?:[^\s/?#:@"]*:\d*[^\s\d/?#"][^\s"]*|[^\s/?#"]*)@`)
	// Punctuation at the end belongs to the sentence.
	urlQueryPattern = regexp.MustCompile(`(://[^\s?"]*)\?[^\s"]*[^\s"'\\.,:;)]`)
	// The path of a chat webhook is its credential.
	chatWebhookPattern = regexp.MustCompile(
		`(://(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks|[\w.-]*webhook\.office\.com/\w+))/[\w/@-]{20,}`)
)

// URLs removes the user info and the query from every URL in s, and hides the path of a chat webhook.
func URLs(s string) string {
	if !strings.Contains(s, "://") {
		return s
	}
	s = urlUserInfoPattern.ReplaceAllString(s, "$1")
	s = urlQueryPattern.ReplaceAllString(s, "$1")
	return chatWebhookPattern.ReplaceAllString(s, "$1/"+Hidden)
}

// LogAttr is a slog.HandlerOptions.ReplaceAttr that passes every message and error through Text.
func LogAttr(_ []string, attr slog.Attr) slog.Attr {
	switch value := attr.Value.Any().(type) {
	case string:
		return slog.String(attr.Key, Text(value))
	case error:
		return slog.String(attr.Key, Text(fmt.Sprint(value))) // Sprint survives a nil pointer.
	}
	return attr
}
