package cleanup

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/spec"
)

var (
	nodePool  = schema.GroupKind{Group: "karpenter.sh", Kind: "NodePool"}
	nodeClaim = schema.GroupKind{Group: "karpenter.sh", Kind: "NodeClaim"}
	nodeClass = schema.GroupKind{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass"}
)

const doNotDisrupt = "karpenter.sh/do-not-disrupt"

// karpenter leaves out Auto Mode's pools and claims, which EKS removes with the cluster.
func (c *Cleaner) karpenter(ctx context.Context, kinds ...schema.GroupKind) ([]*kube.Object, error) {
	return c.list(ctx, func(object *kube.Object) bool {
		const autoMode = "eks.amazonaws.com"
		return field(object, "spec", "nodeClassRef", "group") != autoMode && field(object, "spec", "template", "spec", "nodeClassRef", "group") != autoMode
	}, kinds...)
}

// DeleteKarpenterNodes deletes pools, so that no node is replaced, then awaits the claims, then deletes their classes.
func (c *Cleaner) DeleteKarpenterNodes(ctx context.Context) error {
	for _, kind := range []schema.GroupKind{nodePool, nodeClaim, nodeClass} {
		objects, err := c.karpenter(ctx, kind)
		if err == nil && kind == nodeClaim && len(objects) > 0 {
			err = c.allowEviction(ctx)
		}
		if err != nil {
			return err
		}
		if len(objects) > 0 {
			return c.remove(ctx, objects)
		}
	}
	return nil
}

// allowEviction lifts what Karpenter would wait on for ever, as the pods have nowhere to go.
func (c *Cleaner) allowEviction(ctx context.Context) error {
	budgets, err := c.list(ctx, nil, schema.GroupKind{Group: "policy", Kind: "PodDisruptionBudget"})
	for i, ref := range refsOf(budgets) {
		if err := c.kube.Delete(ctx, ref, budgets[i]); err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	var pinned []spec.ObjectRef
	err = kube.Each(ctx, c.kube.Typed().CoreV1().Pods("").List, metav1.ListOptions{}, func(pod *corev1.Pod) {
		if pod.Annotations[doNotDisrupt] != "" {
			pinned = append(pinned, spec.ObjectRef{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name})
		}
	})
	for ref := range slices.Values(pinned) {
		if _, err := c.kube.Patch(ctx, ref, types.MergePatchType, []byte(`{"metadata":{"annotations":{"`+doNotDisrupt+`":null}}}`), kube.WriteOptions{}); kube.UnlessAbsent(err) != nil {
			return err
		}
	}
	return err
}
