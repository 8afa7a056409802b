package activities

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/plan"
)

// rosterOf reads members in the order in which they joined: a zone, and then "old", "new", "booting" or "dead".
// The nth is named n and joined at second n. A dead one never joined, and is of an earlier launch template version.
func rosterOf(desired int32, list string) roster {
	g := roster{name: "own", desired: desired, maxSize: desired, zones: []string{"a", "b"}}
	for i, text := range strings.Fields(list) {
		zone, state, _ := strings.Cut(text, "-")
		m := member{Node: plan.Node{Instance: fmt.Sprint(i + 1)}, zone: zone, old: state == "old", current: state == "new" || state == "booting"}
		if state == "old" || state == "new" {
			m.Name, m.Ready, m.CreatedAt = m.Instance, true, time.Unix(int64(i+1), 0)
		}
		g.members = append(g.members, m)
	}
	return g
}

func TestSurgeTakesItsNextStepFromWhatItSees(t *testing.T) {
	begun := surge{size: 2, added: 1, ownMax: 2, raisedMax: 3, since: 2}
	chosen, padded, gone := begun, begun, begun
	chosen.instance, padded.added, gone.instance = "1", 2, "9"
	for name, test := range map[string]struct {
		surge surge
		group roster
		want  string
	}{
		"it begins with a launch":                    {surge{}, rosterOf(2, "a-old b-old"), "launch, to 2+1"},
		"a launch that was never sent is sent":       {begun, rosterOf(2, "a-old b-old"), "launch, to 2+1"},
		"a launch that was sent is not sent again":   {begun, rosterOf(3, "a-old b-old"), "wait"},
		"a booting node is awaited":                  {begun, rosterOf(3, "a-old b-old b-booting"), "wait"},
		"the old node is one of the new node's zone": {begun, rosterOf(3, "a-old b-old b-new"), "remove 2, from 2+1"},
		"any zone does for one that was given up":    {begun, rosterOf(3, "a-new c-old b-new"), "remove 2, from 2+1"},
		"a node in another zone needs one more":      {begun, rosterOf(3, "a-old a-old b-new"), "launch, to 2+2"},
		"and goes before the old node":               {padded, rosterOf(4, "a-old a-old b-new a-new"), "remove 3, from 2+2"},
		"a spare that an autoscaler took is added":   {chosen, rosterOf(2, "a-old b-old"), "launch, to 2+1"},
		"what an autoscaler added stays":             {begun, rosterOf(5, "a-old b-old a-new b-new a-new"), "remove 1, from 4+1"},
		"also where it is of no use":                 {begun, rosterOf(5, "a-old a-old b-new b-new b-new"), "launch, to 5+1"},
		"what an autoscaler removed stays away":      {begun, rosterOf(1, "a-old"), "launch, to 1+1"},
		"a rollback removes just the spare":          {chosen, rosterOf(3, "a-new b-new a-old"), "remove 3, from 2+1"},
		"an instance of a bad template is removed":   {begun, rosterOf(3, "a-old b-old a-dead"), "remove 3, from 2+1"},
		"an instance that was dead before is left":   {begun, rosterOf(4, "a-old b-old a-new a-dead"), "remove 1, from 3+1"},
		"the next surge follows a termination":       {gone, rosterOf(2, "b-old a-new"), "launch, to 2+1"},
		"a spare outlasts an interrupted old node":   {gone, rosterOf(3, "a-new b-new a-new"), "remove 3, from 2+1"},
		"a size that a person has set is kept":       {gone, rosterOf(4, "a-new b-new a-new b-new"), "end"},
	} {
		t.Run(name, func(t *testing.T) {
			step, err := test.surge.settled(test.group).next(test.group)
			got := "end"
			switch {
			case err != nil:
				got = "wait"
			case step.launch:
				got = fmt.Sprintf("launch, to %d+%d", step.size, step.added)
			case step.remove != nil:
				got = fmt.Sprintf("remove %s, from %d+%d", step.remove.Instance, step.size, step.added)
			}
			require.Equal(t, test.want, got)
			if stored, ok := parseSurge(step.tag(), test.group); got != "end" {
				require.True(t, ok)
				require.Equal(t, step.surge, stored)
			}
		})
	}
}

func TestFirstSurgeFormatFindsItsSpare(t *testing.T) {
	for list, want := range map[string]bool{"a-old a-new a-new": true, "a-old a-new a-booting": false} {
		group := rosterOf(3, list)
		s, ok := parseSurge("instance=1 size=2 max=2 ready=1", group)
		require.True(t, ok)
		_, found := s.spare(group)
		require.Equal(t, want, found, list)
	}
}

func TestZoneWithoutCapacityIsNoticed(t *testing.T) {
	s := surge{size: 2, added: 1, since: 2}
	_, found := s.passedOver(rosterOf(3, "a-old b-new b-new"))
	require.False(t, found, "the zones were even")
	zone, _ := s.passedOver(rosterOf(4, "a-old b-new b-new b-new"))
	require.Equal(t, "a", zone)
}

func TestLoadBalancersAreAwaitedOnlyWhileThatHelps(t *testing.T) {
	const soon, late = time.Second, 2 * controllerDelay
	set := func(states ...types.TargetHealthStateEnum) cloud.TargetSet {
		set := cloud.TargetSet{States: map[string]types.TargetHealthStateEnum{}}
		for i, state := range states {
			set.States[[]string{"old", "other"}[i]] = state
		}
		return set
	}
	for name, test := range map[string]struct {
		set                  cloud.TargetSet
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
			require.Equal(t, slices.Contains(test.beforeDrain, waited), lacksOtherTarget(test.set, "old", waited), "%s, after %s", name, waited)
			require.Equal(t, slices.Contains(test.leaving, waited), isLeaving(test.set, "old", waited), "%s, after %s", name, waited)
		}
	}
}
