package run

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/eksflow/eksflow/internal/problem"
)

func TestOnlyAnActivitysFailureOrTimeoutBlocks(t *testing.T) {
	inActivity := func(kind problem.Kind) error { return temporal.NewApplicationError("no", string(kind)) }
	for err, blocks := range map[error]bool{
		inActivity(problem.Failed): true, inActivity(problem.TimedOut): true,
		inActivity(problem.Denied): false, inActivity(problem.OutsideWindow): false,
		problem.New(problem.TimedOut, "nobody resumed"): false, temporal.NewCanceledError(): false,
	} {
		_, blocked := errors.AsType[*blockedError](AsBlocked(err, "Roll", nil))
		require.Equal(t, blocks, blocked, err)
	}
	require.NoError(t, AsBlocked(nil, "Roll", nil))
}
