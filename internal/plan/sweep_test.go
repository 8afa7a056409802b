package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/seeded"
)

func TestSweepDeletesOnlyOnAControllersEvidence(t *testing.T) {
	const shared = "kubernetes.io/cluster/shop"
	naming := []string{"elbv2.k8s.aws/cluster", "cluster.k8s.amazonaws.com/name", "ebs.csi.aws.com/cluster-name", "eks:eks-cluster-name", "aws:eks:cluster-name"}
	evidence := []string{"karpenter.sh/nodepool", "kubernetes.io/service-name", "CSIVolumeName"}
	keys := append(append([]string{shared, shared + "-2", plan.RetainedTag, "aws:autoscaling:groupName", "ebs.csi.aws.com/cluster"}, naming...), evidence...)
	deleted := 0
	seeded.Check(t, func(t *rapid.T) {
		asset := plan.Asset{
			Kind: rapid.SampledFrom([]plan.AssetKind{plan.Instance, plan.LoadBalancer, plan.TargetGroup, plan.Interface, plan.Volume, plan.SecurityGroup}).Draw(t, "kind"),
			Tags: rapid.MapOfN(rapid.SampledFrom(keys), rapid.SampledFrom([]string{"shop", "owned", "shop-2", "shared"}), 0, 3).Draw(t, "tags"),
		}
		deleteVolumes := rapid.Bool().Draw(t, "deleteVolumes")
		doomed, staying := plan.Sweep("shop", deleteVolumes, []plan.Asset{asset})
		require.Equal(t, asset.Of("shop"), len(doomed)+len(staying) == 1, "whatever is the cluster's is accounted for")
		if len(doomed) == 0 {
			return
		}
		deleted++
		require.True(t, deleteVolumes || asset.Kind != plan.Volume)
		require.NotContains(t, asset.Tags, plan.RetainedTag)
		require.NotContains(t, asset.Tags, "aws:autoscaling:groupName")
		proven := false
		for _, key := range naming {
			require.Contains(t, []string{"", "shop"}, asset.Tags[key])
			proven = proven || asset.Tags[key] == "shop"
		}
		for _, key := range evidence {
			proven = proven || asset.Tags[shared] == "owned" && asset.Tags[key] != ""
		}
		require.True(t, proven)
	})
	require.Positive(t, deleted)
}
