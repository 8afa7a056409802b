package main

import (
	"context"
	"errors"
	"testing"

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

func TestAFailedPartHoldsUpNoOther(t *testing.T) {
	timed := func(name string) func(*bench, context.Context) ([]row, error) {
		return func(b *bench, _ context.Context) ([]row, error) {
			b.waitForOtherLanes()
			return []row{{measure: name}}, nil
		}
	}
	rows, err := new(bench).measureParts(t.Context(), []part{
		{name: "later", measure: timed("later"), round: 1},
		{name: "beside", measure: timed("beside")},
		{name: "broken", lane: 1, measure: func(*bench, context.Context) ([]row, error) {
			return nil, errors.New("no cluster")
		}},
	})
	require.EqualError(t, err, "broken: no cluster")
	require.Equal(t, []row{{measure: "later"}, {measure: "beside"}}, rows)
}
