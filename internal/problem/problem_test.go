package problem_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/problem"
)

func TestKindSurvivesWrapping(t *testing.T) {
	err := fmt.Errorf("plan: %w", problem.New(problem.Refused, "%d blockers", 2))
	permanent, ok := errors.AsType[*problem.Error](err)
	require.True(t, ok)
	require.Equal(t, &problem.Error{Kind: problem.Refused, Message: "2 blockers"}, permanent)
}

func TestWaitSaysWhatItAwaitsAndIsNotPermanent(t *testing.T) {
	require.EqualError(t, problem.Await("node %s", "a"), "waiting for node a")
	err := problem.AwaitFewer("pods", 3, "pod %s", "b")
	require.Equal(t, &problem.NotYet{Awaited: "pod b", Counted: "pods", Left: 3}, err)
	require.NotErrorAs(t, err, new(*problem.Error))
}
