package run

import (
	"errors"
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

func (r *Run) receiveStop(ctx workflow.Context) {
	workflow.Go(ctx, func(ctx workflow.Context) {
		options := workflow.SignalChannelOptions{Description: "From this run's parent; internal"}
		workflow.GetSignalChannelWithOptions(ctx, StopSignal, options).Receive(ctx, nil)
		r.stopRequested = true
	})
}

func (r *Run) handlePauseAndResume(ctx workflow.Context) error {
	if r.inFleet {
		r.receiveStop(ctx)
	}
	pause := Handler[api.Pause, api.Ack]{
		Name:        api.PauseUpdate,
		Description: `Stop at the next safe point. Optional input: {"by": "..."}`,
		Check:       func(api.Pause) error { return r.CheckAcceptsUpdates() },
		Do:          r.pause,
	}
	if err := pause.Register(ctx, r); err != nil {
		return err
	}
	return Handler[api.Resume, api.Ack]{
		Name: api.ResumeUpdate,
		Description: `Continue. Optional input: ` +
			`{"forceNodeGroups": ["NAME"], "skip": true, "waive": ["CHECK:OBJECT"], "by": "..."}`,
		Check: r.checkResume,
		Do:    r.resume,
	}.Register(ctx, r)
}

func (r *Run) pause(ctx workflow.Context, via string, pause api.Pause) (api.Ack, error) {
	if !r.Status.PauseRequested && r.Status.Phase != api.PhaseBlocked {
		r.Status.PauseRequested = true
		by := text.Truncate(pause.By, validate.MaxByLength)
		r.RecordIntervention(ctx, api.Intervention{Action: api.PauseUpdate, Via: via, By: by})
	}
	return api.Ack{}, nil
}

func (r *Run) resume(ctx workflow.Context, via string, resume api.Resume) (api.Ack, error) {
	if r.Status.Phase == api.PhaseBlocked || r.Status.Phase == api.PhasePaused {
		r.pendingResume = &resume
	}
	r.Status.PauseRequested = false
	r.RecordIntervention(ctx, api.Intervention{
		Action: api.ResumeUpdate, Via: via, By: resume.By, ForceNodeGroups: resume.ForceNodeGroups,
		Skip: resume.Skip, Waive: resume.Waive,
	})
	return api.Ack{}, nil
}

// CheckAcceptsUpdates fails for a dry run or a finished run, which an operator cannot steer.
func (r *Run) CheckAcceptsUpdates() error {
	switch {
	case r.Options.DryRun:
		return errors.New("this is a dry run, which changes nothing")
	case r.Status.Outcome != "":
		return errors.New("the run has finished")
	}
	return nil
}

func (r *Run) checkResume(resume api.Resume) error {
	s := &r.Status
	if err := r.CheckAcceptsUpdates(); err != nil {
		return err
	}
	waiting := s.Phase == api.PhaseBlocked || s.Phase == api.PhasePaused
	noOptions := !resume.Skip && len(resume.ForceNodeGroups)+len(resume.Waive) == 0
	switch {
	case r.pendingResume != nil:
		return errors.New("the run has just been resumed")
	case !waiting && (!r.Status.PauseRequested || !noOptions):
		return fmt.Errorf("the run is %s, and is not waiting to be resumed", s.Phase)
	case noOptions:
		return nil
	case r.isFleet && resume.Skip:
		return errors.New("skip: name the cluster to skip, with: eksflow fleet skip")
	case !r.inHops && !appliesOutsideHops(resume, s.Blocked):
		return errors.New("there is nothing here to force, skip or waive; resume with no options")
	case resume.Skip && (s.Blocked == nil || !s.Blocked.Skippable):
		return errors.New("skip: what stops the run cannot be skipped; fix it, or waive its findings")
	}
	return checkResumeNames(resume, s.Plan)
}

// checkResumeNames refuses a group or waiver that the plan does not have. A typo would otherwise only
// block the run again.
func checkResumeNames(resume api.Resume, p *api.Plan) error {
	var groups, waivers []string
	for _, action := range plan.HopActions(p) {
		isGroup := action.Target.Kind == api.ResourceNodeGroup || action.Target.Kind == api.ResourceScalingGroup
		if name := action.Target.Name; isGroup && !slices.Contains(groups, name) {
			groups = append(groups, name)
		}
	}
	for _, finding := range p.Findings {
		if finding.Waiver != "" {
			waivers = append(waivers, finding.Waiver)
		}
	}
	for _, name := range resume.ForceNodeGroups {
		if !slices.Contains(groups, name) {
			return fmt.Errorf("forceNodeGroups: the plan rolls no group %.100q; it rolls: %s", name,
				text.JoinFirst(groups, 10))
		}
	}
	for _, waiver := range resume.Waive {
		if !slices.Contains(waivers, waiver) {
			return fmt.Errorf("waive: the run has no finding %.200q; it has: %s", waiver, text.JoinFirst(waivers, 10))
		}
	}
	return nil
}

// appliesOutsideHops reports whether a resume's options mean anything to a wait outside the hops, where nothing can be
// forced. blocked is nil for a pause.
func appliesOutsideHops(resume api.Resume, blocked *api.BlockedStep) bool {
	return blocked != nil && len(resume.ForceNodeGroups) == 0 && (len(resume.Waive) == 0 || len(blocked.Findings) > 0)
}

// ResumeWaivers returns the waivers that resumes have added to the request's.
func (r *Run) ResumeWaivers() (waivers []string) {
	for _, intervention := range r.Status.Interventions {
		waivers = append(waivers, intervention.Waive...)
	}
	return waivers
}
