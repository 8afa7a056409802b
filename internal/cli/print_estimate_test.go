package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestStatusSaysHowMuchTimeIsLeft(t *testing.T) {
	began := time.Date(2027, 1, 4, 9, 0, 0, 0, time.Local)
	hour := api.Duration(time.Hour)
	s := &api.Status{Phase: api.PhaseRunning}
	require.Empty(t, timeLeftLine(s, began))

	s.Steps = []*api.Step{{Action: "roll", State: api.StepRunning, StartedAt: began}}
	s.Plan = &api.Plan{
		Actions:  []api.Action{{ID: "roll", Estimate: api.ActionEstimate{Duration: hour, Share: hour}}},
		Estimate: &api.Estimate{Total: hour},
	}
	require.Equal(t, "\nAbout 40m left, until 2027-01-04 10:00.", timeLeftLine(s, began.Add(20*time.Minute)))
	require.Equal(t, "\nIt is taking longer than estimated.", timeLeftLine(s, began.Add(2*time.Hour)))

	s.Phase, s.Steps[0].State = api.PhaseBlocked, api.StepFailed
	require.Equal(t, "\nAbout 1h left once it is resumed.", timeLeftLine(s, began.Add(2*time.Hour)))
}
