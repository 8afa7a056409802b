package nodes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// surge is the capacity that was added to an Auto Scaling group to replace one node. It is saved in a tag on the group
// before the change that it describes, so that any later attempt or run can finish it.
type surge struct {
	// size is the group's size without the surge, and added counts the extra instances. Zero added means no surge.
	size, added int32
	// originalMax is the group's maximum size before the surge, and raisedMax the highest that the surge has set.
	originalMax, raisedMax int32
	// since is when the newest node had joined as the surge began, in Unix seconds by the API server's clock.
	since int64
	// instance is the instance to remove, once it is chosen.
	instance string
}

const (
	surgeFormat = "size=%d added=%d max=%d raised=%d since=%d instance=%s"
	noInstance  = "none"
	// legacySurgeFormat is what version 0.1 wrote. Its ready field counts the other Ready nodes at the start.
	legacySurgeFormat = "instance=%s size=%d max=%d ready=%d"
)

// tag returns the value of the tag, which is empty if there is no surge.
func (s surge) tag() string {
	if s.added == 0 {
		return ""
	}
	return fmt.Sprintf(surgeFormat, s.size, s.added, s.originalMax, s.raisedMax, s.since,
		cmp.Or(s.instance, noInstance))
}

// parseSurge parses the tag. It is strict, because the group is resized to the values in it.
func parseSurge(tag string, group groupState) (s surge, ok bool) {
	if strings.HasPrefix(tag, "instance=") {
		return parseLegacySurge(tag, group)
	}
	if tag == "" {
		return s, true
	}
	_, err := fmt.Sscanf(tag, surgeFormat, &s.size, &s.added, &s.originalMax, &s.raisedMax, &s.since, &s.instance)
	if s.instance == noInstance {
		s.instance = ""
	}
	return s, err == nil && s.tag() == tag && s.size >= 0 && s.added > 0 && s.originalMax >= 0 &&
		s.raisedMax >= s.originalMax
}

func parseLegacySurge(tag string, group groupState) (s surge, ok bool) {
	var ready int
	_, err := fmt.Sscanf(tag, legacySurgeFormat, &s.instance, &s.size, &s.originalMax, &ready)
	s.added = 1
	s.raisedMax = max(s.originalMax, s.size+1)
	s.since = group.lastJoinTime()
	others := group.members.filter(func(m member) bool { return m.hasJoined() && m.Instance != s.instance })
	if len(others) > ready && group.desired > s.size {
		s.since-- // The surge added the newest node.
	}
	roundTrips := err == nil && tag == fmt.Sprintf(legacySurgeFormat, s.instance, s.size, s.originalMax, ready)
	return s, roundTrips && 0 <= s.size && s.size <= s.originalMax && ready >= 0
}

// surgeStep is a surge's next step: the state to save, and then at most one of a launch and a removal.
type surgeStep struct {
	surge
	launch bool
	// remove is the member to drain and terminate. If it is an old node, spare names the node that replaces it.
	remove *member
	spare  string
}

// afterTermination returns the surge updated for its chosen instance being gone. If the group did not shrink at the
// same time, the extra instance still counts as added.
func (s surge) afterTermination(g groupState) surge {
	if s.instance == "" || g.has(s.instance) {
		return s
	}
	s.instance = ""
	if g.desired < s.size+s.added {
		s.added--
	}
	return s
}

// next returns the next step, or a problem.NotYet. Call afterTermination first. A step with nothing added ends the
// surge.
func (s surge) next(g groupState) (surgeStep, error) {
	if s.added == 0 {
		return s.begin(g), nil
	}
	if surplus := s.surplus(g); len(surplus) > 0 {
		return s.removalStep(surplus[len(surplus)-1]), nil
	}
	if spare, found := s.spare(g); found {
		return s.replacementStep(g, spare), nil
	}
	if len(g.oldMembers()) == 0 && (!s.hasExpectedSize(g) || len(s.joining(g)) == 0) {
		s.added = 0
		return surgeStep{surge: s}, nil
	}
	return s.grow(g)
}

// begin starts a surge on top of the group's current size.
func (s surge) begin(g groupState) surgeStep {
	if s.added == 0 {
		s.originalMax = g.maxSize
		s.raisedMax = g.maxSize
	}
	s.size = g.desired
	s.added = 1
	s.since = g.lastJoinTime()
	s.instance = ""
	return surgeStep{surge: s, launch: true}
}

