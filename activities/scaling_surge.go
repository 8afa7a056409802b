package activities

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// surge is the capacity that was added for one node's replacement.
// It is kept in a tag on the group, and written before what it describes, so that any attempt or run can finish it.
type surge struct {
	// size is the group's own, and added counts the instances on top of it. With none, there is no surge.
	size, added int32
	// ownMax is the group's own maximum, and raisedMax the highest that the surge has set.
	ownMax, raisedMax int32
	// since is when the group's newest node had joined at the start, in Unix seconds by the API server's clock.
	since int64
	// instance is the one to be removed, once it is chosen.
	instance string
}

const (
	surgeFormat = "size=%d added=%d max=%d raised=%d since=%d instance=%s"
	noInstance  = "none"
	// firstSurgeFormat is that of version 0.1. Its ready counts the group's other Ready nodes at the start.
	firstSurgeFormat = "instance=%s size=%d max=%d ready=%d"
)

// tag is empty if there is no surge.
func (s surge) tag() string {
	if s.added == 0 {
		return ""
	}
	return fmt.Sprintf(surgeFormat, s.size, s.added, s.ownMax, s.raisedMax, s.since, cmp.Or(s.instance, noInstance))
}

// parseSurge is strict, since the group is set back to the sizes that it reads.
func parseSurge(tag string, group roster) (s surge, ok bool) {
	if strings.HasPrefix(tag, "instance=") {
		return parseFirstSurge(tag, group)
	}
	if tag == "" {
		return s, true
	}
	_, err := fmt.Sscanf(tag, surgeFormat, &s.size, &s.added, &s.ownMax, &s.raisedMax, &s.since, &s.instance)
	if s.instance == noInstance {
		s.instance = ""
	}
	return s, err == nil && s.tag() == tag && s.size >= 0 && s.added > 0 && s.ownMax >= 0 && s.raisedMax >= s.ownMax
}

func parseFirstSurge(tag string, group roster) (s surge, ok bool) {
	var ready int
	_, err := fmt.Sscanf(tag, firstSurgeFormat, &s.instance, &s.size, &s.ownMax, &ready)
	s.added, s.raisedMax, s.since = 1, max(s.ownMax, s.size+1), group.newest()
	others := group.members.where(func(m member) bool { return m.joined() && m.Instance != s.instance })
	if len(others) > ready && group.desired > s.size {
		s.since-- // The newest node is the surge's.
	}
	whole := err == nil && tag == fmt.Sprintf(firstSurgeFormat, s.instance, s.size, s.ownMax, ready)
	return s, whole && 0 <= s.size && s.size <= s.ownMax && ready >= 0
}

// member is an instance that is in service or on its way there. Its node has no name until it has joined.
type member struct {
	plan.Node
	zone string
	// old is set if its node is to be replaced, and current if it came from the group's present launch template version.
	old, current bool
}

func (m member) joined() bool { return m.Name != "" }

type members []member

func (ms members) where(keep func(member) bool) members {
	return slices.DeleteFunc(slices.Clone(ms), func(m member) bool { return !keep(m) })
}

func (ms members) in(zone string) members {
	return ms.where(func(m member) bool { return m.zone == zone })
}

// roster is what one look at an Auto Scaling group and its nodes shows. Sizes count instances.
type roster struct {
	name             string
	desired, minSize int32
	maxSize          int32
	zones            []string
	// members are in the order in which they joined.
	members members
}

func (g roster) old() members { return g.members.where(func(m member) bool { return m.old }) }

func (g roster) has(instance string) bool {
	return slices.ContainsFunc(g.members, func(m member) bool { return m.Instance == instance })
}

func (g roster) newest() (unix int64) {
	for _, m := range g.members.where(member.joined) {
		unix = max(unix, m.CreatedAt.Unix())
	}
	return unix
}

// replaceableFrom lists the old nodes that a new one in a zone may stand in for.
// Any zone will do for a node whose own the group has given up.
func (g roster) replaceableFrom(zone string) members {
	return g.old().where(func(m member) bool { return m.zone == zone || !slices.Contains(g.zones, m.zone) })
}

// wantedZones lists the zones in which a new node is of use. Those with a broken old node come first, and then the emptiest.
func (g roster) wantedZones() []string {
	zones := slices.DeleteFunc(slices.Clone(g.zones), func(zone string) bool { return len(g.replaceableFrom(zone)) == 0 })
	broken := g.old().where(func(m member) bool { return !m.Ready })
	slices.SortFunc(zones, func(a, b string) int {
		return cmp.Or(len(broken.in(b))-len(broken.in(a)), len(g.members.in(a))-len(g.members.in(b)), cmp.Compare(a, b))
	})
	return zones
}

// unbalanced is true if rebalancing would move an instance to another zone.
func (g roster) unbalanced() bool {
	var sizes []int
	for _, zone := range g.zones {
		sizes = append(sizes, len(g.members.in(zone)))
	}
	return len(sizes) > 1 && slices.Max(sizes)-slices.Min(sizes) > 1
}

// surgeStep is what a surge needs next: its record, and then at most one of a launch and a removal.
type surgeStep struct {
	surge
	launch bool
	// remove is the member to drain and terminate. If it is an old one, spare takes its place.
	remove *member
	spare  string
}

