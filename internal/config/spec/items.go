package spec

import (
	"fmt"

	"github.com/eksflow/eksflow/workflows/api"
)

// AnyItem holds exactly one manifest, patch or release.
type AnyItem struct {
	Manifest *api.Manifest `json:"manifest,omitempty"`
	Patch    *api.Patch    `json:"patch,omitempty"`
	Release  *api.Release  `json:"release,omitempty"`
	// Path is the item's place in the file, such as releases[0].
	Path string `json:"path"`
}

// Item returns the shared fields.
func (a AnyItem) Item() api.Item {
	switch {
	case a.Manifest != nil:
		return a.Manifest.Item
	case a.Patch != nil:
		return a.Patch.Item
	}
	return a.Release.Item
}

// Items lists manifests, patches and releases.
func Items(c api.Cluster) []AnyItem {
	var items []AnyItem
	for i := range c.Manifests {
		items = append(items, AnyItem{Manifest: &c.Manifests[i], Path: fmt.Sprintf("manifests[%d]", i)})
	}
	for i := range c.Patches {
		items = append(items, AnyItem{Patch: &c.Patches[i], Path: fmt.Sprintf("patches[%d]", i)})
	}
	for i := range c.Releases {
		items = append(items, AnyItem{Release: &c.Releases[i], Path: fmt.Sprintf("releases[%d]", i)})
	}
	return items
}
