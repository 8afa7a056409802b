package nodes

import (
	"cmp"
	"maps"
	"slices"

	"github.com/eksflow/eksflow/internal/config/spec"
)

// surge is the capacity that was added to an Auto Scaling group to replace its nodes. It is saved in a tag on the group
// before the change that it describes, so that any later attempt or run can finish it.
type surge struct {
	// size is the group's size without the surge, and added the most that the surge has asked for on top of it. Zero
	// added means no surge.
	size, added int32
	// originalMax is the group's maximum size before the surge, and raisedMax the highest that the surge has set.
	originalMax, raisedMax int32
	// since is when the newest node had joined as the surge began, in Unix seconds by the API server's clock.
	since int64
	// zones has each zone's size without the surge. No node is removed that would take its zone below that.
	zones zoneSizes
}

// beginSurge returns a surge that has added nothing yet to the group as it is.
func beginSurge(g groupState) surge {
	return surge{
		size: g.desired, originalMax: g.maxSize, raisedMax: g.maxSize, since: g.lastJoinTime(),
		zones: g.members.filter(member.hasJoined).capacityByZone(),
	}
}

func (s surge) ended() surge {
	s.added = 0
	return s
}

// extra returns how much of the desired capacity is the surge's now.
func (s surge) extra(g groupState) int32 { return min(max(g.desired-s.size, 0), s.added) }

func (s surge) predates(m member) bool { return m.hasJoined() && m.CreatedAt.Unix() <= s.since }

// counts reports whether a member counts towards its zone's size. A new node does once it is Ready.
func (s surge) counts(m member) bool { return m.old || m.Ready || s.predates(m) }

// isStarting reports whether a member is expected to count soon.
func (s surge) isStarting(m member) bool { return m.current && !s.counts(m) }

func (s surge) countsOrStarts(m member) bool { return m.current || s.counts(m) }

// aboveSize returns how far each zone is above its size, or below it, with the members that count.
func (s surge) aboveSize(g groupState, counts func(member) bool) zoneSizes {
	above := g.members.filter(counts).capacityByZone()
	for zone, size := range s.zones {
		above[zone] -= size
	}
	return above
}

// follow returns the surge updated for what others have done to the group. Capacity that an autoscaler or an operator
// has added stays, and nodes that have moved to another zone count there.
func (s surge) follow(g groupState) surge {
	switch {
	case s.added == 0:
		return beginSurge(g)
	case len(g.oldMembers()) == 0 && g.desired > s.size+s.added:
		return s.ended()
	}
	s.size = min(max(s.size, g.desired-s.added, g.minSize), g.desired)
	s.zones = maps.Clone(s.zones)
	above := s.aboveSize(g, s.counts)
	zones := spec.SortedKeys(above)
	old := g.oldMembers().capacityByZone()
	unneeded := func(a, b string) int {
		return cmp.Or(cmp.Compare(min(above[a], 1), min(above[b], 1)), cmp.Compare(above[a]-old[a], above[b]-old[b]))
	}
	for above.total() > s.extra(g) {
		zone := slices.MaxFunc(zones, unneeded)
		s.zones[zone]++
		above[zone]--
	}
	for _, zone := range zones {
		lost := max(-above[zone], 0)
		if slices.Contains(g.zones, zone) {
			lost = min(lost, max(s.zones.total()-s.size, 0))
		}
		s.zones[zone] -= lost
	}
	maps.DeleteFunc(s.zones, func(_ string, size int32) bool { return size == 0 })
	return s
}

// excess is the capacity that may be removed from a group: in each zone, and in all.
type excess struct {
	zones  []string
	byZone zoneSizes
	total  int32
}

func (s surge) excess(g groupState, counts func(member) bool) *excess {
	return &excess{zones: g.zones, byZone: s.aboveSize(g, counts), total: s.extra(g)}
}

// take reports whether a member may be removed, and counts it as gone. A member in a zone that the group no
// longer has may use any zone's.
func (e *excess) take(m member) bool {
	zone := m.zone
	if e.byZone[zone] < m.weight && !slices.Contains(e.zones, zone) && len(e.zones) > 0 {
		zone = slices.MaxFunc(e.zones, func(a, b string) int { return cmp.Compare(e.byZone[a], e.byZone[b]) })
	}
	if min(e.byZone[zone], e.total) < m.weight {
		return false
	}
	e.byZone[zone] -= m.weight
	e.total -= m.weight
	return true
}

