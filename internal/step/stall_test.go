package step

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/problem"
)

func podsLeft(n int, which string) error { return problem.AwaitFewer("pods", n, "%s", which) }

func TestOnlyRealProgressResetsTheStallClock(t *testing.T) {
	join := problem.Await("a node to join")
	drain := problem.Await("a drain")
	for name, test := range map[string]struct {
		polls   []error
		stalled time.Duration
	}{
		"fewer pods": {[]error{podsLeft(3, "a"), podsLeft(3, "a"), podsLeft(2, "a")}, 0},
		"other pods": {[]error{podsLeft(2, "a"), podsLeft(2, "b"), podsLeft(2, "c")}, 2},
		"a count that goes up and down": {
			[]error{podsLeft(2, "a"), podsLeft(3, "b"), podsLeft(2, "c"), podsLeft(3, "d")}, 3,
		},
		"the next wait":  {[]error{join, join, drain}, 0},
		"back and forth": {[]error{join, drain, join, drain}, 2},
		"errors":         {[]error{join, errors.New("500"), errors.New("503"), join}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			var clock StallClock
			for _, err := range test.polls {
				clock = clock.After(1, err)
			}
			require.Equal(t, test.stalled, clock.Stalled)
		})
	}
	t.Run("a heartbeat stays small", func(t *testing.T) {
		var clock StallClock
		for i := range 1000 {
			clock = clock.After(1, problem.Await("node %d", i))
		}
		require.Len(t, clock.Marks, maxMarks)
	})
}
