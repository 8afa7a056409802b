package observe

import (
	"context"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// Nodes reads one managed node group's nodes, or with no name every node.
func (c *Cluster) Nodes(ctx context.Context, group string) ([]plan.Node, error) {
	client, err := c.Kube(ctx)
	if err != nil {
		return nil, err
	}
	match := labels.Set{}
	if group != "" {
		match[kube.NodeGroupLabel] = group
	}
	var nodes []plan.Node
	err = client.EachNode(ctx, match, func(node *corev1.Node) { nodes = append(nodes, NodeOf(node)) })
	return nodes, err
}

// NodeOf tells a node's kind by the labels that its maker gave it.
func NodeOf(node *corev1.Node) plan.Node {
	n := plan.Node{
		Name: node.Name, Kind: plan.SelfManagedNode, Group: node.Labels[kube.NodeGroupLabel], Pool: node.Labels["karpenter.sh/nodepool"],
		Kubelet: spec.MinorOf(node.Status.NodeInfo.KubeletVersion), Ready: kube.IsReady(node), CreatedAt: node.CreationTimestamp.Time,
	}
	if id := path.Base(node.Spec.ProviderID); strings.HasPrefix(id, "i-") {
		n.Instance = id
	}
	switch compute := node.Labels["eks.amazonaws.com/compute-type"]; {
	case n.Group != "":
		n.Kind = plan.ManagedNode
	case compute == "fargate":
		n.Kind = plan.FargateNode
	case compute == "auto":
		n.Kind = plan.AutoModeNode
	case n.Pool != "":
		n.Kind = plan.KarpenterNode
	}
	return n
}
