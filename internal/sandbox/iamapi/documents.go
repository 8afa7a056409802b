package iamapi

import (
	"html"
	"net/url"
	"regexp"
)

// plainDocument matches a policy document that moto has left as JSON, which it does in some responses only.
var plainDocument = regexp.MustCompile(`(<\w*PolicyDocument>)(\s*\{[^<]*)`)

// encodeDocuments URL-encodes the policy documents in a response, as IAM always does.
func encodeDocuments(body []byte) []byte {
	return plainDocument.ReplaceAllFunc(body, func(element []byte) []byte {
		parts := plainDocument.FindSubmatch(element)
		return []byte(string(parts[1]) + html.EscapeString(url.PathEscape(html.UnescapeString(string(parts[2])))))
	})
}
