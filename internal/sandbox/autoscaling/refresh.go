package autoscaling

import (
	"cmp"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
)

type refreshStatus string

const (
	refreshPending    refreshStatus = "Pending"
	refreshInProgress refreshStatus = "InProgress"
	refreshSuccessful refreshStatus = "Successful"
	refreshCancelling refreshStatus = "Cancelling"
	refreshCancelled  refreshStatus = "Cancelled"
)

// refresh is an instance refresh. Its exported fields are what the API shows. The service's lock guards it.
type refresh struct {
	ID                 string `xml:"InstanceRefreshId"`
	Group              string `xml:"AutoScalingGroupName"`
	Status             refreshStatus
	Strategy           string
	StartTime          time.Time
	EndTime            *time.Time
	PercentageComplete int
	InstancesToUpdate  int
	Preferences        refreshPreferences
	// Template is the desired configuration, or nil if that is the group's own.
	Template *ec2api.TemplateRef `xml:"DesiredConfiguration>LaunchTemplate"`

	// number counts the group's earlier refreshes.
	number int
	// outdated are the instances to replace.
	outdated map[*instance]bool
	// surge is how many instances the group keeps above its desired capacity.
	surge int
}

type refreshPreferences struct {
	MinHealthyPercentage int
	MaxHealthyPercentage *int
	// InstanceWarmup is in seconds.
	InstanceWarmup int
	SkipMatching   bool
}

// limits returns how many instances must stay healthy, and how many the group may have.
func (p refreshPreferences) limits(desired int) (least, most int) {
	least = (desired*p.MinHealthyPercentage + 99) / 100
	most = desired * *cmp.Or(p.MaxHealthyPercentage, new(100)) / 100
	// If the limits leave no room, Auto Scaling breaks one of them by an instance.
	switch {
	case least < most:
		return least, most
	case p.MaxHealthyPercentage != nil || p.MinHealthyPercentage == 100:
		return least, most + 1
	}
	return least - 1, most
}

// activeRefresh returns the refresh that has not ended, or nil. The caller holds the lock.
func (g *Group) activeRefresh() *refresh {
	if n := len(g.refreshes); n > 0 && g.refreshes[n-1].EndTime == nil {
		return g.refreshes[n-1]
	}
	return nil
}

// targetSize returns the desired capacity, plus what a refresh adds. The caller holds the lock.
func (g *Group) targetSize() int {
	if r := g.activeRefresh(); r != nil {
		return g.size.desired + r.surge
	}
	return g.size.desired
}

// launchTemplate returns the template of new instances, which a refresh may override. The caller holds the lock.
func (g *Group) launchTemplate() ec2api.TemplateRef {
	if r := g.activeRefresh(); r != nil && r.Template != nil {
		return *r.Template
	}
	return g.template
}

// advanceRefresh marks as many outdated instances as terminating as the minimum healthy percentage allows. The group
// then replaces them as it would any others. As in AWS, nothing drains them, and an instance counts as healthy after
// its warm-up, whether or not it has become a node. The caller holds the lock.
func (g *Group) advanceRefresh() {
	r := g.activeRefresh()
	switch {
	case r == nil:
		return
	case r.Status == refreshCancelling:
		g.endRefresh(r, refreshCancelled, journal.Failed)
		return
	case g.suspended[refreshProcess] || g.suspended[launchProcess] || g.suspended[terminateProcess]:
		return
	}
	r.Status = refreshInProgress
	healthy, outdated := g.surveyRefresh(r)
	if len(outdated) == 0 && healthy >= g.size.desired {
		r.InstancesToUpdate, r.PercentageComplete = 0, 100
		g.template = g.launchTemplate()
		g.endRefresh(r, refreshSuccessful, journal.Successful)
		return
	}
	replaced := min(len(r.outdated)-len(outdated), max(0, healthy-len(outdated)-(g.size.desired-len(r.outdated))))
	r.InstancesToUpdate = len(r.outdated) - replaced
	r.PercentageComplete = 100 * replaced / max(1, len(r.outdated))

	least, most := r.Preferences.limits(g.size.desired)
	for ; healthy > least && len(outdated) > 0; healthy-- {
		counts := countByZone(g.liveInstances())
		victim := slices.MaxFunc(outdated, func(a, b *instance) int {
			return cmp.Compare(counts[a.zone], counts[b.zone])
		})
		victim.state, victim.cause = terminating, refreshProcess
		outdated = slices.DeleteFunc(outdated, func(i *instance) bool { return i == victim })
	}
	r.surge = min(most-g.size.desired, len(outdated))
}

// surveyRefresh counts the instances that are in service and have warmed up, and returns the outdated ones that are
// left. The caller holds the lock.
func (g *Group) surveyRefresh(r *refresh) (healthy int, outdated []*instance) {
	warmup := time.Duration(r.Preferences.InstanceWarmup) * time.Second
	for _, i := range g.liveInstances() {
		if r.outdated[i] {
			outdated = append(outdated, i)
		}
		if i.state == inService && (i.inServiceAt.Before(r.StartTime) || time.Since(i.inServiceAt) >= warmup) {
			healthy++
		}
	}
	return healthy, outdated
}

func (g *Group) endRefresh(r *refresh, status refreshStatus, phase journal.Phase) {
	r.Status, r.EndTime, r.outdated = status, new(time.Now().UTC().Truncate(time.Millisecond)), nil
	g.recordRefresh(r, phase)
}

func (g *Group) recordRefresh(r *refresh, phase journal.Phase) {
	g.service.Events.Append(journal.Event{
		Time: time.Now(), Cluster: g.cluster.Name, Operation: "StartInstanceRefresh", Resource: g.name,
		UpdateID: r.ID, Phase: phase,
	})
}
