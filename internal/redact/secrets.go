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

// shortest is the least that is worth hiding. Less would blank out every message.
const shortest = 4

// Secrets are the values that one activity attempt has handled. The zero value is ready to use.
type Secrets struct {
	mu    sync.Mutex
	known map[string]bool
	// forms are sorted longest first, so that no part of a value is hidden in place of the whole.
	forms  []string
	sorted bool
}

// Remember has Redact hide a value, in the forms that errors tend to quote it.
func (s *Secrets) Remember(value string) {
	quoted, _ := json.Marshal(value) // A string always encodes.
	forms := []string{
		value, strings.Trim(string(quoted), `"`), strings.Trim(strconv.Quote(value), `"`), url.QueryEscape(value),
		hex.EncodeToString([]byte(value)), base64.StdEncoding.EncodeToString([]byte(value)),
	}
	forms = append(forms, strings.Split(strings.ReplaceAll(value, "\r", ""), "\n")...)
	// Within longer text, base64 may begin at any of three offsets.
	for offset := range min(3, len(value)) {
		middle := value[offset:]
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(middle[:len(middle)/3*3])))
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known[value] {
		return
	}
	if s.known == nil {
		s.known = map[string]bool{}
	}
	s.known[value], s.sorted = true, false
	for _, form := range forms {
		if form = strings.TrimSpace(form); len(form) >= shortest {
			s.forms = append(s.forms, form, strings.ToLower(form), strings.ToUpper(form))
		}
	}
}

// RememberIn remembers the credentials in a decoded JSON value, such as a live object. A chart or an admission
// webhook words its own errors, and may quote them.
func (s *Secrets) RememberIn(tree any) {
	for _, found := range Credentials(tree) {
		s.Remember(found.Value)
	}
}

// Redact is Text, and also hides every remembered value.
func (s *Secrets) Redact(message string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.sorted {
		slices.SortFunc(s.forms, func(a, b string) int { return len(b) - len(a) })
		s.sorted = true
	}
	for _, form := range s.forms {
		message = strings.ReplaceAll(message, form, Hidden)
	}
	// A chart may have made a quoted value from a secret in any way, so with secrets about, none is shown.
	return hideQuotes(URLs(message), len(s.forms) > 0)
}
