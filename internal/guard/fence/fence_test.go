package fence_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/guard/fence"
)

func TestNoWriteWithoutAFence(t *testing.T) {
	require.ErrorIs(t, fence.Check(t.Context()), fence.ErrWriteWithheld)
}

func TestConfirmationExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var answer error
		ctx := fence.NewContext(t.Context(), func(context.Context) error { return answer })
		require.NoError(t, fence.Check(ctx))
		answer = errors.New("superseded")
		require.NoError(t, fence.Check(ctx))
		time.Sleep(fence.Window)
		require.ErrorIs(t, fence.Check(ctx), answer)
	})
}

func TestConfirmationThatExpiredInFlightIsRequestedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var answer error
		ctx := fence.NewContext(t.Context(), func(context.Context) error {
			given := answer
			answer = errors.New("superseded")
			time.Sleep(time.Minute)
			return given
		})
		require.ErrorIs(t, fence.Check(ctx), fence.ErrWriteWithheld)
	})
}

func TestAlwaysSlowConfirmationsEndInAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := fence.NewContext(t.Context(), func(context.Context) error {
			time.Sleep(2 * fence.Window)
			return nil
		})
		require.ErrorContains(t, fence.Check(ctx), "check the worker's connection")
	})
}
