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

// Hidden stands where a value would be shown.
const Hidden = "(hidden)"

// Text removes from a message the secret parts of URLs, and the objects and secret fields that Kubernetes quotes.
func Text(message string) string { return hideQuotes(URLs(message), false) }

var (
	// A password may hold an unescaped @, or even a slash or a question mark, as long as it cannot be a port.
	userInfo = regexp.MustCompile(`(://)(?:[^\s/?#:@"]*:\d*[^\s\d/?#"][^\s"]*|[^\s/?#"]*)@`)
	// Punctuation at the end belongs to the sentence.
	query = regexp.MustCompile(`(://[^\s?"]*)\?[^\s"]*[^\s"'\\.,:;)]`)
	// The path of a chat webhook is its credential.
	chatWebhook = regexp.MustCompile(
		`(://(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks|[\w.-]*webhook\.office\.com/\w+))/[\w/@-]{20,}`)
)

// URLs cuts the user info and the query from every URL in s.
func URLs(s string) string {
	if !strings.Contains(s, "://") {
		return s
	}
	s = userInfo.ReplaceAllString(s, "$1")
	s = query.ReplaceAllString(s, "$1")
	return chatWebhook.ReplaceAllString(s, "$1/"+Hidden)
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
