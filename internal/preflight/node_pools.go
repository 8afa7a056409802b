package preflight

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan"
)

// nodePool has the fields of a NodePool, Karpenter's or Auto Mode's, that the checks read.
type nodePool struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Template struct {
			Metadata struct {
				Labels map[string]string `json:"labels"`
			} `json:"metadata"`
			Spec struct {
				NodeClassRef struct {
					Group string `json:"group"`
					Name  string `json:"name"`
				} `json:"nodeClassRef"`
				Requirements           []corev1.NodeSelectorRequirement `json:"requirements"`
				Taints                 []corev1.Taint                   `json:"taints"`
				TerminationGracePeriod string                           `json:"terminationGracePeriod"`
			} `json:"spec"`
		} `json:"template"`
		Disruption struct {
			Budgets []struct {
				Nodes    string   `json:"nodes"`
				Schedule string   `json:"schedule"`
				Reasons  []string `json:"reasons"`
			} `json:"budgets"`
		} `json:"disruption"`
		Limits corev1.ResourceList `json:"limits"`
		// Replicas is set in a static pool.
		Replicas *int64 `json:"replicas"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// nodeClass has the fields of an EC2NodeClass that the checks read.
type nodeClass struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		AMISelectorTerms []struct {
			Alias aws.AMIAlias `json:"alias"`
		} `json:"amiSelectorTerms"`
		UserData string `json:"userData"`
	} `json:"spec"`
	Status struct {
		Subnets []struct {
			ID   string `json:"id"`
			Zone string `json:"zone"`
		} `json:"subnets"`
	} `json:"status"`
}

func poolName(pool string) string { return "NodePool " + pool }

func (p nodePool) isAutoMode() bool {
	return p.Spec.Template.Spec.NodeClassRef.Group == "eks.amazonaws.com"
}

// usesClass reports whether the pool launches its nodes from an EC2NodeClass.
func (p nodePool) usesClass(class nodeClass) bool {
	return !p.isAutoMode() && p.Spec.Template.Spec.NodeClassRef.Name == class.Name
}

// alias returns the class's AMI alias, or "" if it selects images another way. The CRD allows no term beside an alias.
func (c nodeClass) alias() aws.AMIAlias {
	if len(c.Spec.AMISelectorTerms) == 0 {
		return ""
	}
	return c.Spec.AMISelectorTerms[0].Alias
}

// autoModeGracePeriod is what Auto Mode gives the nodes of a NodePool that sets none.
const autoModeGracePeriod = "24h"

// gracePeriods has each NodePool's terminationGracePeriod. If one is set, a drifted node is replaced despite its pods'
// budgets and do-not-disrupt annotations, and the pods are deleted when the period ends.
type gracePeriods map[string]string

// readGracePeriods returns the grace periods. It lists NodePools only if Karpenter or Auto Mode will replace a node.
func (s *clusterState) readGracePeriods() (gracePeriods, error) {
	nodes, err := s.nodes()
	drifts := func(n *node) bool { return n.drained && isReplacedByDrift(n.Kind) }
	if err != nil || !slices.ContainsFunc(slices.Collect(maps.Values(nodes)), drifts) {
		return nil, err
	}
	pools, err := s.nodePools()
	periods := gracePeriods{}
	for _, pool := range pools {
		periods[pool.Name] = pool.Spec.Template.Spec.TerminationGracePeriod
	}
	return periods, err
}

// describe names the grace period that applies to a node. It returns "" if there is none, and so its pods can block it
// forever.
func (g gracePeriods) describe(n *node) string {
	switch {
	case isReplacedByDrift(n.Kind) && g[n.Pool] != "":
		return fmt.Sprintf("NodePool %s's terminationGracePeriod of %s", n.Pool, g[n.Pool])
	case n.Kind == plan.AutoModeNode:
		return "Auto Mode's default terminationGracePeriod of " + autoModeGracePeriod
	}
	return ""
}
