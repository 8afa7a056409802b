package ttl_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/ttl"
	"github.com/eksflow/eksflow/workflows/api"
)

const day = api.Duration(24 * time.Hour)

func cluster(preview string) *ttl.Resource {
	return &ttl.Resource{Kind: api.ResourceCluster, ID: "arn", Preview: preview}
}

func vpcs(previews ...string) (resources []ttl.Resource) {
	for _, preview := range previews {
		resources = append(resources, ttl.Resource{Kind: api.ResourceNetwork, ID: "vpc-1", Preview: preview})
	}
	return resources
}

func planOf(file api.Cluster, s ttl.State, waivers ...string) *plan.Plan {
	p := plan.New(api.ClusterIdentity{}, nil)
	file.Name = "shop"
	ttl.PlanApply(p, file, waivers, s)
	return p
}

func TestWhatAnApplyDoesToTheTimer(t *testing.T) {
	timer := &api.Expiry{Preview: "a", TTL: day, State: api.ExpiryWaiting}
	preview := ttl.State{Timer: timer, Cluster: cluster("a")}
	for name, test := range map[string]struct {
		ttl     api.Duration
		state   ttl.State
		want    *ttl.Intent
		blocked bool
	}{
		"a new cluster with no ttl":  {},
		"a new preview":              {ttl: day, want: &ttl.Intent{TTL: day}},
		"the same ttl is no change":  {ttl: day, state: preview},
		"no ttl leaves the timer":    {state: preview},
		"another ttl keeps the ID":   {ttl: 2 * day, state: preview, want: &ttl.Intent{TTL: 2 * day, Preview: "a"}},
		"a long-lived cluster":       {ttl: day, state: ttl.State{Cluster: cluster("")}, blocked: true},
		"a later, long-lived one":    {ttl: day, state: ttl.State{Timer: timer, Cluster: cluster("")}, blocked: true},
		"a preview that was kept":    {state: ttl.State{Cluster: cluster("a")}},
		"an earlier timer is ended":  {state: ttl.State{Timer: timer}, want: &ttl.Intent{}},
		"a network that was retaken": {state: ttl.State{Others: vpcs(ttl.NoPreview, "")}},
		"a preview's network goes to a cluster with no ttl": {
			state: ttl.State{Others: vpcs("a")}, want: &ttl.Intent{Retag: vpcs("a")},
		},
		"a preview's network goes to a new preview": {
			ttl: day, state: ttl.State{Timer: timer, Others: vpcs("a")}, want: &ttl.Intent{TTL: day, Retag: vpcs("a")},
		},
		"a ttl that was removed": {
			ttl: day, state: ttl.State{Cluster: cluster("a")}, blocked: true,
			want: &ttl.Intent{TTL: day, Retag: []ttl.Resource{*cluster("a")}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := planOf(api.Cluster{TTL: test.ttl}, test.state)
			require.Equal(t, test.blocked, len(p.Blockers()) > 0)
			if test.want == nil {
				require.Empty(t, p.Actions)
				return
			}
			require.Len(t, p.Actions, 1)
			require.Equal(t, test.ttl != 0, ttl.Start.Is(p.Actions[0]))
			require.Equal(t, plan.MustEncode(test.want), p.Actions[0].Intent)
		})
	}
}

func TestOnlyAFormerPreviewCanBeWaivedIntoATTL(t *testing.T) {
	const waiver = "ttl:cluster shop"
	require.Empty(t, planOf(api.Cluster{TTL: day}, ttl.State{Cluster: cluster("a")}, waiver).Blockers())
	require.NotEmpty(t, planOf(api.Cluster{TTL: day}, ttl.State{Cluster: cluster("")}, waiver).Blockers())
}

func TestTheTTLIsInTheHash(t *testing.T) {
	require.NotEqual(t, planOf(api.Cluster{TTL: day}, ttl.State{}).Hash,
		planOf(api.Cluster{TTL: 2 * day}, ttl.State{}).Hash)
}

func TestDeletionProtectionAndATTLConflict(t *testing.T) {
	file := api.Cluster{TTL: day}
	file.DeletionProtection = new(true)
	require.Len(t, planOf(file, ttl.State{}).Blockers(), 1)
}

func TestATimerTearsDownOnlyItsOwnPreview(t *testing.T) {
	require.True(t, ttl.State{Cluster: cluster("a")}.BelongsTo("a"))
	require.True(t, ttl.State{Others: vpcs("a", "")}.BelongsTo("a"))
	for _, later := range []ttl.State{
		{}, {Cluster: cluster("b")}, {Cluster: cluster(""), Others: vpcs("a")}, {Others: vpcs("")},
		{Others: vpcs("b")}, {Others: vpcs("a", ttl.NoPreview)},
	} {
		require.False(t, later.BelongsTo("a"), later)
	}
}
