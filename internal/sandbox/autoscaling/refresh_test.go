package autoscaling

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRefreshLimits(t *testing.T) {
	for name, c := range map[string]struct {
		desired, minHealthy int
		maxHealthy          *int
		least, most         int
	}{
		"a third of a large group":              {96, 66, nil, 64, 96},
		"the minimum is rounded up":             {10, 66, nil, 7, 10},
		"launching first":                       {10, 100, new(150), 10, 15},
		"no room, and no maximum":               {2, 90, nil, 1, 2},
		"no room, under a maximum that was set": {2, 90, new(100), 2, 3},
		"no room, and all must stay healthy":    {4, 100, nil, 4, 5},
	} {
		p := refreshPreferences{MinHealthyPercentage: c.minHealthy, MaxHealthyPercentage: c.maxHealthy}
		least, most := p.limits(c.desired)
		require.Equal(t, []int{c.least, c.most}, []int{least, most}, name)
	}
}
