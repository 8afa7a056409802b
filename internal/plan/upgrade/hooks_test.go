package upgrade_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestWhichHooksAreDue(t *testing.T) {
	done := plan.HookRecord{DoneAt: time.Unix(1_800_000_000, 0)}
	begun := map[string]plan.HookRecord{"backup": done, "tell": {}, "smoke": {}}
	for name, test := range map[string]struct {
		cluster, nodes api.Version
		records        plan.HopRecords
		skipped        []string
		want           []string
	}{
		"each hop has its own": {
			cluster: 32, want: []string{"backup 1.33", "smoke 1.33", "backup 1.34", "tell 1.34", "smoke 1.34"},
		},
		"a cluster that is up to date has none": {cluster: 34},
		"a rerun before the control plane skips what has run": {
			cluster: 33, records: plan.HopRecords{34: {Hooks: begun}}, want: []string{"tell 1.34", "smoke 1.34"},
		},
		"a rerun after the control plane finishes the hop": {
			cluster: 34, records: plan.HopRecords{34: {Reached: true, Hooks: begun}},
			want: []string{"tell 1.34", "smoke 1.34"},
		},
		"a hook that is added later does not reopen a hop": {
			cluster: 34,
			records: plan.HopRecords{34: {Reached: true, Hooks: map[string]plan.HookRecord{"backup": done}}},
		},
		"after a rollback they all run again": {
			cluster: 33, records: plan.HopRecords{34: {Reached: true, Hooks: begun}},
			want: []string{"backup 1.34", "tell 1.34", "smoke 1.34"},
		},
		"nodes behind a control plane that Terraform moved get theirs": {
			cluster: 34, nodes: 33, want: []string{"smoke 1.34"},
		},
		"a skip holds for one hop": {
			cluster: 32, skipped: []string{"hook.run/backup/1.33", "hook.run/smoke/1.33", "hook.run/tell/1.34"},
			want: []string{"backup 1.34", "smoke 1.34"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			state := plantest.State(test.cluster)
			state.Hop.Records = test.records
			if test.nodes != 0 {
				state.NodeGroups = []plan.Observed[api.NodeGroup]{plantest.NodeGroup("web", test.nodes, "")}
			}
			request := upgrade.Request{Version: 34, Progress: upgrade.Progress{SkippedActions: test.skipped}}
			request.Hooks = []api.Hook{
				{Name: "backup", When: api.BeforeControlPlane, URL: "https://a"},
				{Name: "tell", When: api.AfterControlPlane, URL: "https://a", Versions: []api.Version{34}},
				{Name: "smoke", When: api.AfterNodes, URL: "https://a?key=hunter2"},
			}
			p, err := upgrade.Plan(request, state)
			require.NoError(t, err)
			var got []string
			for _, run := range plantest.Intents(t, p, plan.RunHook) {
				got = append(got, run.Name+" "+run.Hop.String())
			}
			require.Equal(t, test.want, got)
			require.NotContains(t, string(plan.MustEncode(p)), "hunter2")
		})
	}
}
