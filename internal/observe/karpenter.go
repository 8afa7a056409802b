package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/karpenter"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
)

const autoModeGroup = "eks.amazonaws.com"

var (
	nodePoolKind  = schema.GroupKind{Group: "karpenter.sh", Kind: "NodePool"}
	nodeClassKind = schema.GroupKind{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass"}
)

// karpenterObject is a NodePool or an EC2NodeClass.
type karpenterObject struct {
	Spec   nodePoolSpec    `json:"spec"`
	Status karpenterStatus `json:"status"`
}

func decodeKarpenterObject(object *kube.Object) (typed karpenterObject, err error) {
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed)
	return typed, err
}

type karpenterStatus struct {
	Conditions []metav1.Condition `json:"conditions"`
	// AMIs are the images that Karpenter has found for a class.
	AMIs []struct {
		Name         string                           `json:"name"`
		Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
	} `json:"amis"`
}

// failingConditions describes each condition that is False or Unknown, other than Ready, which only summarizes them.
func (s karpenterStatus) failingConditions() (reasons []string) {
	for _, c := range s.Conditions {
		if c.Type != "Ready" && c.Status != metav1.ConditionTrue {
			reason := fmt.Sprintf("%s is %s, %s: %s", c.Type, c.Status, c.Reason, c.Message)
			reasons = append(reasons, text.Truncate(text.OneLine(strings.TrimSuffix(reason, ": ")), 300))
		}
	}
	return reasons
}

func (s karpenterStatus) isFailing(condition string) bool {
	return slices.ContainsFunc(s.Conditions, func(c metav1.Condition) bool {
		return c.Type == condition && c.Status != metav1.ConditionTrue
	})
}

type nodePoolSpec struct {
	Template struct {
		Spec struct {
			NodeClassRef struct {
				Group string `json:"group"`
				Name  string `json:"name"`
			} `json:"nodeClassRef"`
		} `json:"spec"`
	} `json:"template"`
	Disruption struct {
		Budgets []poolBudget `json:"budgets"`
	} `json:"disruption"`
}

// nodeClassName returns the name of the pool's EC2NodeClass. It is empty for Auto Mode's pools, whose
// images EKS manages.
func (s nodePoolSpec) nodeClassName() string {
	if ref := s.Template.Spec.NodeClassRef; ref.Group == "" || ref.Group == nodeClassKind.Group {
		return ref.Name
	}
	return ""
}

type poolBudget struct {
	Nodes    string   `json:"nodes"`
	Schedule string   `json:"schedule"`
	Duration string   `json:"duration"`
	Reasons  []string `json:"reasons"`
}

// driftHorizon is how long budgets must block drift for a pool to count as one that never drifts.
const driftHorizon = 8 * 24 * time.Hour

// blockedUntil returns when the budget stops blocking drift, or at itself if it does not block then. Schedules are in
// UTC.
func (b poolBudget) blockedUntil(at time.Time) time.Time {
	if strings.TrimSuffix(b.Nodes, "%") != "0" || len(b.Reasons) > 0 && !slices.Contains(b.Reasons, "Drifted") {
		return at
	}
	schedule, err := cron.ParseStandard(b.Schedule)
	if err != nil { // Karpenter also treats a schedule that it cannot parse as always active.
		return at.Add(driftHorizon)
	}
	lasts, _ := time.ParseDuration(b.Duration) // The CRD has checked it.
	if hit := schedule.Next(at.UTC().Add(-lasts)); !hit.IsZero() && !hit.After(at) {
		return hit.Add(lasts)
	}
	return at
}

// nextDriftTime returns the first time from now on at which every budget allows drift. It reports false if there is
// none within driftHorizon.
func nextDriftTime(budgets []poolBudget, now time.Time) (at time.Time, opens bool) {
	for at = now; at.Sub(now) < driftHorizon; {
		before := at
		for _, budget := range budgets {
			at = budget.blockedUntil(at)
		}
		if at.Equal(before) {
			return at, true
		}
	}
	return at, false
}