// inRemovalOrder returns the old members in the order in which they are replaced: those of an interrupted wave, those
// that are not Ready, those that the surge itself added, newest first, and then the oldest.
func (s surge) inRemovalOrder(g groupState) members {
	old := g.oldMembers()
	added := old.filter(func(m member) bool { return !s.predates(m) })
	return append(added.reversed(), old.filter(s.predates)...).
		firstThose(func(m member) bool { return !m.Ready }).
		firstThose(func(m member) bool { return m.cordon == cordonedByRoll })
}

// replaceable returns the old members whose replacements are Ready.
func (s surge) replaceable(g groupState) members {
	return s.inRemovalOrder(g).filter(s.excess(g, s.counts).take)
}

// expected returns how many old members have a replacement that is Ready, starting, or asked for.
func (s surge) expected(g groupState) int {
	excess := s.excess(g, s.countsOrStarts)
	covered := len(s.inRemovalOrder(g).filter(excess.take))
	return min(covered+g.instancesFor(min(g.unfilled(), excess.total)), len(g.oldMembers()))
}

// launches returns the capacity to add in each zone, so that want old members besides the leaving ones have a
// replacement. It spreads them over the zones that have old members, but for the full ones.
func (s surge) launches(g groupState, want int, leaving members, full []string) zoneSizes {
	open := slices.DeleteFunc(slices.Clone(g.zones), func(zone string) bool { return slices.Contains(full, zone) })
	excess := s.excess(g, s.countsOrStarts)
	spares, launches := zoneSizes{}, zoneSizes{}
	var waiting members
	for _, m := range s.inRemovalOrder(g) {
		if excess.take(m) {
			spares[m.zone] += m.weight
		} else {
			waiting = append(waiting, m)
		}
	}
	for _, m := range leaving {
		spares[m.zone] -= m.weight
	}
	for range min(want+len(leaving), len(g.oldMembers())) - s.expected(g) {
		candidates := slices.DeleteFunc(slices.Clone(open), func(zone string) bool {
			return g.nextToReplace(waiting, zone) < 0
		})
		if len(candidates) == 0 {
			break
		}
		zone := g.zoneToLaunchIn(candidates, waiting, spares)
		i := g.nextToReplace(waiting, zone)
		// A zone that has lost a node gets that back first.
		launches[zone] = max(launches[zone], -excess.byZone[zone]) + waiting[i].weight
		spares[zone] += waiting[i].weight
		waiting = slices.Delete(waiting, i, i+1)
	}
	return launches
}

// nextToReplace returns the index of the first member that a new node in a zone can replace, or -1. That may be one in
// a zone that the group no longer has.
func (g groupState) nextToReplace(old members, zone string) int {
	return slices.IndexFunc(old, func(m member) bool { return m.zone == zone || !slices.Contains(g.zones, m.zone) })
}

// zoneToLaunchIn picks the zone with the fewest spares. Among equals it prefers one whose old node is not Ready, and
// then the one with the most left to replace.
func (g groupState) zoneToLaunchIn(zones []string, waiting members, spares zoneSizes) string {
	notReady := waiting.filter(func(m member) bool { return !m.Ready }).capacityByZone()
	left := waiting.capacityByZone()
	sizes := g.members.capacityByZone()
	return slices.MinFunc(zones, func(a, b string) int {
		return cmp.Or(cmp.Compare(spares[a], spares[b]), cmp.Compare(notReady[b], notReady[a]),
			cmp.Compare(left[b], left[a]), cmp.Compare(sizes[a], sizes[b]), cmp.Compare(a, b))
	})
}

// surplus returns the members that the surge added, and that none of the given old ones needs as its replacement.
// Those that are not Ready come first, and then the newest.
func (s surge) surplus(g groupState, old members) members {
	excess := s.excess(g, s.countsOrStarts)
	for _, m := range old {
		excess.take(m)
	}
	added := g.members.filter(func(m member) bool { return !m.old && !s.predates(m) && s.countsOrStarts(m) })
	return added.reversed().firstThose(func(m member) bool { return !m.Ready }).filter(excess.take)
}

// abandoned returns the instances that the surge added, and that had not joined when the group was given another launch
// template version.
func (s surge) abandoned(g groupState) members {
	unaccounted := s.extra(g) - s.aboveSize(g, s.countsOrStarts).total() - g.unfilled()
	return g.members.filter(func(m member) bool {
		if m.hasJoined() || m.current || m.weight > unaccounted {
			return false
		}
		unaccounted -= m.weight
		return true
	})
}
