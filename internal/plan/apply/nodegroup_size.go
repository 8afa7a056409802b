package apply

import (
	"fmt"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
)

const checkDesiredSize = "desired-size"

// resize is what a file's desiredSize needs of an existing group.
type resize struct {
	// size is nil unless the file has changed it.
	size *int32
	// tagsBefore are set before the size is sent. tagsAfter are the file's tags, and the record of the size.
	tagsBefore, tagsAfter map[string]string
}

func (a *planner) planResize(want api.NodeGroup, existing plan.Observed[api.NodeGroup]) resize {
	r := resize{tagsAfter: want.Tags}
	if !upgrade.DesiredSizeEdited(want, existing.Tags) {
		return r
	}
	r.size = want.ScalingConfig.DesiredSize
	after := plan.ConfigAfter(existing.Spec.NodeConfig, want.NodeConfig).ScalingConfig
	if *after.DesiredSize != *r.size {
		a.Findingf(api.SeverityBlocker, checkDesiredSize, "node group "+existing.ID, "give minSize and maxSize too",
			"desiredSize %d is outside its limits, %d to %d", *r.size, *after.MinSize, *after.MaxSize)
	}
	least, most := want.ScalingConfig.MinSize, want.ScalingConfig.MaxSize
	switch {
	case existing.Tags[plan.DesiredSizeTag] != "":
		// If the run stops after the size is sent, going back to the recorded size must count as an edit too.
		r.tagsBefore = map[string]string{plan.DesiredSizeTag: "changing"}
	case least != nil && most != nil && *least == *most:
		return r // No autoscaler can move it.
	}
	// Record even a size that the group has, or the next apply would take an autoscaler's change for an edit.
	r.tagsAfter = plan.Overlay(map[string]string{plan.DesiredSizeTag: fmt.Sprint(*r.size)}, want.Tags)
	return r
}

// resizesAfterReplacement reports whether a replacement starts at another size than the file's edited one, since it
// must hold the old group's pods. It notes that in the plan.
func (a *planner) resizesAfterReplacement(
	want api.NodeGroup, group plan.NewNodeGroup, old plan.Observed[api.NodeGroup],
) bool {
	if !upgrade.DesiredSizeEdited(want, old.Tags) {
		return false
	}
	size, scaling := *want.ScalingConfig.DesiredSize, group.ScalingConfig
	scaling.DesiredSize = new(max(size, int32(plan.DesiredSize(old))))
	start := *plan.ScalingWithDefaults(scaling).DesiredSize
	if start != size {
		a.Notef("Node group %s starts at size %d, to replace %s. Apply again to change that to %d.", group.Name, start,
			old.ID, size)
	}
	return start != size
}