func listKind(ctx context.Context, client *kube.Client, kind schema.GroupKind) (all []*kube.Object, err error) {
	err = client.EachOfKind(ctx, kind, func(object *kube.Object) { all = append(all, object) })
	return all, err
}

// ListNodePools returns the pools of Karpenter and Auto Mode, including those with no nodes.
func (c *Cluster) ListNodePools(ctx context.Context) ([]plan.NodePool, error) {
	client, err := c.Kube(ctx)
	if err != nil {
		return nil, err
	}
	// Looking up an absent kind needs permission to list CRDs, which an upgrade does not have.
	if served, err := client.ServesGroup(ctx, nodePoolKind.Group); !served {
		return nil, err
	}
	objects, err := listKind(ctx, client, nodePoolKind)
	if err != nil {
		return nil, err
	}
	pools := make([]plan.NodePool, len(objects))
	for i, object := range objects {
		if pools[i], err = nodePoolOf(object, time.Now()); err != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(pools, func(p plan.NodePool) bool { return p.Class != "" }) {
		return pools, nil
	}
	classes, err := listKind(ctx, client, nodeClassKind)
	for _, class := range classes {
		for i := range pools {
			if pools[i].Class == class.GetName() {
				err = cmp.Or(err, addClass(&pools[i], class))
			}
		}
	}
	return pools, err
}

// ListHeldNodePools returns the pools on which an earlier run has left a hold. It is for a run that has no other need
// of NodePools, so a worker that may not list them finds none.
func (c *Cluster) ListHeldNodePools(ctx context.Context) ([]plan.NodePool, error) {
	pools, err := c.ListNodePools(ctx)
	if apierrors.IsForbidden(err) {
		err = nil
	}
	return slices.DeleteFunc(pools, func(p plan.NodePool) bool { return p.Hold == plan.NotHeld }), err
}

func nodePoolOf(object *kube.Object, now time.Time) (plan.NodePool, error) {
	owners, err := karpenter.WithoutHold(object)
	if err != nil {
		return plan.NodePool{}, err
	}
	typed, err := decodeKarpenterObject(owners)
	pool := plan.NodePool{
		Name: object.GetName(), Class: typed.Spec.nodeClassName(), BuiltIn: karpenter.IsBuiltIn(object),
		AutoMode: typed.Spec.Template.Spec.NodeClassRef.Group == autoModeGroup,
		Hold:     karpenter.HoldOf(object), Unholdable: karpenter.WhyUnholdable(object),
		Reconciler: karpenter.BudgetsReconciler(object),
	}
	at, opens := nextDriftTime(typed.Spec.Disruption.Budgets, now)
	pool.DriftBlocked = !opens
	if opens && at.After(now) {
		pool.DriftBlockedUntil = at
	}
	if typed.Status.isFailing("Ready") {
		pool.NotReady = cmp.Or(strings.Join(typed.Status.failingConditions(), "; "), "it gives no reason")
	}
	return pool, err
}

// addClass adds to a pool what its EC2NodeClass says.
func addClass(pool *plan.NodePool, class *kube.Object) error {
	typed, err := decodeKarpenterObject(class)
	if err != nil {
		return err
	}
	if causes := typed.Status.failingConditions(); len(causes) > 0 && pool.NotReady != "" {
		pool.NotReady = "in EC2NodeClass " + pool.Class + ", " + text.JoinFirst(causes, 3)
	}
	images, err := karpenter.ImagesOf(class)
	for _, found := range typed.Status.AMIs {
		images.Newest = max(images.Newest, ami.MinorInName(found.Name))
		for _, requirement := range found.Requirements {
			if requirement.Key == corev1.LabelArchStable {
				images.Architectures = append(images.Architectures, requirement.Values...)
			}
		}
	}
	images.Stale = slices.ContainsFunc(typed.Status.Conditions, func(c metav1.Condition) bool {
		return c.Type == "AMIsReady" && c.ObservedGeneration != 0 && c.ObservedGeneration < class.GetGeneration()
	})
	pool.Images = images
	return err
}