// newMembers returns the members that joined after the surge began.
func (s surge) newMembers(g groupState) members {
	return g.members.filter(func(m member) bool { return m.hasJoined() && m.CreatedAt.Unix() > s.since })
}

// joining returns the instances from the current launch template version that are not Ready yet.
func (s surge) joining(g groupState) members {
	return g.members.filter(func(m member) bool {
		return m.current && !m.Ready && (!m.hasJoined() || m.CreatedAt.Unix() > s.since)
	})
}

// hasExpectedSize reports whether the group's size is still what the surge set. Only then may a member be removed
// without a replacement.
func (s surge) hasExpectedSize(g groupState) bool {
	return g.desired == s.size+s.added && g.desired > g.minSize
}

func (s surge) removalStep(m member) surgeStep {
	s.instance = m.Instance
	return surgeStep{surge: s, remove: &m}
}

// spare returns a new node that is Ready in the zone of an old one.
func (s surge) spare(g groupState) (member, bool) {
	spares := s.newMembers(g).filter(func(m member) bool {
		return m.Ready && !m.old && len(g.replaceableFromZone(m.zone)) > 0
	})
	if len(spares) == 0 || g.desired <= s.size {
		return member{}, false
	}
	return spares[0], true
}

// surplus returns the members that the surge added and cannot use. They are removed first, while they have few pods.
func (s surge) surplus(g groupState) members {
	added := s.newMembers(g)
	spare, found := s.spare(g)
	switch {
	case !s.hasExpectedSize(g):
		return nil
	case found && s.added > 1:
		return added.filter(func(m member) bool { return m.Instance != spare.Instance })
	case found, len(s.joining(g)) > 0, len(g.members) < int(g.desired):
		return nil
	case len(g.oldMembers()) == 0:
		return added
	case len(added) < int(s.added):
		// It never joined, and the group has since been given another launch template version.
		return g.members.filter(func(m member) bool { return !m.hasJoined() })
	}
	// It has the wrong version, or a rollback has made it the old one.
	return added.filter(func(m member) bool { return m.old })
}

// replacementStep picks the old node for a spare: the one already chosen, or else one that is not
// Ready, or else the oldest.
func (s surge) replacementStep(g groupState, spare member) surgeStep {
	candidates := g.replaceableFromZone(spare.zone)
	chosen := candidates.filter(func(m member) bool { return m.Instance == s.instance })
	notReady := candidates.filter(func(m member) bool { return !m.Ready })
	s.size = g.desired - 1
	s.added = 1
	next := s.removalStep(slices.Concat(chosen, notReady, candidates)[0])
	next.spare = spare.Name
	return next
}

// grow requests another instance, unless a usable one is already starting.
func (s surge) grow(g groupState) (surgeStep, error) {
	ready := len(s.newMembers(g).filter(func(m member) bool { return m.Ready }))
	joining := s.joining(g)
	useful := joining.filter(func(m member) bool { return len(g.replaceableFromZone(m.zone)) > 0 })
	switch {
	case g.desired < s.size+s.added:
		s.added = min(s.added, g.desired+1)
		s.size = g.desired + 1 - s.added
		return surgeStep{surge: s, launch: true}, nil
	case len(g.members) < int(g.desired):
		return surgeStep{},
			problem.Await("Auto Scaling group %s to launch an instance; its activity history says what is blocking it",
				g.name)
	case len(useful) > 0, len(joining) > 0 && ready < int(s.added):
		var instances []string
		for _, m := range joining {
			instances = append(instances, m.Instance)
		}
		return surgeStep{}, problem.Await("a new node of Auto Scaling group %s to join and be Ready (%s)", g.name,
			text.JoinFirst(instances, 3))
	case g.desired > s.size+s.added, ready < int(s.added):
		return s.begin(g), nil // Something else has grown the group, so keep its new size.
	}
	// The new nodes are in zones that have no old one. Auto Scaling fills the emptiest zone, so a later one will be.
	s.added++
	return surgeStep{surge: s, launch: true}, nil
}

// skippedZone returns a needed zone that Auto Scaling skipped for a fuller one, as it does when a zone has no capacity.
func (s surge) skippedZone(g groupState) (zone string, found bool) {
	for _, zone := range g.zonesToLaunchIn() {
		fuller := func(m member) bool { return len(g.members.inZone(m.zone)) > len(g.members.inZone(zone))+1 }
		if slices.ContainsFunc(s.newMembers(g), fuller) {
			return zone, true
		}
	}
	return "", false
}
