package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
)

var (
	nodePoolKind  = schema.GroupKind{Group: "karpenter.sh", Kind: "NodePool"}
	nodeClassKind = schema.GroupKind{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass"}
)

// karpenterObject is a NodePool or an EC2NodeClass.
type karpenterObject[Spec any] struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     Spec              `json:"spec"`
	Status   karpenterStatus   `json:"status"`
}

type karpenterStatus struct {
	Conditions []metav1.Condition `json:"conditions"`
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

type nodeClassSpec struct {
	Terms []struct {
		Alias        string            `json:"alias"`
		ID           string            `json:"id"`
		Name         string            `json:"name"`
		SSMParameter string            `json:"ssmParameter"`
		Tags         map[string]string `json:"tags"`
	} `json:"amiSelectorTerms"`
}

// images returns the class's alias, or else the image that it pins. Only an alias follows the cluster's version.
func (s nodeClassSpec) images() (alias, pinned string) {
	for _, term := range s.Terms {
		if len(term.Tags) > 0 {
			return "", "chosen by tags"
		}
		if pin := cmp.Or(term.ID, term.Name, term.SSMParameter); pin != "" || term.Alias != "" {
			return term.Alias, pin
		}
	}
	return "", ""
}

func listKind[Spec any](
	ctx context.Context, client *kube.Client, kind schema.GroupKind,
) ([]karpenterObject[Spec], error) {
	var all []karpenterObject[Spec]
	var malformed error
	err := client.EachOfKind(ctx, kind, func(object *kube.Object) {
		var typed karpenterObject[Spec]
		malformed = cmp.Or(malformed, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed))
		all = append(all, typed)
	})
	return all, cmp.Or(err, malformed)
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
	listed, err := listKind[nodePoolSpec](ctx, client, nodePoolKind)
	var classes []karpenterObject[nodeClassSpec]
	if err == nil && slices.ContainsFunc(listed, func(p karpenterObject[nodePoolSpec]) bool {
		return p.Spec.nodeClassName() != ""
	}) {
		classes, err = listKind[nodeClassSpec](ctx, client, nodeClassKind)
	}
	var pools []plan.NodePool
	for _, pool := range listed {
		pools = append(pools, nodePoolOf(pool, classes, time.Now()))
	}
	return pools, err
}

func nodePoolOf(
	object karpenterObject[nodePoolSpec], classes []karpenterObject[nodeClassSpec], now time.Time,
) plan.NodePool {
	pool := plan.NodePool{Name: object.Metadata.Name, Class: object.Spec.nodeClassName()}
	at, opens := nextDriftTime(object.Spec.Disruption.Budgets, now)
	pool.DriftBlocked = !opens
	if opens && at.After(now) {
		pool.DriftBlockedUntil = at
	}
	reasons := object.Status.failingConditions()
	for _, class := range classes {
		if class.Metadata.Name == pool.Class {
			pool.Alias, pool.PinnedAMI = class.Spec.images()
			if causes := class.Status.failingConditions(); len(causes) > 0 {
				reasons = []string{"in EC2NodeClass " + pool.Class + ", " + text.JoinFirst(causes, 3)}
			}
		}
	}
	if object.Status.isFailing("Ready") {
		pool.NotReady = cmp.Or(strings.Join(reasons, "; "), "it gives no reason")
	}
	return pool
}
