package teardown_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/seeded"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestSweepDeletesOnlyOnAControllersEvidence(t *testing.T) {
	const shared = "kubernetes.io/cluster/shop"
	naming := []string{
		"elbv2.k8s.aws/cluster", "cluster.k8s.amazonaws.com/name",
		"ebs.csi.aws.com/cluster-name", "eks:eks-cluster-name", "aws:eks:cluster-name",
	}
	evidence := []string{
		"karpenter.sh/nodepool", "kubernetes.io/service-name", "CSIVolumeName", "ingress.k8s.aws/stack",
	}
	keys := append(append([]string{
		shared, shared + "-2", teardown.RetainedTag, "aws:autoscaling:groupName", "ebs.csi.aws.com/cluster",
	}, naming...), evidence...)
	deleted := 0
	seeded.Check(t, func(t *rapid.T) {
		resource := teardown.AWSResource{
			Kind: rapid.SampledFrom([]api.AWSResourceKind{
				api.AWSInstance, api.AWSLoadBalancer, api.AWSTargetGroup, api.AWSNetworkInterface, api.AWSVolume,
				api.AWSSecurityGroup,
			}).Draw(t, "kind"),
			Tags: rapid.MapOfN(rapid.SampledFrom(keys),
				rapid.SampledFrom([]string{"shop", "owned", "shop-2", "shared"}), 0, 3).Draw(t, "tags"),
		}
		deleteVolumes := rapid.Bool().Draw(t, "deleteVolumes")
		var approved []string
		if deleteVolumes && resource.Kind == api.AWSVolume {
			approved = []string{resource.ID}
		}
		toDelete, staying := teardown.Sweep("shop", approved, []teardown.AWSResource{resource})
		require.Equal(t, resource.IsTaggedFor("shop") || approved != nil, len(toDelete)+len(staying) == 1,
			"whatever is the cluster's is accounted for")
		if len(toDelete) == 0 {
			return
		}
		deleted++
		require.True(t, deleteVolumes || resource.Kind != api.AWSVolume)
		require.NotContains(t, resource.Tags, teardown.RetainedTag)
		require.NotContains(t, resource.Tags, "aws:autoscaling:groupName")
		require.NotContains(t, resource.Tags, shared+"-2")
		proven := false
		for _, key := range naming {
			require.Contains(t, []string{"", "shop"}, resource.Tags[key])
			proven = proven || resource.Tags[key] == "shop"
		}
		for _, key := range evidence {
			proven = proven || resource.Tags[shared] == "owned" && resource.Tags[key] != ""
		}
		require.True(t, proven)
	})
	require.Positive(t, deleted)
}

func TestSweepNeedsTheControllersTagAsWellAsTheClusterName(t *testing.T) {
	for tag, deleted := range map[string]bool{
		"ingress.k8s.aws/stack": true, "service.k8s.aws/resource": true, "gateway.k8s.aws.alb/stack": true,
		"elbv2.k8s.aws/resource": true, "ingress.eks.amazonaws.com/stack": true,
		"service.eks.amazonaws.com/resource": true,
		"Name":                               false, "example.com/stack": false, "kubernetes.io/cluster/shop": false,
	} {
		for _, kind := range []api.AWSResourceKind{api.AWSLoadBalancer, api.AWSTargetGroup, api.AWSSecurityGroup} {
			for _, naming := range []string{"elbv2.k8s.aws/cluster", "eks:eks-cluster-name"} {
				toDelete, _ := teardown.Sweep("shop", nil, []teardown.AWSResource{
					{Kind: kind, Tags: map[string]string{naming: "shop", tag: "owned"}},
				})
				require.Equal(t, deleted, len(toDelete) == 1, "%s with %s and %s", kind, naming, tag)
			}
		}
	}
}
