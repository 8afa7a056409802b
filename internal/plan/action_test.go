package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

type restartIntent struct {
	Workload string `json:"workload"`
	Pods     int    `json:"pods"`
}

func (r restartIntent) Stable() any { return r.Workload }

func TestNewKindOfActionNeedsNoRegistration(t *testing.T) {
	const restart plan.KindOf[restartIntent] = "workload.restart"
	planWith := func(intent restartIntent) *plan.Plan {
		var p plan.Plan
		p.Add(restart.New(plan.ThisCluster, intent, api.Change{Title: "Restart"}, "first"))
		p.Finalize()
		return &p
	}
	intent := restartIntent{Workload: "web", Pods: 2}
	p := planWith(intent)

	require.Equal(t, "workload.restart/first", p.Actions[0].ID)
	require.Equal(t, []string{"   1. Restart"}, plan.Lines(&p.Plan))
	require.Equal(t, []restartIntent{intent}, plantest.Intents(t, p, restart))
	require.Equal(t, p.Hash, planWith(restartIntent{Workload: "web", Pods: 3}).Hash)
	require.NotEqual(t, p.Hash, planWith(restartIntent{Workload: "db", Pods: 2}).Hash)
}
