package cleanup

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/internal/deploy/manifest"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

var (
	nodePoolKind  = schema.GroupKind{Group: "karpenter.sh", Kind: "NodePool"}
	nodeClaimKind = schema.GroupKind{Group: "karpenter.sh", Kind: "NodeClaim"}
	nodeClassKind = schema.GroupKind{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass"}
)

const (
	doNotDisrupt = "karpenter.sh/do-not-disrupt"
	poolLabel    = "karpenter.sh/nodepool"
)

// listKarpenterObjects lists Karpenter's objects, except Auto Mode's NodePools and NodeClaims, which EKS deletes with
// the cluster.
func (c *Cleaner) listKarpenterObjects(ctx context.Context, kinds ...schema.GroupKind) ([]*kube.Object, error) {
	return c.list(ctx, func(object *kube.Object) bool {
		const autoMode = "eks.amazonaws.com"
		return nestedField(object, "spec", "nodeClassRef", "group") != autoMode &&
			nestedField(object, "spec", "template", "spec", "nodeClassRef", "group") != autoMode
	}, kinds...)
}

func (c *Cleaner) observeKarpenter(ctx context.Context, state *teardown.KubeState) error {
	objects, err := c.listKarpenterObjects(ctx, nodePoolKind, nodeClassKind, nodeClaimKind)
	if err != nil {
		return err
	}
	state.HasKarpenter = len(objects) > 0
	for _, object := range objects {
		if object.GetKind() == nodeClaimKind.Kind {
			continue
		}
		deletions, err := c.kube.Deletions(ctx, object)
		if err != nil {
			return err
		}
		// Mark it as data whether or not it has nodes right now, so that the plan does not change.
		deletions[0].Data = "its nodes are terminated with it"
		state.Karpenter = append(state.Karpenter, deletions...)
	}
	return nil
}

// DeleteKarpenterNodes deletes the NodePools, so that no node is replaced, then the NodeClaims, then the
// EC2NodeClasses.
func (c *Cleaner) DeleteKarpenterNodes(ctx context.Context) error {
	if err := c.ignoreUnavailableWebhooks(ctx); !isDoneOrWaiting(err) {
		return err
	}
	// Each of these runs before the objects of its kind are deleted.
	prepare := map[schema.GroupKind]func(context.Context) error{
		nodePoolKind: c.switchKarpenterToNodeDNS, nodeClaimKind: c.removeEvictionBlockers,
	}
	for _, kind := range []schema.GroupKind{nodePoolKind, nodeClaimKind, nodeClassKind} {
		objects, err := c.listKarpenterObjects(ctx, kind)
		if err != nil {
			return err
		}
		if len(objects) == 0 {
			continue
		}
		if prepare[kind] != nil {
			if err := prepare[kind](ctx); err != nil {
				return err
			}
		}
		return c.deleteObjects(ctx, objects)
	}
	return c.ignoreUnavailableWebhooks(ctx)
}

// switchKarpenterToNodeDNS makes Karpenter use its node's DNS resolver, if CoreDNS runs only on nodes that Karpenter
// is about to terminate. Otherwise it could not reach EC2 once it had drained the last of them.
func (c *Cleaner) switchKarpenterToNodeDNS(ctx context.Context) error {
	if onlyOnKarpenter, err := c.isCoreDNSOnlyOnKarpenter(ctx); !onlyOnKarpenter {
		return err
	}
	deployments, err := c.listDeployments(ctx)
	if err != nil {
		return err
	}
	for _, d := range deployments {
		if !runsProject(&d, d.Spec.Template, "karpenter") {
			continue
		}
		ref := api.ObjectRef{APIVersion: "apps/v1", Kind: "Deployment", Namespace: d.Namespace, Name: d.Name}
		if d.Spec.Template.Spec.DNSPolicy != corev1.DNSDefault && d.Spec.Template.Spec.DNSPolicy != corev1.DNSNone {
			if err := c.getAndPatch(ctx, ref, `{"spec":{"template":{"spec":{"dnsPolicy":"Default"}}}}`); err != nil {
				return err
			}
		} else if isRolledOut(d) {
			continue
		}
		return problem.Await("%s to run with dnsPolicy Default, since CoreDNS runs only on Karpenter's nodes", ref)
	}
	return nil
}

// isRolledOut reports whether no pod of an earlier template is left. It does not require the replicas to be available,
// since one may never have had a node.
func isRolledOut(d appsv1.Deployment) bool {
	return d.Status.ObservedGeneration >= d.Generation && d.Status.UpdatedReplicas == d.Status.Replicas
}

func (c *Cleaner) isCoreDNSOnlyOnKarpenter(ctx context.Context) (bool, error) {
	core := c.kube.Typed().CoreV1()
	nodes := sets.New[string]()
	err := kube.Each(ctx, core.Nodes().List, metav1.ListOptions{LabelSelector: poolLabel}, func(node *corev1.Node) {
		nodes.Insert(node.Name)
	})
	if err != nil {
		return false, err
	}
	var onKarpenter []bool
	running := metav1.ListOptions{LabelSelector: "k8s-app=kube-dns", FieldSelector: "status.phase=Running"}
	err = kube.Each(ctx, core.Pods(metav1.NamespaceSystem).List, running, func(pod *corev1.Pod) {
		onKarpenter = append(onKarpenter, nodes.Has(pod.Spec.NodeName))
	})
	return err == nil && len(onKarpenter) > 0 && !slices.Contains(onKarpenter, false), err
}

// removeEvictionBlockers deletes every PodDisruptionBudget and do-not-disrupt annotation. Karpenter would wait on them
// forever, since the pods have nowhere to go.
func (c *Cleaner) removeEvictionBlockers(ctx context.Context) error {
	budgets, err := c.list(ctx, nil, pdbKind)
	if err != nil {
		return err
	}
	for _, budget := range budgets {
		if err := c.kube.Delete(ctx, manifest.RefOf(budget), budget); err != nil {
			return err
		}
	}
	var annotated []api.ObjectRef
	err = kube.Each(ctx, c.kube.Typed().CoreV1().Pods("").List, metav1.ListOptions{}, func(pod *corev1.Pod) {
		if pod.Annotations[doNotDisrupt] != "" && pod.Spec.NodeName != "" {
			annotated = append(annotated, manifest.RefOf(podObject(pod)))
		}
	})
	if err != nil {
		return err
	}
	patch := []byte(`{"metadata":{"annotations":{"` + doNotDisrupt + `":null}}}`)
	for _, pod := range annotated {
		_, err := c.kube.Patch(ctx, pod, types.MergePatchType, patch, kube.WriteOptions{})
		if kube.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
