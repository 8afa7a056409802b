package eks

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/eksflow/eksflow/internal/sandbox/catalog"
	"github.com/eksflow/eksflow/internal/sandbox/nodes"
)

const (
	upgradeReadiness  = "UPGRADE_READINESS"
	rollbackReadiness = "ROLLBACK_READINESS"

	insightPassing = "PASSING"
	insightWarning = "WARNING"
	insightError   = "ERROR"
	insightUnknown = "UNKNOWN"
)

// kubelets is a reading of a cluster's nodes. The zero value is a failed one.
type kubelets struct {
	known bool
	nodes []corev1.Node
}

// readKubelets waits that long for a control plane that is restarting.
func (c *cluster) readKubelets(ctx context.Context, patience time.Duration) (seen kubelets) {
	// A failure leaves the reading unknown.
	_ = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		if list, err := c.plane.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{}); err == nil {
			seen = kubelets{true, list.Items}
		}
		return seen.known, nil
	})
	return seen
}

// fetchKubelets reads the nodes for a request to roll back.
func (s *Service) fetchKubelets(r *request) error {
	var in updateClusterVersionInput
	_ = json.Unmarshal(r.Body, &in) // the handler reports a bad body
	s.mu.Lock()
	c := s.clusters[r.key()]
	back := c != nil && in.Version == catalog.Step(c.shape.Version, -1)
	s.mu.Unlock()
	if back && c.plane.Ready() {
		r.kubelets = c.readKubelets(r.HTTP.Context(), 10*time.Second)
	}
	return nil
}

// evaluateInsights replaces the insights. A planted one takes the place of its computed namesake. The caller holds the lock.
func (s *Service) evaluateInsights(c *cluster, seen kubelets) {
	found := append(s.rollbackInsights(c, seen), upgradeSkew(c.shape.Version, seen))
	target := map[string]string{upgradeReadiness: catalog.Step(c.shape.Version, 1), rollbackReadiness: catalog.Step(c.shape.Version, -1)}
	for _, p := range c.insights.planted {
		category := cmp.Or(p.Category, upgradeReadiness)
		i := newInsight(p.Name, category, cmp.Or(p.KubernetesVersion, target[category]), p.Name, p.Recommendation)
		i.State = insightState{p.Status, p.Reason}
		// EKS reports an ERROR only for the next minor.
		if p.Status == insightError && category == upgradeReadiness && catalog.Minor(i.Version) > catalog.Minor(c.shape.Version)+1 {
			i.State.Status = insightWarning
		}
		found = append(slices.DeleteFunc(found, func(other insight) bool { return other.ID == i.ID }), i)
	}
	for n := range found {
		for _, old := range c.insights.current {
			if old.ID == found[n].ID && old.State.Status == found[n].State.Status {
				found[n].Transitioned = old.Transitioned
			}
		}
	}
	c.insights.current = found
}

// newInsight is PASSING. Its ID stays the same from refresh to refresh.
func newInsight(name, category, version, description, recommendation string) insight {
	return insight{Recommendation: recommendation, insightSummary: insightSummary{
		ID: uuid.NewSHA1(uuid.NameSpaceURL, []byte(category+"/"+version+"/"+name)).String(), Name: name, Category: category, Version: version,
		Description: description, State: insightState{insightPassing, "No issues were found."}, Refreshed: now(), Transitioned: now(),
	}}
}

// flag adds a resource. The insight takes its state, unless it is in ERROR already.
func (i *insight) flag(resource insightResource) {
	i.Resources = append(i.Resources, resource)
	if i.State.Status != insightError {
		i.State = resource.State
	}
}

// kubeletSkew flags each node for which judge returns a state.
func kubeletSkew(category, target string, seen kubelets, judge func(node *corev1.Node, minor int) insightState) insight {
	i := newInsight("Kubelet version skew", category, target,
		"Checks that the kubelet versions of worker nodes comply with the Kubernetes version skew policy on version "+target+".",
		"Move the worker nodes to a version that the control plane supports on "+target+".")
	if !seen.known {
		i.State = insightState{insightUnknown, "The nodes could not be listed."}
	}
	for n := range seen.nodes {
		node := &seen.nodes[n]
		if state := judge(node, catalog.Minor(node.Status.NodeInfo.KubeletVersion)); state.Status != "" {
			i.flag(insightResource{State: state, URI: "/api/v1/nodes/" + node.Name})
		}
	}
	return i
}

func upgradeSkew(version string, seen kubelets) insight {
	return kubeletSkew(upgradeReadiness, catalog.Step(version, 1), seen, func(_ *corev1.Node, minor int) insightState {
		switch lag := catalog.Minor(version) - minor; {
		case lag+1 > 3:
			return insightState{insightError, "At least one kubelet would be more than three minor versions behind the control plane."}
		case lag > 0:
			return insightState{insightWarning, "At least one kubelet is behind the control plane."}
		}
		return insightState{}
	})
}

// rollbackInsights has none unless a rollback is possible. The caller holds the lock.
func (s *Service) rollbackInsights(c *cluster, seen kubelets) []insight {
	if s.checkRollbackWindow(c) != nil {
		return nil
	}
	target := catalog.Step(c.shape.Version, -1)
	skew := kubeletSkew(rollbackReadiness, target, seen, func(node *corev1.Node, minor int) insightState {
		if minor > catalog.Minor(target) && node.Labels[nodes.ComputeType] != "auto" {
			return insightState{insightError, "At least one kubelet is newer than " + target + "."}
		}
		return insightState{}
	})
	addons := newInsight("EKS add-on version compatibility", rollbackReadiness, target,
		"Checks that the installed EKS add-ons are compatible with version "+target+".", "Move each add-on to a version that is listed for "+target+".")
	for _, name := range slices.Sorted(maps.Keys(c.addons)) {
		if a := c.addons[name].shape; !s.config.Catalog.Compatible(name, a.Version, target) {
			addons.flag(insightResource{State: insightState{insightError, "At least one add-on is not compatible with " + target + "."}, ARN: a.ARN})
		}
	}
	return []insight{skew, addons}
}
