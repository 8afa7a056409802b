package ttl

import (
	"maps"
	"slices"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// WithTag returns a copy of some actions, in which those that create the cluster, its VPC or a role also set a
// preview's ID. It is deterministic, though it copies maps.
//
//workflowcheck:ignore
func WithTag(actions []api.Action, preview string) []api.Action {
	actions = slices.Clone(actions)
	for i := range actions {
		action := &actions[i]
		addTag(action, preview, plan.CreateCluster,
			func(c *plan.CreateClusterIntent) *map[string]string { return &c.Tags })
		addTag(action, preview, plan.PutVPC, func(n *plan.NetworkIntent) *map[string]string { return &n.Tags })
		for _, kind := range []plan.KindOf[plan.RoleIntent]{plan.PutRole, plan.PutIRSARole} {
			addTag(action, preview, kind, func(r *plan.RoleIntent) *map[string]string { return &r.Tags })
		}
	}
	return actions
}

func addTag[Intent any](
	action *api.Action, preview string, kind plan.KindOf[Intent], tagsOf func(*Intent) *map[string]string,
) {
	if intent, err := kind.IntentOf(*action); err == nil {
		tags := map[string]string{api.PreviewTag: preview}
		maps.Copy(tags, *tagsOf(&intent))
		*tagsOf(&intent) = tags
		action.Intent = plan.MustEncode(intent)
	}
}
