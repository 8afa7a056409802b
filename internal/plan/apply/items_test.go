package apply_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

var shopNamespace = api.ResourceRef{Kind: "Namespace", Name: "shop"}

// namespaceWith is the cascade of Namespace shop.
func namespaceWith(contents ...api.Deletion) []api.Deletion {
	var refs []api.ResourceRef
	for i := range contents {
		contents[i].Via = shopNamespace.String()
		refs = append(refs, contents[i].ResourceRef)
	}
	return append([]api.Deletion{{ResourceRef: shopNamespace, Data: guard.DescribeContents(refs)}}, contents...)
}

func planPrune(t *testing.T, items []apply.ItemPlan, records ...plan.InventoryItem) *plan.Plan {
	live := plantest.Live()
	live.Inventory = records
	p, err := apply.Plan(apply.Request{Spec: api.Cluster{Name: "shop"}, Items: items, Prune: true}, live)
	require.NoError(t, err)
	return p
}

func TestNamespaceHoldsOnlyWhatIsLeftAtItsTurn(t *testing.T) {
	web := deletion("Service", "web", "")
	release := plan.InventoryItem{ID: "release.shop.web", Name: "web", Deletes: []api.Deletion{web}}
	space := plan.InventoryItem{
		ID: "manifest.space", Name: "space",
		Deletes: namespaceWith(web, deletion("Secret", "sh.helm.release.v1.web.v7", "")),
	}
	p := planPrune(t, nil, release, space)
	require.Empty(t, p.Blockers())
	require.Equal(t, "item.remove/manifest.space", p.Actions[1].ID)
	require.Equal(t, []api.Deletion{{ResourceRef: shopNamespace}}, p.Actions[1].Deletes.Objects)

	space.DependsOn = []string{"web"}
	p = planPrune(t, nil, release, space)
	require.Equal(t, "item.remove/manifest.space", p.Actions[0].ID)
	require.Equal(t, []string{"blocker data-loss:Namespace shop"}, plantest.Checks(p.Blockers()))

	// A release that is only forgotten leaves its revisions.
	space.DependsOn = nil
	release.InventoryOnly = true
	require.Contains(t, planPrune(t, nil, release, space).Blockers()[0].Message, "sh.helm.release.v1.web.v7")
}

func TestPruneLeavesWhatAnItemNeeds(t *testing.T) {
	target := deletion("ConfigMap", "patched", "")
	items := []apply.ItemPlan{
		{Item: api.Item{Name: "new"}, ID: "manifest.new", Needs: []string{apply.NamespaceKey("shop")}},
		{Item: api.Item{Name: "patch"}, ID: "patch.patch", Needs: []string{guard.Key(target.ResourceRef)}},
	}
	p := planPrune(t, items, plan.InventoryItem{
		ID: "manifest.old", Name: "old", Deletes: append(namespaceWith(), target),
	})
	require.Equal(t, []string{"blocker still-in-file:Namespace shop", "blocker still-in-file:ConfigMap shop/patched"},
		plantest.Checks(p.Blockers()))
	require.Empty(t, p.Blockers()[0].Waiver)
}

func TestUpgradeLiftsOnlyTheBlockersThatAVersionCanFix(t *testing.T) {
	item := release("Install web")
	item.ConditionalBlockers = []api.Finding{{Check: "unknown-kind", Severity: api.SeverityBlocker, Object: "custom"}}
	item.VersionBlockers = []api.Finding{{Check: "unknown-kind", Severity: api.SeverityBlocker, Object: "built in"}}
	require.Len(t, planItem(t, item).Blockers(), 2)

	live := plantest.Live()
	live.Version = 33
	p, err := apply.Plan(apply.Request{Spec: api.Cluster{Name: "shop", Version: 34}, Items: []apply.ItemPlan{item}},
		live)
	require.NoError(t, err)
	require.Equal(t, []string{"blocker unknown-kind:custom"}, plantest.Checks(p.Blockers()))
	require.Contains(t, plantest.Checks(p.Findings), "warning unknown-kind:built in")
}

func TestPruneDoesNotMarkAnInventoryOnlyStepAsOneWay(t *testing.T) {
	record := plan.InventoryItem{
		ID: "release.shop.web", Name: "web", RemovalTitle: "Drop release shop/web", InventoryOnly: true,
	}
	require.Equal(t, "Drop release shop/web", planPrune(t, nil, record).Actions[0].String())
}
