package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// withAddon is a cluster whose coredns can go to a newer version.
func withAddon() plan.Live {
	live := plan.Live{State: cluster(34), Exists: true}
	live.Identity = plan.Identity{ARN: "arn:aws:eks:us-west-2:123456789012:cluster/shop", CreatedAt: time.Unix(1_800_000_000, 0)}
	live.Cluster.Spec.ResourcesVpcConfig.SubnetIDs = []string{"a", "b"}
	live.Addons = []plan.Addon{{Name: "coredns", Version: "v1.11.4-eksbuild.10", Status: "ACTIVE"}}
	live.Installed = []plan.Held[spec.Addon]{{ID: "coredns", Status: "ACTIVE", Spec: spec.Addon{Name: "coredns"}}}
	return live
}

func withItem(t *testing.T, item plan.ItemPlan, waivers ...string) *plan.Plan {
	request := plan.ApplyRequest{Spec: spec.Cluster{Name: "shop"}, Items: []plan.ItemPlan{item}, Manner: spec.Manner{Waive: waivers}}
	p, err := plan.ForApply(request, withAddon())
	require.NoError(t, err)
	return p
}

func release(title string, deletes ...guard.Deletion) plan.ItemPlan {
	return plan.ItemPlan{
		Item: spec.Item{Name: "web"}, ID: "release.shop.web", Kind: plan.DeployRelease, Content: "sha256:1",
		Change: &plan.Change{Title: title}, Deletes: deletes,
	}
}

func deletion(kind, name, data string) guard.Deletion {
	return guard.Deletion{Ref: guard.Ref{Kind: kind, Namespace: "shop", Name: name}, Data: data}
}

// A hash that is committed beside a change must still approve it after eksflow is updated.
func TestHashOfAPlanIsPinned(t *testing.T) {
	p, err := plan.ForUpgrade(plan.UpgradeRequest{Version: 34}, func() plan.State {
		state := withAddon().State
		state.Version = 33
		state.NodeGroups = []plan.NodeGroup{{Name: "web", Version: 33}}
		return state
	}())
	require.NoError(t, err)
	var ids []string
	for _, action := range p.Actions {
		ids = append(ids, action.ID)
	}
	require.Equal(t, []string{"control-plane.move/1.34", "addon.update/coredns/v1.12.1-eksbuild.9", "nodegroup.roll/web/1.34"}, ids)
	require.Equal(t, "36cef9c9be904c24", p.Hash)
}

func TestHashCoversIntentAndDeletionsAndNoWording(t *testing.T) {
	config := deletion("ConfigMap", "a", "")
	claim := deletion("PersistentVolumeClaim", "a", "it is a claim")
	hash := withItem(t, release("Upgrade web", config)).Hash

	reworded := release("Bring web up to date", config)
	reworded.Change.Fields = []plan.Field{{Path: "replicas", From: "1", To: "2"}}
	require.Equal(t, hash, withItem(t, reworded).Hash)

	other := release("Upgrade web", config)
	other.Content = "sha256:2"
	require.NotEqual(t, hash, withItem(t, other).Hash)
	require.NotEqual(t, hash, withItem(t, release("Upgrade web")).Hash)
	require.NotEqual(t, hash, withItem(t, release("Upgrade web", config, claim)).Hash)
	require.Equal(t, withItem(t, release("", claim, config)).Hash, withItem(t, release("", config, claim)).Hash)
}

func TestOverwritingEditsIsInThePlanAndItsHash(t *testing.T) {
	for _, addon := range []string{`"version":"latest"`, `"version":"v1.11.4-eksbuild.10","configurationValues":{"token":"hunter2"}`} {
		preserving := planOf(t, `{"addons":[{"name":"coredns",`+addon+`}]}`, withAddon())
		overwriting := planOf(t, `{"addons":[{"name":"coredns","resolveConflicts":"OVERWRITE",`+addon+`}]}`, withAddon())
		require.Len(t, overwriting.Actions, 1)
		require.NotEqual(t, preserving.Hash, overwriting.Hash)
		require.Contains(t, strings.Join(overwriting.Lines(), "\n"), "resolveConflicts: OVERWRITE")
		require.NotContains(t, string(overwriting.Actions[0].Intent), "hunter2")
	}
}

func TestLongListOfDeletionsKeepsItsDataInView(t *testing.T) {
	var deletions []guard.Deletion
	for i := range 3000 {
		deletions = append(deletions, deletion("ConfigMap", fmt.Sprint(i), ""))
	}
	claim := deletion("PersistentVolumeClaim", "last", "it is a claim")
	p := withItem(t, release("Upgrade web", append(deletions, claim)...))
	printed := strings.Join(p.Lines(), "\n")
	require.Contains(t, printed, "- delete PersistentVolumeClaim shop/last [data: it is a claim]")
	require.Contains(t, printed, "- delete 1000 more, none of which holds data")
	require.Len(t, p.Actions[0].Deletes.Approval().Keys, 3001)
	require.Equal(t, []string{"blocker data-loss:PersistentVolumeClaim shop/last"}, checksOf(p.Blockers()))

	require.Empty(t, withItem(t, release("Upgrade web", claim), "data-loss:PersistentVolumeClaim shop/last").Blockers())
	require.NotEmpty(t, withItem(t, release("Upgrade web", claim), "data-loss:PersistentVolumeClaim shop/other").Blockers())
}

func TestPodIdentityWithNoAgentIsAFinding(t *testing.T) {
	const identities = `"podIdentities":[{"namespace":"shop","serviceAccount":"web","roleArn":"role"}]`
	found := func(file string, live plan.Live) bool {
		return slices.ContainsFunc(planOf(t, file, live).Findings, func(f plan.Finding) bool { return f.Check == "pod-identity-agent" })
	}
	selfManaged := withAddon()
	selfManaged.HasIdentityAgent = true
	require.True(t, found("{"+identities+"}", withAddon()))
	require.False(t, found("{"+identities+"}", selfManaged))
	require.False(t, found("{"+identities+`,"addons":[{"name":"eks-pod-identity-agent"}]}`, withAddon()))
	require.False(t, found("{"+identities+`,"computeConfig":{"enabled":true}}`, withAddon()))
}
