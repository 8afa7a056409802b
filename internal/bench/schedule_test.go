package main

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPickParts(t *testing.T) {
	all, err := pickParts(nil)
	require.NoError(t, err)
	require.Len(t, all, len(parts)-1)

	some, err := pickParts([]string{"health", "waves"})
	require.NoError(t, err)
	require.Len(t, some, 2)

	_, err = pickParts([]string{"wave"})
	require.ErrorContains(t, err, `there is no part "wave"; give some of [waves managed`)
}

func TestPartStartsWhenThoseOfEarlierRoundsHaveEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		lasting := func(d time.Duration) func(*bench, context.Context) ([]row, error) {
			return func(_ *bench, ctx context.Context) ([]row, error) {
				return []row{{measured: time.Since(began).String()}}, sleep(ctx, d)
			}
		}
		starts, err := new(bench).measureParts(t.Context(), []part{
			{measure: lasting(5 * time.Second), first: 0, last: 1},
			{measure: lasting(2 * time.Second), first: 0, last: 0},
			{measure: lasting(time.Second), first: 1, last: 1},
			{measure: lasting(time.Second), first: 2, last: 2},
		})
		require.NoError(t, err)
		require.Equal(t, []row{{measured: "0s"}, {measured: "0s"}, {measured: "2s"}, {measured: "5s"}}, starts)
	})
}

func TestAFailedPartHoldsUpNoOther(t *testing.T) {
	timed := func(name string) func(*bench, context.Context) ([]row, error) {
		return func(b *bench, _ context.Context) ([]row, error) {
			b.waitForOtherParts()
			return []row{{measure: name}}, nil
		}
	}
	rows, err := new(bench).measureParts(t.Context(), []part{
		{name: "later", measure: timed("later"), first: 1, last: 1},
		{name: "beside", measure: timed("beside")},
		{name: "broken", measure: func(*bench, context.Context) ([]row, error) {
			return nil, errors.New("no cluster")
		}},
	})
	require.EqualError(t, err, "broken: no cluster")
	require.Equal(t, []row{{measure: "later"}, {measure: "beside"}}, rows)
}
