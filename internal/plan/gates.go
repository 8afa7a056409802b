package plan

import "github.com/eksflow/eksflow/workflows/api"

// DisruptsNodes reports whether an action outside the hops takes nodes away from running pods.
func DisruptsNodes(a api.Action) bool {
	return a.Disruptive && (ConfigureNodeGroup.Is(a) || RetireNodeGroup.Is(a) || DeleteFargateProfile.Is(a))
}
