package eks

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// sortKey returns a name's position in an arbitrary but stable order. Callers cannot rely on the order, yet it is the
// same from page to page.
func (s *Service) sortKey(name string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%d/%s", s.config.Seed, name)))[:24]
}

func shuffled[T any](s *Service, items []T, name func(T) string) []T {
	return slices.SortedFunc(slices.Values(items), func(a, b T) int {
		return strings.Compare(s.sortKey(name(a)), s.sortKey(name(b)))
	})
}

// page returns the reply to a list call, with the requested page of items under field.
func page[T any](s *Service, r *request, field string, items []T, name func(T) string) (map[string]any, error) {
	size := 100
	if r.query.Has("maxResults") {
		var err error
		size, err = strconv.Atoi(r.query.Get("maxResults"))
		if err != nil || size < 1 || size > 100 {
			return nil, invalidParameter("maxResults must be between 1 and 100")
		}
	}
	size = min(size, *r.behavior.PageSize)
	items = shuffled(s, items, name)
	// The token names the last item, not an offset, so that a list may change between pages.
	if token := r.query.Get("nextToken"); token != "" {
		decoded, err := base64.StdEncoding.DecodeString(token)
		last, ok := strings.CutPrefix(string(decoded), r.Operation+":")
		if err != nil || !ok {
			return nil, invalidParameter("The nextToken is not valid")
		}
		items = slices.DeleteFunc(items, func(item T) bool { return s.sortKey(name(item)) <= last })
	}
	var next *string
	if len(items) > size {
		items = items[:size]
		next = new(base64.StdEncoding.EncodeToString([]byte(r.Operation + ":" + s.sortKey(name(items[size-1])))))
	}
	return map[string]any{field: append([]T{}, items...), "nextToken": next}, nil
}

func (s *Service) pageOfNames(r *request, field string, names []string) (any, error) {
	return page(s, r, field, names, func(name string) string { return name })
}
