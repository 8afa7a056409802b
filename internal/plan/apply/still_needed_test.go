package apply_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

const nodeRole = "arn:aws:iam::123456789012:role/node"

var ownedTags = map[string]string{spec.OwnedTag: "true"}

func withNodeEntry(live *plan.Live) {
	live.AccessEntries = []plan.Observed[api.AccessEntry]{
		{ID: nodeRole, Tags: ownedTags, Spec: api.AccessEntry{PrincipalARN: nodeRole, Type: "EC2_LINUX"}},
	}
}

func TestPruneOfWhatOthersNeedIsBlockedUntilWaived(t *testing.T) {
	mapping := func(live *plan.Live) {
		live.Mappings = []api.AwsAuthMapping{{RoleARN: nodeRole, Groups: []string{"system:nodes"}}}
		live.OwnedMappings = []string{nodeRole}
	}
	addon := func(name string, change func(*plan.Live)) func(*plan.Live) {
		return func(live *plan.Live) {
			live.Addons = []plan.Observed[api.Addon]{plantest.Addon(name, "v1.0.0-eksbuild.1")}
			live.Addons[0].Tags = ownedTags
			change(live)
		}
	}
	alone := func(*plan.Live) {}
	for name, test := range map[string]struct {
		has    func(*plan.Live)
		node   plan.NodeKind
		blocks bool
	}{
		"an entry beside Karpenter's nodes":   {withNodeEntry, plan.KarpenterNode, true},
		"an entry beside managed nodes":       {withNodeEntry, plan.ManagedNode, false},
		"a mapping beside self-managed nodes": {mapping, plan.SelfManagedNode, true},
		"a mapping that an entry has replaced": {func(live *plan.Live) {
			mapping(live)
			withNodeEntry(live)
			live.AccessEntries[0].Tags = nil
		}, plan.SelfManagedNode, false},
		"the CNI":                            {addon("vpc-cni", alone), plan.ManagedNode, true},
		"the CNI after a move to Auto":       {addon("vpc-cni", alone), plan.AutoModeNode, false},
		"DNS after the last Fargate profile": {addon("coredns", alone), plan.FargateNode, false},
		"a CSI driver with no volume":        {addon("aws-ebs-csi-driver", alone), plan.ManagedNode, false},
		"the agent with no pod identity":     {addon("eks-pod-identity-agent", alone), plan.ManagedNode, false},
		"a CSI driver with a volume": {addon("aws-ebs-csi-driver", func(live *plan.Live) {
			live.DriverVolumes = map[string][]string{"ebs.csi.aws.com": {"PersistentVolume db"}}
		}), plan.ManagedNode, true},
		"the agent of somebody's pod identity": {addon("eks-pod-identity-agent", func(live *plan.Live) {
			live.PodIdentities = []plan.Observed[api.PodIdentity]{{ID: "a-1"}}
		}), plan.ManagedNode, true},
	} {
		t.Run(name, func(t *testing.T) {
			live := liveWith(34)
			live.Nodes = []plan.Node{{Name: "a", Kind: test.node, Kubelet: 34, Ready: true}}
			test.has(&live)
			request := apply.Request{Prune: true}

			p, err := apply.Plan(request, live)

			require.NoError(t, err)
			require.Len(t, p.Actions, 1)
			require.Equal(t, test.blocks, len(p.Blockers()) > 0)
			for _, blocker := range p.Blockers() {
				require.Equal(t, "still-needed", blocker.Check)
				request.Waive = append(request.Waive, blocker.Waiver)
			}
			p, err = apply.Plan(request, live)
			require.NoError(t, err)
			require.Empty(t, p.Blockers())
		})
	}
}

func TestAccessEntryOfAManagedGroupGoesOnlyWithItsRole(t *testing.T) {
	group := sizedGroup(2, "")
	group.Spec.NodeRole, group.Tags = nodeRole, ownedTags
	live := liveWith(34, group)
	withNodeEntry(&live)
	for groups, deletes := range map[string]bool{
		`[{"name":"web"}]`: false,
		`[{"name":"web","instanceTypes":["m7i.large"]}]`:     false,
		`[{"name":"web","nodeRole":"` + nodeRole + `-new"}]`: true,
		`[]`: true,
	} {
		request := apply.Request{Prune: true}
		require.NoError(t, json.Unmarshal([]byte(groups), &request.Spec.NodeGroups))
		p, err := apply.Plan(request, live)
		require.NoError(t, err)
		require.Equal(t, deletes, p.HasAction(plan.DeleteAccessEntry.Is), groups)
	}
}

func TestEntryOfAnUnusedRoleGoesWithItBesideOtherNodes(t *testing.T) {
	a := emptyAccount(t)
	a.apply("network: {}\niam: {roles: [{name: node}]}")
	arn := a.role("node").ARN
	a.AccessEntries = []plan.Observed[api.AccessEntry]{
		{ID: arn, Spec: api.AccessEntry{PrincipalARN: arn, Type: "EC2_LINUX"}},
	}
	a.Nodes = []plan.Node{{Name: "a", Kind: plan.KarpenterNode, Kubelet: a.Version, Ready: true}}
	a.prune = true

	p := a.plan("network: {}\niam: {}")

	require.True(t, p.HasAction(plan.DeleteAccessEntry.Is))
	require.Empty(t, p.Blockers())
}

func TestAccessEntryOfAutoModeOrFargateStaysWithIt(t *testing.T) {
	for file, deletes := range map[string]bool{
		`{"computeConfig":{"enabled":true,"nodeRoleArn":"` + nodeRole + `"}}`:            false,
		`{"computeConfig":{"enabled":false,"nodeRoleArn":"` + nodeRole + `"}}`:           true,
		`{"fargateProfiles":[{"name":"jobs","podExecutionRoleArn":"` + nodeRole + `"}]}`: false,
	} {
		live := liveWith(34)
		withNodeEntry(&live)
		request := apply.Request{Prune: true}
		require.NoError(t, json.Unmarshal([]byte(file), &request.Spec))
		p, err := apply.Plan(request, live)
		require.NoError(t, err)
		require.Equal(t, deletes, p.HasAction(plan.DeleteAccessEntry.Is), file)
	}
}

func TestPrunedAccessEntryDoesNotReplaceAMapping(t *testing.T) {
	const user = "arn:aws:iam::123456789012:role/developer"
	live := liveWith(34)
	live.Cluster.Spec.AccessConfig.AuthenticationMode = "API_AND_CONFIG_MAP"
	live.Mappings = []api.AwsAuthMapping{{RoleARN: user, Groups: []string{"developers"}}}
	live.AccessEntries = []plan.Observed[api.AccessEntry]{
		{ID: user, Tags: ownedTags, Spec: api.AccessEntry{PrincipalARN: user}},
	}
	for _, prune := range []bool{false, true} {
		request := apply.Request{Prune: prune}
		request.Spec.AccessConfig.AuthenticationMode = "API"
		p, err := apply.Plan(request, live)
		require.NoError(t, err)
		require.Equal(t, prune, len(p.Blockers()) > 0, "prune: %v", prune)
	}
}
