package apply_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

func planItem(t *testing.T, item apply.ItemPlan, waivers ...string) *plan.Plan {
	request := apply.Request{
		Spec: api.Cluster{Name: "shop"}, Items: []apply.ItemPlan{item},
		UpgradeStrategy: api.UpgradeStrategy{Waive: waivers},
	}
	p, err := apply.Plan(request, plantest.Live())
	require.NoError(t, err)
	return p
}

func release(title string, deletes ...api.Deletion) apply.ItemPlan {
	return apply.ItemPlan{
		Item: api.Item{Name: "web"}, ID: "release.shop.web", Kind: plan.DeployRelease, Content: "sha256:1",
		Change: &api.Change{Title: title}, Deletes: deletes,
	}
}

func deletion(kind, name, data string) api.Deletion {
	return api.Deletion{ResourceRef: api.ResourceRef{Kind: kind, Namespace: "shop", Name: name}, Data: data}
}

func TestHashCoversIntentAndDeletionsAndNoWording(t *testing.T) {
	config := deletion("ConfigMap", "a", "")
	claim := deletion("PersistentVolumeClaim", "a", "it is a claim")
	hash := planItem(t, release("Upgrade web", config)).Hash

	reworded := release("Bring web up to date", config)
	reworded.Change.Fields = []api.FieldChange{{Path: "replicas", From: "1", To: "2"}}
	require.Equal(t, hash, planItem(t, reworded).Hash)

	other := release("Upgrade web", config)
	other.Content = "sha256:2"
	require.NotEqual(t, hash, planItem(t, other).Hash)
	require.NotEqual(t, hash, planItem(t, release("Upgrade web")).Hash)
	require.NotEqual(t, hash, planItem(t, release("Upgrade web", config, claim)).Hash)
	require.Equal(t, planItem(t, release("", claim, config)).Hash, planItem(t, release("", config, claim)).Hash)
}

func TestOverwritingEditsIsInThePlanAndItsHash(t *testing.T) {
	for _, addon := range []string{
		`"version":"latest"`, `"version":"v1.11.4-eksbuild.10","configurationValues":{"token":"hunter2"}`,
	} {
		preserving := planFile(t, `{"addons":[{"name":"coredns",`+addon+`}]}`, plantest.Live())
		overwriting := planFile(t, `{"addons":[{"name":"coredns","resolveConflicts":"OVERWRITE",`+addon+`}]}`,
			plantest.Live())
		require.Len(t, overwriting.Actions, 1)
		require.NotEqual(t, preserving.Hash, overwriting.Hash)
		require.Contains(t, strings.Join(plan.Lines(&overwriting.Plan), "\n"), "resolveConflicts: OVERWRITE")
		require.NotContains(t, string(overwriting.Actions[0].Intent), "hunter2")
	}
}

func TestLongListOfDeletionsStillListsData(t *testing.T) {
	var deletions []api.Deletion
	for i := range 3000 {
		deletions = append(deletions, deletion("ConfigMap", fmt.Sprint(i), ""))
	}
	claim := deletion("PersistentVolumeClaim", "last", "it is a claim")
	p := planItem(t, release("Upgrade web", append(deletions, claim)...))
	printed := strings.Join(plan.Lines(&p.Plan), "\n")
	require.Contains(t, printed, "- delete PersistentVolumeClaim shop/last [data: it is a claim]")
	require.Contains(t, printed, "- delete 1000 more, none of which holds data")
	require.Len(t, plan.GuardApproval(p.Actions[0].Deletes).Keys, 3001)
	require.Equal(t, []string{"blocker data-loss:PersistentVolumeClaim shop/last"}, plantest.Checks(p.Blockers()))

	require.Empty(t, planItem(t, release("Upgrade web", claim), "data-loss:PersistentVolumeClaim shop/last").Blockers())
	require.NotEmpty(t,
		planItem(t, release("Upgrade web", claim), "data-loss:PersistentVolumeClaim shop/other").Blockers())
}

func TestPodIdentityWithNoAgentIsAFinding(t *testing.T) {
	const identities = `"podIdentities":[{"namespace":"shop","serviceAccount":"web","roleArn":"role"}]`
	found := func(file string, live plan.Live) bool {
		return slices.ContainsFunc(planFile(t, file, live).Findings, func(f api.Finding) bool {
			return f.Check == "pod-identity-agent"
		})
	}
	selfManaged := plantest.Live()
	selfManaged.HasIdentityAgent = true
	require.True(t, found("{"+identities+"}", plantest.Live()))
	require.False(t, found("{"+identities+"}", selfManaged))
	require.False(t, found("{"+identities+`,"addons":[{"name":"eks-pod-identity-agent"}]}`, plantest.Live()))
	require.False(t, found("{"+identities+`,"computeConfig":{"enabled":true}}`, plantest.Live()))
}

func TestCNIIdentityWithNoAgentIsABlocker(t *testing.T) {
	for account, blocks := range map[string]bool{"aws-node": true, "external-dns": false} {
		file := `{"podIdentities":[{"namespace":"kube-system","serviceAccount":"` + account + `","roleArn":"role"}]}`
		blockers := plantest.Checks(planFile(t, file, plantest.Live()).Blockers())
		require.Equal(t, blocks, slices.Contains(blockers, "blocker pod-identity-agent:podIdentities"), account)
	}
}
