package observe

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// ReadCompute adds what an upgrade must know of nodes beyond their versions.
// It asks about Auto Scaling groups and launch templates only with consent to change them.
func (c *Cluster) ReadCompute(ctx context.Context, state *plan.State, options spec.UpgradeOptions) (err error) {
	if state.Pools, err = c.NodePools(ctx, state.Nodes); err != nil {
		return err
	}
	if err := c.readFargate(ctx, state); err != nil {
		return err
	}
	for i, group := range state.NodeGroups {
		if template := group.Held.Spec.LaunchTemplate; options.ReplaceAL2 && template.ID != "" && strings.HasPrefix(group.AMIType, "AL2_") {
			described, err := c.AWS.Template(ctx, template.ID, template.Version)
			if err != nil {
				return err
			}
			state.NodeGroups[i].UserData = described.UserData
		}
	}
	if options.RollSelfManaged {
		state.ScalingGroups, err = c.scalingGroups(ctx, state.Nodes)
	}
	return err
}

func (c *Cluster) readFargate(ctx context.Context, state *plan.State) error {
	profiles, err := c.AWS.EKS.ListFargateProfiles(ctx, &eks.ListFargateProfilesInput{ClusterName: &c.Name})
	if err != nil {
		return err
	}
	state.HasProfiles = len(profiles.FargateProfileNames) > 0
	if !slices.ContainsFunc(state.Nodes, func(n plan.Node) bool { return n.Kind == plan.FargateNode }) {
		return nil
	}
	pods, err := c.kube.FargatePods(ctx)
	for _, pod := range pods {
		if !kube.ComesBack(pod) && pod.Spec.NodeName != "" {
			state.Unmovable = append(state.Unmovable, plan.Unmovable{Node: pod.Spec.NodeName, Pod: pod.Namespace + "/" + pod.Name})
		}
	}
	return err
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

type poolBudget struct {
	Nodes    string   `json:"nodes"`
	Schedule string   `json:"schedule"`
	Reasons  []string `json:"reasons"`
}

func (b poolBudget) stopsDrift() bool {
	return strings.TrimSuffix(b.Nodes, "%") == "0" && b.Schedule == "" && (len(b.Reasons) == 0 || slices.Contains(b.Reasons, "Drifted"))
}

type nodeClassSpec struct {
	Terms []struct {
		ID           string            `json:"id"`
		Name         string            `json:"name"`
		SSMParameter string            `json:"ssmParameter"`
		Tags         map[string]string `json:"tags"`
	} `json:"amiSelectorTerms"`
}

// pinned is empty if images are chosen by alias, which alone follows the cluster's version.
func (s nodeClassSpec) pinned() string {
	for _, term := range s.Terms {
		if len(term.Tags) > 0 {
			return "chosen by tags"
		}
		if pin := cmp.Or(term.ID, term.Name, term.SSMParameter); pin != "" {
			return pin
		}
	}
	return ""
}

func eachSpec[Spec any](ctx context.Context, client *kube.Client, kind schema.GroupKind, visit func(name string, s Spec)) error {
	var malformed error
	err := client.EachOfKind(ctx, kind, func(object *kube.Object) {
		var typed struct {
			Spec Spec `json:"spec"`
		}
		malformed = cmp.Or(malformed, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed))
		visit(object.GetName(), typed.Spec)
	})
	return cmp.Or(err, malformed)
}

// NodePools reads Karpenter's pools, if any of the nodes came from one.
func (c *Cluster) NodePools(ctx context.Context, nodes []plan.Node) (pools []plan.NodePool, err error) {
	if !slices.ContainsFunc(nodes, func(n plan.Node) bool { return n.Pool != "" }) {
		return nil, nil
	}
	const karpenter = "karpenter.k8s.aws"
	pins := map[string]string{}
	err = eachSpec(ctx, c.kube, schema.GroupKind{Group: karpenter, Kind: "EC2NodeClass"}, func(name string, class nodeClassSpec) { pins[name] = class.pinned() })
	if err != nil {
		return nil, err
	}
	err = eachSpec(ctx, c.kube, schema.GroupKind{Group: "karpenter.sh", Kind: "NodePool"}, func(name string, s nodePoolSpec) {
		pool := plan.NodePool{Name: name, Frozen: slices.ContainsFunc(s.Disruption.Budgets, poolBudget.stopsDrift)}
		if class := s.Template.Spec.NodeClassRef; cmp.Or(class.Group, karpenter) == karpenter {
			pool.PinnedAMI = pins[class.Name]
		}
		pools = append(pools, pool)
	})
	return pools, err
}
