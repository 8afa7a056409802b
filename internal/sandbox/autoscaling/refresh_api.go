package autoscaling

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
)

type refreshID struct {
	ID string `xml:"InstanceRefreshId"`
}

func (s *Service) startRefresh(r request) (any, error) {
	template, err := s.requestedTemplate(r, "DesiredConfiguration.LaunchTemplate.")
	if err = cmp.Or(err, r.checkRefreshIsSimulated()); err != nil {
		return nil, err
	}
	var g *Group
	next := &refresh{ID: uuid.NewString(), Status: refreshPending, Strategy: "Rolling", Template: template}
	if err := s.editSelfManaged(r, func(found *Group) (err error) {
		g, template = found, cmp.Or(template, new(found.template))
		next.Preferences, err = r.refreshPreferences(*cmp.Or(g.defaultWarmup, &g.gracePeriod))
		return err
	}); err != nil {
		return nil, err
	}
	target, err := s.Templates.Describe(r.HTTP.Context(), r.Scope(), *template)
	if err != nil {
		return nil, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case g.activeRefresh() != nil:
		return nil, awsapi.Errorf(http.StatusBadRequest, "InstanceRefreshInProgress",
			"An Instance Refresh is already in progress and blocks the execution of this Instance Refresh.")
	case g.pool != nil:
		return nil, validationError("The sandbox does not refresh a group with a warm pool")
	}
	next.Group, next.number, next.outdated = g.name, len(g.refreshes), map[*instance]bool{}
	next.StartTime = time.Now().UTC().Truncate(time.Millisecond)
	for _, i := range g.liveInstances() {
		if !next.Preferences.SkipMatching || *i.templateVersion.Ref() != *target.Ref() {
			next.outdated[i] = true
		}
	}
	next.InstancesToUpdate = len(next.outdated)
	g.refreshes = append(g.refreshes, next)
	g.recordRefresh(next, journal.Started)
	g.wake()
	return refreshID{next.ID}, nil
}

// checkRefreshIsSimulated rejects the options that the sandbox would otherwise ignore.
func (r request) checkRefreshIsSimulated() error {
	for _, option := range []string{
		"Preferences.CheckpointPercentages.member.1", "Preferences.AlarmSpecification.Alarms.member.1",
		"Preferences.AutoRollback", "Preferences.BakeTime", "Strategy",
	} {
		if value := r.form.Get(option); !slices.Contains([]string{"", "0", "false", "Rolling"}, value) {
			return validationError("The sandbox does not implement %s=%s", option, value)
		}
	}
	return nil
}

// refreshPreferences returns the request's preferences, with AWS's defaults.
func (r request) refreshPreferences(defaultWarmup int) (p refreshPreferences, err error) {
	least, leastErr := r.integer("Preferences.MinHealthyPercentage", 0, 100)
	most, mostErr := r.integer("Preferences.MaxHealthyPercentage", 100, 200)
	warmup, warmupErr := r.integer("Preferences.InstanceWarmup", 0, math.MaxInt32)
	if err := cmp.Or(leastErr, mostErr, warmupErr); err != nil {
		return p, err
	}
	if most != nil && (least == nil || *most-*least > 100) {
		return p, validationError("MaxHealthyPercentage needs a MinHealthyPercentage that is at most 100 lower")
	}
	return refreshPreferences{
		MinHealthyPercentage: *cmp.Or(least, new(90)), MaxHealthyPercentage: most,
		InstanceWarmup: *cmp.Or(warmup, &defaultWarmup), SkipMatching: r.form.Get("Preferences.SkipMatching") == "true",
	}, nil
}

// integer returns a parameter, or nil if the request does not have it.
func (r request) integer(name string, least, most int) (*int, error) {
	if !r.form.Has(name) {
		return nil, nil
	}
	n, err := strconv.Atoi(r.form.Get(name))
	if err != nil || n < least || n > most {
		return nil, validationError("%s must be a whole number from %d to %d", name, least, most)
	}
	return &n, nil
}

func (s *Service) cancelRefresh(r request) (any, error) {
	var cancelled refreshID
	err := s.edit(r, func(g *Group) error {
		active := g.activeRefresh()
		if active == nil {
			return awsapi.Errorf(http.StatusBadRequest, "ActiveInstanceRefreshNotFound",
				"No in progress or pending Instance Refresh found for Auto Scaling group %s", g.name)
		}
		active.Status, cancelled.ID = refreshCancelling, active.ID
		return nil
	})
	return cancelled, err
}

// describeRefreshes lists a group's refreshes, newest first.
func (s *Service) describeRefreshes(r request) (any, error) {
	ids := awsapi.List(r.form, "InstanceRefreshIds.member")
	s.mu.Lock()
	defer s.mu.Unlock()
	g, err := s.findGroup(r.Scope(), r.form.Get("AutoScalingGroupName"))
	if err != nil {
		return nil, err
	}
	var found []refresh
	for _, each := range g.refreshes {
		if len(ids) == 0 || slices.Contains(ids, each.ID) {
			found = append(found, *each)
		}
	}
	found, next, err := page(r, found, 100, func(each refresh) string { return newestFirst(each.number) })
	return struct {
		Refreshes []refresh `xml:"InstanceRefreshes>member"`
		NextToken string    `xml:",omitempty"`
	}{found, next}, err
}
