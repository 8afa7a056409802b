// Package spec interprets the public request types: their limits and defaults, maintenance windows, items and packed
// files.
package spec

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Size limits.
const (
	MaxFileSize = 1 << 20
	// MaxRequestSize keeps a file and its packed local files within Temporal's 2 MB payload.
	MaxRequestSize = 1_900_000
	MaxItems       = 500
	// MaxItemSize is for one manifest or chart, uncompressed.
	MaxItemSize = 20 << 20
	// MaxObjects keeps a manifest's inventory record within a ConfigMap.
	MaxObjects = 5000
)

// TagPrefix begins every tag that eksflow sets.
const TagPrefix = "eksflow.io/"

// OwnedTag marks an AWS resource that eksflow created. Its value is "true".
const OwnedTag = TagPrefix + "owned"

// ClusterTag ties a network resource, a role or an OIDC provider that eksflow created to its cluster. Its value is
// the cluster's ARN.
const ClusterTag = TagPrefix + "cluster"

// IsReservedTag reports whether a tag's key belongs to AWS or eksflow.
func IsReservedTag(key string) bool {
	return strings.HasPrefix(strings.ToLower(key), "aws:") || strings.HasPrefix(key, TagPrefix)
}

// IsGiven reports whether a free-form field is present and not null.
func IsGiven(value json.RawMessage) bool { return len(value) > 0 && string(value) != "null" }

// SortedKeys returns a map's keys in order, so that workflow code can range over it deterministically.
//
//workflowcheck:ignore
func SortedKeys[K cmp.Ordered, V any](m map[K]V) []K {
	return slices.Sorted(maps.Keys(m))
}
