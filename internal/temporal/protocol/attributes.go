package protocol

import (
	"slices"
	"sync/atomic"
)

var searchAttributes atomic.Pointer[[]string]

// UseSearchAttributes records which search attributes the namespace has. Setting any other would stall a run.
func UseSearchAttributes(names []string) { searchAttributes.Store(&names) }

// HasSearchAttribute reports whether the namespace is known to have a search attribute.
func HasSearchAttribute(name string) bool {
	names := searchAttributes.Load()
	return names != nil && slices.Contains(*names, name)
}
