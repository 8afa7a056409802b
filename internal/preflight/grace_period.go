package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
)

// autoModeGracePeriod is what Auto Mode gives the nodes of a NodePool that sets none.
const autoModeGracePeriod = "24h"

// gracePeriods has each NodePool's terminationGracePeriod. With one, a drifted node is replaced
// in spite of its pods' budgets and do-not-disrupt annotations, and they are deleted when the period ends.
type gracePeriods map[string]string

// readGracePeriods asks only if Karpenter or Auto Mode will replace a node.
func (s *survey) readGracePeriods(ctx context.Context) (gracePeriods, error) {
	nodes, err := s.nodes()
	drifts := func(n *node) bool { return n.drained && replacesItself(n.Kind) }
	if err != nil || !slices.ContainsFunc(slices.Collect(maps.Values(nodes)), drifts) {
		return nil, err
	}
	client, err := s.kube()
	if err != nil {
		return nil, err
	}
	periods := gracePeriods{}
	pools := schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodepools"}
	err = client.EachOfResource(ctx, pools, func(pool *kube.Object) {
		// The CRD allows only a string.
		periods[pool.GetName()], _, _ = unstructured.NestedString(pool.Object, "spec", "template", "spec", "terminationGracePeriod")
	})
	return periods, kube.UnlessAbsent(err)
}

// of names the period that holds for a node. It is empty if the node's pods can keep it for ever.
func (g gracePeriods) of(n *node) string {
	switch {
	case replacesItself(n.Kind) && g[n.Pool] != "":
		return fmt.Sprintf("NodePool %s's terminationGracePeriod of %s", n.Pool, g[n.Pool])
	case n.Kind == plan.AutoModeNode:
		return "Auto Mode's default terminationGracePeriod of " + autoModeGracePeriod
	}
	return ""
}
