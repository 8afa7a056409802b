package nodes

import (
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws"
)

func TestLoadBalancersAreAwaitedOnlyWhileThatHelps(t *testing.T) {
	const soon, late = time.Second, 2 * controllerDelay
	set := func(states ...types.TargetHealthStateEnum) aws.TargetSet {
		set := aws.TargetSet{States: map[string]types.TargetHealthStateEnum{}}
		for i, state := range states {
			set.States[[]string{"old", "other"}[i]] = state
		}
		return set
	}
	for name, test := range map[string]struct {
		set                  aws.TargetSet
		beforeDrain, leaving []time.Duration
	}{
		"no target":                   {set: set()},
		"another takes traffic":       {set: set("healthy", "healthy"), leaving: []time.Duration{soon}},
		"another is about to":         {set("healthy", "initial"), []time.Duration{soon, late}, []time.Duration{soon}},
		"another has no local pod":    {set: set("healthy", "unhealthy"), leaving: []time.Duration{soon}},
		"no controller adds another":  {set("healthy"), []time.Duration{soon}, []time.Duration{soon}},
		"it drains for its own delay": {set: set("draining", "healthy"), leaving: []time.Duration{soon, late}},
	} {
		for _, waited := range []time.Duration{soon, late} {
			require.Equal(t, slices.Contains(test.beforeDrain, waited),
				lacksOtherTarget(test.set, []string{"old"}, waited),
				"%s, after %s", name, waited)
			require.Equal(t, slices.Contains(test.leaving, waited), isDeregistering(test.set, "old", waited),
				"%s, after %s", name, waited)
		}
	}
}
