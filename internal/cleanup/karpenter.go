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

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

var (
	nodePool  = schema.GroupKind{Group: "karpenter.sh", Kind: "NodePool"}
	nodeClaim = schema.GroupKind{Group: "karpenter.sh", Kind: "NodeClaim"}
	nodeClass = schema.GroupKind{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass"}
)

const (
	doNotDisrupt = "karpenter.sh/do-not-disrupt"
	poolLabel    = "karpenter.sh/nodepool"
)

// karpenter leaves out Auto Mode's pools and claims, which EKS removes with the cluster.
func (c *Cleaner) karpenter(ctx context.Context, kinds ...schema.GroupKind) ([]*kube.Object, error) {
	return c.list(ctx, func(object *kube.Object) bool {
		const autoMode = "eks.amazonaws.com"
		return field(object, "spec", "nodeClassRef", "group") != autoMode &&
			field(object, "spec", "template", "spec", "nodeClassRef", "group") != autoMode
	}, kinds...)
}

func (c *Cleaner) surveyKarpenter(ctx context.Context, inside *plan.Inside) error {
	objects, err := c.karpenter(ctx, nodePool, nodeClass, nodeClaim)
	if err != nil {
		return err
	}
	inside.HasKarpenter = len(objects) > 0
	for _, object := range objects {
		if object.GetKind() == nodeClaim.Kind {
			continue
		}
		deletions, err := c.kube.Deletions(ctx, object)
		if err != nil {
			return err
		}
		// The same whether or not it has nodes at this moment.
		deletions[0].Data = "its nodes are terminated with it"
		inside.Karpenter = append(inside.Karpenter, deletions...)
	}
	return nil
}

// DeleteKarpenterNodes deletes pools, so that no node is replaced, then awaits the claims, then deletes their classes.
func (c *Cleaner) DeleteKarpenterNodes(ctx context.Context) error {
	if err := c.ignoreDeadWebhooks(ctx); !succeededOrWaits(err) {
		return err
	}
	// Before the wave that each serves.
	prepare := map[schema.GroupKind]func(context.Context) error{nodePool: c.freeOfClusterDNS, nodeClaim: c.allowEviction}
	for _, kind := range []schema.GroupKind{nodePool, nodeClaim, nodeClass} {
		objects, err := c.karpenter(ctx, kind)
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
		return c.remove(ctx, objects)
	}
	return c.ignoreDeadWebhooks(ctx)
}

// freeOfClusterDNS has Karpenter resolve names by its node, if CoreDNS runs only on the nodes that it is to terminate.
// Otherwise it could not reach EC2 once it had drained the last of them.
func (c *Cleaner) freeOfClusterDNS(ctx context.Context) error {
	if stranded, err := c.dnsOnlyOnKarpenter(ctx); !stranded {
		return err
	}
	deployments, err := c.deployments(ctx)
	if err != nil {
		return err
	}
	for _, d := range deployments {
		if !runs(&d, d.Spec.Template, "karpenter") {
			continue
		}
		ref := spec.ObjectRef{APIVersion: "apps/v1", Kind: "Deployment", Namespace: d.Namespace, Name: d.Name}
		if d.Spec.Template.Spec.DNSPolicy != corev1.DNSDefault && d.Spec.Template.Spec.DNSPolicy != corev1.DNSNone {
			if err := c.getAndPatch(ctx, ref, `{"spec":{"template":{"spec":{"dnsPolicy":"Default"}}}}`); err != nil {
				return err
			}
		} else if hasRolled(d) {
			continue
		}
		return problem.Await("%s to run with dnsPolicy Default, since CoreDNS goes with Karpenter's nodes", ref)
	}
	return nil
}

// hasRolled is true once no pod of an earlier template is left. It does not ask for a replica that never had a node.
func hasRolled(d appsv1.Deployment) bool {
	return d.Status.ObservedGeneration >= d.Generation && d.Status.UpdatedReplicas == d.Status.Replicas
}

func (c *Cleaner) dnsOnlyOnKarpenter(ctx context.Context) (bool, error) {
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

// allowEviction lifts what Karpenter would wait on for ever, as the pods have nowhere to go.
func (c *Cleaner) allowEviction(ctx context.Context) error {
	budgets, err := c.list(ctx, nil, budgetKind)
	if err != nil {
		return err
	}
	for _, budget := range budgets {
		if err := c.kube.Delete(ctx, manifest.RefOf(budget), budget); err != nil {
			return err
		}
	}
	var pinned []spec.ObjectRef
	err = kube.Each(ctx, c.kube.Typed().CoreV1().Pods("").List, metav1.ListOptions{}, func(pod *corev1.Pod) {
		if pod.Annotations[doNotDisrupt] != "" && pod.Spec.NodeName != "" {
			pinned = append(pinned, manifest.RefOf(podObject(pod)))
		}
	})
	if err != nil {
		return err
	}
	patch := []byte(`{"metadata":{"annotations":{"` + doNotDisrupt + `":null}}}`)
	for _, pod := range pinned {
		_, err := c.kube.Patch(ctx, pod, types.MergePatchType, patch, kube.WriteOptions{})
		if kube.UnlessAbsent(err) != nil {
			return err
		}
	}
	return nil
}
