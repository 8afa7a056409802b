package seeded_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/eksflow/eksflow/internal/seeded"
)

func TestEveryRunDrawsTheSameValues(t *testing.T) {
	draw := func() (values []int) {
		seeded.Check(t, func(t *rapid.T) { values = append(values, rapid.Int().Draw(t, "value")) })
		return values
	}
	first := draw()
	require.NotEmpty(t, first)
	require.Equal(t, first, draw())
}
