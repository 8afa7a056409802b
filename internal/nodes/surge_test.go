package nodes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
)

// groupOf parses members in the order in which they joined: a zone, a dash, and "old", "new", "booting" or "dead". The
// nth is named n and joined at second n. A dead one never joined, and has an earlier launch template version.
func groupOf(desired int32, list string) groupState {
	g := groupState{name: "own", desired: desired, maxSize: desired, zones: []string{"a", "b"}}
	for i, word := range strings.Fields(list) {
		zone, state, _ := strings.Cut(word, "-")
		m := member{
			Node: plan.Node{Instance: fmt.Sprint(i + 1)}, zone: zone, old: state == "old", current: state == "new" ||
				state == "booting",
		}
		if state == "old" || state == "new" {
			m.Name = m.Instance
			m.Ready = true
			m.CreatedAt = time.Unix(int64(i+1), 0)
		}
		g.members = append(g.members, m)
	}
	return g
}

func TestSurgeChoosesItsNextStepFromTheGroupState(t *testing.T) {
	begun := surge{size: 2, added: 1, originalMax: 2, raisedMax: 3, since: 2}
	chosen := begun
	padded := begun
	gone := begun
	chosen.instance = "1"
	padded.added = 2
	gone.instance = "9"
	for name, test := range map[string]struct {
		surge surge
		group groupState
		want  string
	}{
		"it begins with a launch":                    {surge{}, groupOf(2, "a-old b-old"), "launch, to 2+1"},
		"a launch that was never sent is sent":       {begun, groupOf(2, "a-old b-old"), "launch, to 2+1"},
		"a launch that was sent is not sent again":   {begun, groupOf(3, "a-old b-old"), "wait"},
		"a booting node is awaited":                  {begun, groupOf(3, "a-old b-old b-booting"), "wait"},
		"the old node is one of the new node's zone": {begun, groupOf(3, "a-old b-old b-new"), "remove 2, from 2+1"},
		"any zone does for one that was given up":    {begun, groupOf(3, "a-new c-old b-new"), "remove 2, from 2+1"},
		"a node in another zone needs one more":      {begun, groupOf(3, "a-old a-old b-new"), "launch, to 2+2"},
		"and goes before the old node": {
			padded, groupOf(4, "a-old a-old b-new a-new"), "remove 3, from 2+2",
		},
		"a spare that an autoscaler took is added": {chosen, groupOf(2, "a-old b-old"), "launch, to 2+1"},
		"what an autoscaler added stays": {
			begun, groupOf(5, "a-old b-old a-new b-new a-new"), "remove 1, from 4+1",
		},
		"also where it is of no use": {
			begun, groupOf(5, "a-old a-old b-new b-new b-new"), "launch, to 5+1",
		},
		"what an autoscaler removed stays away":    {begun, groupOf(1, "a-old"), "launch, to 1+1"},
		"a rollback removes just the spare":        {chosen, groupOf(3, "a-new b-new a-old"), "remove 3, from 2+1"},
		"an instance of a bad template is removed": {begun, groupOf(3, "a-old b-old a-dead"), "remove 3, from 2+1"},
		"an instance that was dead before is left": {
			begun, groupOf(4, "a-old b-old a-new a-dead"), "remove 1, from 3+1",
		},
		"the next surge follows a termination":     {gone, groupOf(2, "b-old a-new"), "launch, to 2+1"},
		"a spare outlasts an interrupted old node": {gone, groupOf(3, "a-new b-new a-new"), "remove 3, from 2+1"},
		"a size that an operator has set is kept":  {gone, groupOf(4, "a-new b-new a-new b-new"), "end"},
	} {
		t.Run(name, func(t *testing.T) {
			next, err := test.surge.afterTermination(test.group).next(test.group)
			got := "end"
			switch {
			case err != nil:
				got = "wait"
			case next.launch:
				got = fmt.Sprintf("launch, to %d+%d", next.size, next.added)
			case next.remove != nil:
				got = fmt.Sprintf("remove %s, from %d+%d", next.remove.Instance, next.size, next.added)
			}
			require.Equal(t, test.want, got)
			if stored, ok := parseSurge(next.tag(), test.group); got != "end" {
				require.True(t, ok)
				require.Equal(t, next.surge, stored)
			}
		})
	}
}

func TestLegacySurgeTagFindsItsSpare(t *testing.T) {
	for list, want := range map[string]bool{"a-old a-new a-new": true, "a-old a-new a-booting": false} {
		group := groupOf(3, list)
		s, ok := parseSurge("instance=1 size=2 max=2 ready=1", group)
		require.True(t, ok)
		_, found := s.spare(group)
		require.Equal(t, want, found, list)
	}
}

func TestZoneWithoutCapacityIsNoticed(t *testing.T) {
	s := surge{size: 2, added: 1, since: 2}
	_, found := s.skippedZone(groupOf(3, "a-old b-new b-new"))
	require.False(t, found, "the zones were even")
	zone, _ := s.skippedZone(groupOf(4, "a-old b-new b-new b-new"))
	require.Equal(t, "a", zone)
}

func TestRecordedSurgeTagsStillParse(t *testing.T) {
	files, err := filepath.Glob("testdata/recorded/*/surge.tag")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		key, value, _ := strings.Cut(strings.TrimSpace(string(content)), "\n")
		require.Equal(t, key, observe.SurgeTag)
		s, ok := parseSurge(value, groupState{})
		require.True(t, ok, file)
		require.Regexp(t, `^(i-[0-9a-f]+)?$`, s.instance)
		require.Equal(t,
			surge{instance: s.instance, since: s.since, size: 2, added: 1, originalMax: 2, raisedMax: 3}, s)
	}
}

func FuzzSurgeTag(f *testing.F) {
	for _, seed := range []string{
		"instance=i-1 size=2 max=3 ready=1", "instance=i-1 size=-2 max=3 ready=1", "instance=i-1 size=5 max=3 ready=1",
		"instance= size=2 max=3 ready=1x",
	} {
		f.Add(seed)
	}
	f.Add("size=2 added=1 max=2 raised=3 since=1790000000 instance=none")
	f.Add("size=2 added=-1 max=4 raised=3 since=1790000000 instance=i-1")
	f.Fuzz(func(t *testing.T, tag string) {
		if s, ok := parseSurge(tag, groupState{}); ok && tag != "" {
			require.True(t, s.size >= 0 && s.added > 0 && 0 <= s.originalMax && s.originalMax <= s.raisedMax,
				"no surge has these sizes")
		}
	})
}
