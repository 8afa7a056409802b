package redact

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// minSecretLength is the length of the shortest value that is hidden. Hiding shorter ones would garble every message.
const minSecretLength = 4

// Secrets holds the secret values that one activity attempt has handled. The zero value is ready to use.
type Secrets struct {
	mu    sync.Mutex
	known map[string]bool
	// encodings are the encodings of the values. Redact sorts them longest first, so that it hides a whole value and
	// not just part of it.
	encodings []string
	sorted    bool
}

// Remember makes Redact hide a value, in each encoding that errors tend to quote.
func (s *Secrets) Remember(value string) {
	quoted, _ := json.Marshal(value) // A string always encodes.
	encodings := []string{
		value, strings.Trim(string(quoted), `"`), strings.Trim(strconv.Quote(value), `"`), url.QueryEscape(value),
		hex.EncodeToString([]byte(value)), base64.StdEncoding.EncodeToString([]byte(value)),
	}
	encodings = append(encodings, strings.Split(strings.ReplaceAll(value, "\r", ""), "\n")...)
	// Within longer text, base64 may begin at any of three offsets.
	for offset := range min(3, len(value)) {
		middle := value[offset:]
		encodings = append(encodings, base64.StdEncoding.EncodeToString([]byte(middle[:len(middle)/3*3])))
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known[value] {
		return
	}
	if s.known == nil {
		s.known = map[string]bool{}
	}
	s.known[value] = true
	s.sorted = false
	for _, encoded := range encodings {
		encoded = strings.TrimSpace(encoded)
		if len(encoded) >= minSecretLength {
			s.encodings = append(s.encodings, encoded, strings.ToLower(encoded), strings.ToUpper(encoded))
		}
	}
}

// RememberIn calls Remember on the credentials in a decoded JSON value, such as a live object. A chart or an admission
// webhook writes its own error messages, and may quote them.
func (s *Secrets) RememberIn(tree any) {
	for _, found := range Credentials(tree) {
		s.Remember(found.Value)
	}
}

// Redact returns the message with every remembered value hidden, along with all that Text hides.
func (s *Secrets) Redact(message string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.sorted {
		slices.SortFunc(s.encodings, func(a, b string) int { return len(b) - len(a) })
		s.sorted = true
	}
	for _, encoded := range s.encodings {
		message = strings.ReplaceAll(message, encoded, Hidden)
	}
	// A chart can derive a value from a secret in any way, so once there is a secret, every quoted value is hidden.
	return hideQuotedValues(URLs(message), len(s.encodings) > 0)
}
