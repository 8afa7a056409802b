package preflight

import (
	"slices"
	"strings"

	"github.com/eksflow/eksflow/workflows/api"
)

// needsContainerd2 is the first minor that does not support containerd 1.x.
const needsContainerd2 api.Version = 36

var containerdCheck = bootCheck("containerd", needsContainerd2, checkContainerd)

// checkContainerd only warns, since the new image may have another runtime than the present nodes. AWS's images have
// containerd 2 by then.
func checkContainerd(boot nodeBoot) []api.Finding {
	isOld := func(n *node) bool { return strings.HasPrefix(n.containerRuntime, "containerd://1.") }
	if !boot.customImage || !slices.ContainsFunc(boot.nodes, isOld) {
		return nil
	}
	return []api.Finding{newFinding(api.SeverityWarning, boot.object,
		"build the new image with containerd 2.0 or later",
		"its nodes run a custom image with containerd 1.x, which Kubernetes does not support from %s",
		needsContainerd2)}
}
