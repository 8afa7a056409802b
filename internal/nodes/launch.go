package nodes

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/problem"
)

const (
	// launchRetryInterval is the time between launch requests in a zone that has no capacity.
	launchRetryInterval = 15 * time.Second
	// maxLaunchCapacity is the most that one LaunchInstances call may ask for.
	maxLaunchCapacity = 100
)

// launcher adds instances to a group, and remembers for one attempt where that did not work.
type launcher struct {
	*roll
	// resized is set once the attempt has let Auto Scaling choose the zones.
	resized bool
	// shortages has the last refusal in each zone.
	shortages map[string]shortage
	answered  map[launchRequest]answer
}

func newLauncher(r *roll) launcher {
	return launcher{roll: r, shortages: map[string]shortage{}, answered: map[launchRequest]answer{}}
}

// answer is when a request's present token was first answered. repeats counts its earlier tokens.
type answer struct {
	repeats int
	at      time.Time
}

// launchRequest asks for capacity in a zone that was seen to have a size.
type launchRequest struct {
	zone           string
	size, capacity int32
}

type shortage struct {
	reason string
	at     time.Time
}

// launch asks for instances until want old nodes besides the leaving ones have a replacement coming. It returns a
// problem.NotYet after a request, so that the group is read again, and nil if there is nothing more to ask for now.
func (l *launcher) launch(ctx context.Context, want int, leaving members) error {
	launches := l.surge.launches(l.state, want, leaving, l.fullZones())
	byZone := len(l.state.zones) > 1 && l.group.WarmPoolConfiguration == nil && !l.resized
	if len(launches) == 0 || !byZone && !l.shouldResize() {
		return nil
	}
	requested := problem.Await("%s to launch an instance", l.update.Resource)
	if time.Since(time.Unix(l.surge.since, 0)).Abs() < time.Second {
		return requested // New nodes are recognized by their creation time, which is in whole seconds.
	}
	if zone, skipped := l.skippedZone(launches); skipped && l.resized {
		return problem.New(problem.Failed,
			"%s launches no instance in %s, where it has an old node; its activity history says why. "+
				"When the zone has capacity, %s", l.update.Resource, zone, l.RetryHint())
	}
	for zone, capacity := range launches {
		// Auto Scaling chooses the instance type, and would round up to its weight too.
		launches[zone] = int32(l.state.instancesFor(capacity)) * l.state.weight
	}
	desired := l.state.desired + launches.total()
	maxSize := max(l.state.maxSize, desired)
	if err := l.saveSurge(ctx, l.surge.grownTo(l.state, desired)); err != nil {
		return err
	}
	var err error
	if byZone {
		err = l.launchInZones(ctx, launches, maxSize)
		if aws.IsLaunchUnsupported(err) {
			l.resized = true
			err = nil // A zone before this one may have had its instances, so read the group before resizing it.
		}
	} else {
		l.resized = true
		err = l.group.Resize(ctx, &desired, maxSize)
	}
	if err != nil {
		return err
	}
	return requested
}

// grownTo returns the surge that covers a desired capacity.
func (s surge) grownTo(g groupState, desired int32) surge {
	s.added = max(s.added, desired-s.size)
	if desired > g.maxSize {
		if g.maxSize > s.raisedMax || g.maxSize < s.originalMax {
			s.originalMax = g.maxSize // Someone has changed the maximum since the surge began.
		}
		s.raisedMax = desired
	}
	return s
}

// shouldResize reports whether to raise the desired capacity, where Auto Scaling chooses the zones. It fills the
// emptiest, so after nodes in zones with no old one, a later node will be of use. That is worth it only for a wave that
// has no node at all.
func (l *launcher) shouldResize() bool {
	if len(l.surge.surplus(l.state, l.state.oldMembers())) == 0 {
		return true
	}
	return l.surge.expected(l.state) == 0 && !slices.ContainsFunc(l.state.members, l.surge.isStarting)
}

// skippedZone returns a needed zone that Auto Scaling has just skipped for a fuller one, as it does when a zone has no
// capacity.
func (l *launcher) skippedZone(needed zoneSizes) (zone string, found bool) {
	sizes := l.state.members.capacityByZone()
	unused := l.surge.surplus(l.state, l.state.oldMembers()).filter(l.joinedMeanwhile)
	for _, zone := range spec.SortedKeys(needed) {
		if slices.ContainsFunc(unused, func(m member) bool { return sizes[m.zone] > sizes[zone]+l.state.weight }) {
			return zone, true
		}
	}
	return "", false
}

// joinedMeanwhile reports whether a member joined the cluster during this activity.
func (r *roll) joinedMeanwhile(m member) bool {
	return m.hasJoined() && !r.surge.predates(m) && !m.CreatedAt.Before(r.ScheduledAt.Truncate(time.Second))
}

func (l *launcher) launchInZones(ctx context.Context, launches zoneSizes, maxSize int32) error {
	if maxSize > l.state.maxSize {
		if err := l.group.Resize(ctx, nil, maxSize); err != nil {
			return err
		}
	}
	sizes := l.state.members.capacityByZone()
	for _, zone := range spec.SortedKeys(launches) {
		capacity := min(launches[zone], max(maxLaunchCapacity/l.state.weight, 1)*l.state.weight)
		request := launchRequest{zone: zone, size: sizes[zone], capacity: capacity}
		sent := l.answered[request]
		// A repeated token gets its first response again, which is right only while that may not be visible yet.
		if !sent.at.IsZero() && time.Since(sent.at) >= launchRetryInterval {
			sent = answer{repeats: sent.repeats + 1}
			l.answered[request] = sent
		}
		reason, err := l.group.Launch(ctx, zone, capacity, l.RequestToken(fmt.Sprint(request, sent.repeats)))
		switch {
		case aws.IsLaunchInProgress(err):
			continue
		case err != nil:
			return err
		case sent.at.IsZero():
			l.answered[request] = answer{repeats: sent.repeats, at: time.Now()}
		}
		if reason != "" {
			l.shortages[zone] = shortage{reason: reason, at: time.Now()}
		}
	}
	return nil
}

// fullZones lists the zones that have refused a launch a moment ago.
func (l *launcher) fullZones() []string {
	return slices.DeleteFunc(spec.SortedKeys(l.shortages), func(zone string) bool {
		return time.Since(l.shortages[zone].at) >= launchRetryInterval
	})
}

// awaitCapacity says where no instance could be launched.
func (l *launcher) awaitCapacity() error {
	var zones []string
	for _, zone := range spec.SortedKeys(l.shortages) {
		zones = append(zones, fmt.Sprintf("%s (%s)", zone, l.shortages[zone].reason))
	}
	return problem.Await("capacity for a new node of %s in %s", l.update.Resource, strings.Join(zones, " or "))
}