// settled accounts for the chosen instance having gone. If the group did not shrink with it, its spare is still one.
func (s surge) settled(g roster) surge {
	if s.instance == "" || g.has(s.instance) {
		return s
	}
	s.instance = ""
	if g.desired < s.size+s.added {
		s.added--
	}
	return s
}

// begin starts a surge on top of the group's present size.
func (s surge) begin(g roster) surgeStep {
	if s.added == 0 {
		s.ownMax, s.raisedMax = g.maxSize, g.maxSize
	}
	s.size, s.added, s.since, s.instance = g.desired, 1, g.newest(), ""
	return surgeStep{surge: s, launch: true}
}

func (s surge) arrivals(g roster) members {
	return g.members.where(func(m member) bool { return m.joined() && m.CreatedAt.Unix() > s.since })
}

// joining lists the instances of the present launch template that are not Ready yet.
func (s surge) joining(g roster) members {
	return g.members.where(func(m member) bool { return m.current && !m.Ready && (!m.joined() || m.CreatedAt.Unix() > s.since) })
}

// ownsSize is true while the group's size is as the surge left it. Only then is a member removed with none in its place.
func (s surge) ownsSize(g roster) bool { return g.desired == s.size+s.added && g.desired > g.minSize }

func (s surge) removing(m member) surgeStep {
	s.instance = m.Instance
	return surgeStep{surge: s, remove: &m}
}

// next decides on a settled surge's next step, or returns a problem.NotYet. A step with nothing added ends the surge.
func (s surge) next(g roster) (surgeStep, error) {
	if s.added == 0 {
		return s.begin(g), nil
	}
	if surplus := s.surplus(g); len(surplus) > 0 {
		return s.removing(surplus[len(surplus)-1]), nil
	}
	if spare, found := s.spare(g); found {
		return s.replacing(g, spare), nil
	}
	if len(g.old()) == 0 && (!s.ownsSize(g) || len(s.joining(g)) == 0) {
		s.added = 0
		return surgeStep{surge: s}, nil
	}
	return s.grow(g)
}

// spare finds a new node that is Ready in the zone of an old one.
func (s surge) spare(g roster) (member, bool) {
	spares := s.arrivals(g).where(func(m member) bool { return m.Ready && !m.old && len(g.replaceableFrom(m.zone)) > 0 })
	if len(spares) == 0 || g.desired <= s.size {
		return member{}, false
	}
	return spares[0], true
}

// surplus lists what the surge added and has no use for. It goes first, while it has few pods or none.
func (s surge) surplus(g roster) members {
	arrivals := s.arrivals(g)
	spare, found := s.spare(g)
	switch {
	case !s.ownsSize(g):
		return nil
	case found && s.added > 1:
		return arrivals.where(func(m member) bool { return m.Instance != spare.Instance })
	case found, len(s.joining(g)) > 0, len(g.members) < int(g.desired):
		return nil
	case len(g.old()) == 0:
		return arrivals
	case len(arrivals) < int(s.added):
		// It never joined, and the group has since been given another launch template version.
		return g.members.where(func(m member) bool { return !m.joined() })
	}
	// It has the wrong version, or it is the one that a rollback leaves.
	return arrivals.where(func(m member) bool { return m.old })
}

// replacing picks the old node for a spare: the one that was begun, or else one that is broken, or else the oldest.
func (s surge) replacing(g roster, spare member) surgeStep {
	candidates := g.replaceableFrom(spare.zone)
	begun := candidates.where(func(m member) bool { return m.Instance == s.instance })
	broken := candidates.where(func(m member) bool { return !m.Ready })
	s.size, s.added = g.desired-1, 1
	step := s.removing(slices.Concat(begun, broken, candidates)[0])
	step.spare = spare.Name
	return step
}

// grow asks for another instance, unless one that may do is on its way.
func (s surge) grow(g roster) (surgeStep, error) {
	arrived, joining := len(s.arrivals(g).where(func(m member) bool { return m.Ready })), s.joining(g)
	useful := joining.where(func(m member) bool { return len(g.replaceableFrom(m.zone)) > 0 })
	switch {
	case g.desired < s.size+s.added:
		s.added = min(s.added, g.desired+1)
		s.size = g.desired + 1 - s.added
		return surgeStep{surge: s, launch: true}, nil
	case len(g.members) < int(g.desired):
		return surgeStep{}, problem.Await("Auto Scaling group %s to launch an instance; its activity history says what holds it", g.name)
	case len(useful) > 0, len(joining) > 0 && arrived < int(s.added):
		var instances []string
		for _, m := range joining {
			instances = append(instances, m.Instance)
		}
		return surgeStep{}, problem.Await("a new node of Auto Scaling group %s to join and be Ready (%s)", g.name, text.Some(instances, 3))
	case g.desired > s.size+s.added, arrived < int(s.added):
		return s.begin(g), nil // Somebody else has grown the group, and what is there now stays.
	}
	// The new nodes are in zones that have no old one. Auto Scaling fills the emptiest zone, so a later one will be.
	s.added++
	return surgeStep{surge: s, launch: true}, nil
}

// passedOver names a wanted zone that Auto Scaling has left out for a fuller one, as it does when a zone has no capacity.
func (s surge) passedOver(g roster) (zone string, found bool) {
	for _, zone := range g.wantedZones() {
		fuller := func(m member) bool { return len(g.members.in(m.zone)) > len(g.members.in(zone))+1 }
		if slices.ContainsFunc(s.arrivals(g), fuller) {
			return zone, true
		}
	}
	return "", false
}
