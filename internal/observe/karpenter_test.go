package observe

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDriftIsAllowedOnceNoBudgetBlocksIt(t *testing.T) {
	monday := time.Date(2026, time.December, 28, 10, 0, 0, 0, time.UTC).In(time.FixedZone("east", 5*3600))
	office := poolBudget{Nodes: "0", Schedule: "0 9 * * mon-fri", Duration: "8h"}
	for want, budgets := range map[string][]poolBudget{
		"Mon 10:00": {
			{Nodes: "10%"}, {Nodes: "0", Reasons: []string{"Empty"}}, {Nodes: "0", Schedule: "@daily", Duration: "10h"},
		},
		"Mon 17:00": {office},
		"Mon 18:30": {{Nodes: "0%", Schedule: "30 16 * * *", Duration: "2h"}, office},
	} {
		at, opens := nextDriftTime(budgets, monday)
		require.True(t, opens, want)
		require.Equal(t, want, at.UTC().Format("Mon 15:04"))
	}
	for _, always := range []poolBudget{{Nodes: "0"}, {Nodes: "0", Schedule: "@daily", Duration: "24h"}} {
		_, opens := nextDriftTime([]poolBudget{always}, monday)
		require.False(t, opens, always)
	}
}
