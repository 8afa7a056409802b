package activities

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/spec"
)

func podsLeft(n int, which string) error { return problem.AwaitFewer("pods", n, "%s", which) }

func TestOnlyRealProgressResetsTheStallClock(t *testing.T) {
	join, drain := problem.Await("a node to join"), problem.Await("a drain")
	for name, test := range map[string]struct {
		looks   []error
		stalled time.Duration
	}{
		"fewer pods":                    {[]error{podsLeft(3, "a"), podsLeft(3, "a"), podsLeft(2, "a")}, 0},
		"other pods":                    {[]error{podsLeft(2, "a"), podsLeft(2, "b"), podsLeft(2, "c")}, 2},
		"a count that goes up and down": {[]error{podsLeft(2, "a"), podsLeft(3, "b"), podsLeft(2, "c"), podsLeft(3, "d")}, 3},
		"the next wait":                 {[]error{join, join, drain}, 0},
		"back and forth":                {[]error{join, drain, join, drain}, 2},
		"errors":                        {[]error{join, errors.New("500"), errors.New("503"), join}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			var clock stallClock
			for _, err := range test.looks {
				clock = clock.after(1, err)
			}
			require.Equal(t, test.stalled, clock.Stalled)
		})
	}
	t.Run("a heartbeat stays small", func(t *testing.T) {
		var clock stallClock
		for i := range 1000 {
			clock = clock.after(1, problem.Await("node %d", i))
		}
		require.Len(t, clock.Marks, maxMarks)
	})
}

func TestStallOutlastsAnAttempt(t *testing.T) {
	first := &notebook{}
	first.recordLook(0, podsLeft(2, "pod a"))
	first.recordLook(time.Hour, podsLeft(2, "pod b"))

	retry := func(ctx context.Context) error {
		next := &attempt{
			call:     Call{Stall: spec.Bound{Name: "stall", Limit: spec.Duration(time.Hour)}},
			deadline: time.Now().Add(time.Hour), notes: openNotebook(ctx, Note{}), secrets: secrets.NewResolver(nil),
		}
		looks := 0
		return next.await(ctx, func() error {
			if looks++; looks > 2 {
				return nil
			}
			return podsLeft(2, fmt.Sprint("pod c", looks))
		})
	}
	env := new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
	env.RegisterActivity(retry)
	env.SetHeartbeatDetails(first.details())
	_, err := env.ExecuteActivity(retry)
	require.ErrorContains(t, err, "timeouts.stall")
}
