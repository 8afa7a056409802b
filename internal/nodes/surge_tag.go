package nodes

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
)

const (
	sizesFormat = "size=%d added=%d max=%d raised=%d since=%d"
	// firstSurgeFormat is what version 0.1 wrote. Its ready field counts the other Ready nodes at the start.
	firstSurgeFormat = "instance=%s size=%d max=%d ready=%d"
)

// tag returns the value of the tag, which is empty if there is no surge.
func (s surge) tag() string {
	if s.added == 0 {
		return ""
	}
	var zones []string
	for _, zone := range spec.SortedKeys(s.zones) {
		zones = append(zones, fmt.Sprintf("%s:%d", zone, s.zones[zone]))
	}
	return s.sizesText() + " zones=" + strings.Join(zones, "/")
}

func (s surge) sizesText() string {
	return fmt.Sprintf(sizesFormat, s.size, s.added, s.originalMax, s.raisedMax, s.since)
}

// parseSurge parses the tag. It is strict, because the group is resized to the values in it.
func parseSurge(tag string, g groupState) (s surge, ok bool) {
	if tag == "" {
		return s, true
	}
	if strings.HasPrefix(tag, "instance=") {
		s, ok = parseFirstSurge(tag, g)
		return s.fromInstances(g), ok
	}
	_, err := fmt.Sscanf(tag, sizesFormat, &s.size, &s.added, &s.originalMax, &s.raisedMax, &s.since)
	ok = err == nil && s.size >= 0 && s.added > 0 && s.originalMax >= 0 && s.raisedMax >= s.originalMax
	if strings.HasPrefix(tag, s.sizesText()+" instance=") {
		return s.fromInstances(g), ok
	}
	s.zones = zoneSizes{}
	for pair := range strings.FieldsFuncSeq(strings.TrimPrefix(tag, s.sizesText()+" zones="), isSlash) {
		zone, digits, _ := strings.Cut(pair, ":")
		size, _ := strconv.ParseUint(digits, 10, 20) // What does not parse does not come back from tag.
		s.zones[zone] = int32(size)
	}
	return s, ok && s.tag() == tag
}

func isSlash(r rune) bool { return r == '/' }

func parseFirstSurge(tag string, g groupState) (s surge, ok bool) {
	var instance string
	var ready int
	_, err := fmt.Sscanf(tag, firstSurgeFormat, &instance, &s.size, &s.originalMax, &ready)
	s.added = 1
	s.raisedMax = max(s.originalMax, s.size+1)
	s.since = g.lastJoinTime()
	others := g.members.filter(func(m member) bool { return m.hasJoined() && m.Instance != instance })
	if len(others) > ready && g.instancesFor(g.desired) > int(s.size) {
		s.since-- // The surge added the newest node.
	}
	roundTrips := err == nil && tag == fmt.Sprintf(firstSurgeFormat, instance, s.size, s.originalMax, ready)
	return s, roundTrips && 0 <= s.size && s.size <= s.originalMax && ready >= 0
}

// fromInstances migrates the surge of a single node, whose tag counted instances and named no zones.
func (s surge) fromInstances(g groupState) surge {
	s.size *= g.weight
	s.added *= g.weight
	s.zones = g.members.filter(s.predates).capacityByZone()
	return s
}
