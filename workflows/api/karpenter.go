package api

// DriftPolicy says when Karpenter and Auto Mode may replace nodes in an upgrade.
type DriftPolicy string

// The choices.
const (
	// HoldDrift keeps every pool's nodes until the node stage, and then releases the pools one by one.
	HoldDrift DriftPolicy = "hold"
	// FreeDrift lets nodes be replaced as soon as the control plane has moved.
	FreeDrift DriftPolicy = "free"
)

// Values lists the choices.
func (DriftPolicy) Values() []DriftPolicy { return []DriftPolicy{HoldDrift, FreeDrift} }

// NodePoolChoice overrides what an upgrade does with one NodePool.
type NodePoolChoice struct {
	Images map[Version]string `json:"images,omitempty" doc:"For a pool that pins its image, the one for each minor: an AMI's ID or name, an alias, or an SSM parameter. Separate those of several architectures with commas."`
}
