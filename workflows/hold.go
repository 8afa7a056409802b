package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// stopSignal is how a fleet ends a child's run.
const stopSignal = "stop at a safe point"

var errStopped = problem.New(problem.Stopped, "its fleet stopped it at a safe point")

// interruption is true of what ends a step that has not gone wrong.
func interruption(err error) bool {
	_, early := errors.AsType[earlyEnd](err)
	return early || is(err, problem.Stopped, problem.OutsideWindow)
}

// obstacle is a failure that a person can mend while the run waits.
type obstacle struct {
	step     string
	cause    error
	findings []plan.Finding
	// skip gives the step up. It is nil if the step cannot be.
	skip routine
}

func (o *obstacle) Error() string { return o.cause.Error() }

// fixable makes an obstacle of a step that failed or ran out of time. Any other error ends the run.
func fixable(err error, step string, skip func()) error {
	if !failedInActivity(err, problem.Failed, problem.TimedOut) {
		return err
	}
	return &obstacle{step: step, cause: err, skip: func(workflow.Context) error {
		skip()
		return nil
	}}
}

// inPlace waits at an obstacle where it arose, in a run that does not plan again, and then repeats or skips the step.
func (r *run) inPlace(ctx workflow.Context, again routine, err error) error {
	blocked, ok := errors.AsType[*obstacle](err)
	if !ok || r.unwinds {
		return err
	}
	word, err := r.hold(ctx, blocked)
	switch {
	case err != nil:
		return err
	case word.Skip:
		return r.skip(ctx, blocked)
	}
	return again(ctx)
}

func (r *run) skip(ctx workflow.Context, blocked *obstacle) error {
	r.status.Skipped = append(r.status.Skipped, blocked.step)
	return blocked.skip(ctx)
}

// safePoint is where a pause or a regression takes effect: before each step, and between the nodes of a long one.
func (r *run) safePoint(ctx workflow.Context) error {
	if r.stopping {
		return errStopped
	}
	if r.gate.regression != nil {
		return r.gate.regression
	}
	if !r.pausing || r.status.Phase != Running && r.status.Phase != Paused {
		return nil
	}
	if r.unwinds {
		return earlyEnd(hopPaused)
	}
	// Steps that run side by side come here one by one. The first to find the rest idle holds for all.
	idle := func() bool {
		return !slices.ContainsFunc(r.status.Steps, func(s *Step) bool { return s.State == StepRunning })
	}
	if err := workflow.Await(ctx, func() bool { return !r.pausing || idle() }); err != nil || !r.pausing {
		return err
	}
	_, err := r.hold(ctx, nil)
	return err
}

// hold waits for resume, at an obstacle or, with none, for a pause.
func (r *run) hold(ctx workflow.Context, blocked *obstacle) (word Resumption, err error) {
	// Steps that run side by side must not each wait out the timeout in turn.
	if r.abandoned != nil {
		return word, r.abandoned
	}
	phase, title, limit := Paused, "Paused", r.bounds.Resume.Limit
	if blocked != nil {
		_, cause := explain(blocked.cause)
		phase, title = Blocked, "Blocked"
		r.status.Blocked = &Obstacle{Step: blocked.step, Cause: cause, Findings: blocked.findings, Skippable: blocked.skip != nil}
	}
	err = r.record(ctx, title, func(s step) error {
		s.waitFor(ctx, "somebody to resume or cancel the run", limit)
		r.enter(ctx, phase)
		resumed, err := await(ctx, time.Duration(limit), title+": wait for resume", func() bool { return r.resumed != nil || r.stopping })
		if r.stopping {
			return errStopped
		}
		if err == nil && !resumed {
			r.abandoned = problem.New(problem.TimedOut, "nobody resumed the run within %s (timeouts.resume)", limit)
			return r.abandoned
		}
		return err
	})
	if err != nil {
		return word, err
	}
	word, r.resumed, r.status.Blocked = *r.resumed, nil, nil
	r.enter(ctx, Running)
	return word, nil
}

func (r *run) listenForPauses(ctx workflow.Context) error {
	if r.inFleet {
		workflow.Go(ctx, func(ctx workflow.Context) {
			workflow.GetSignalChannelWithOptions(ctx, stopSignal, workflow.SignalChannelOptions{Description: "From this run's fleet; not for people"}).Receive(ctx, nil)
			r.stopping = true
		})
	}
	err := steerable(ctx, PauseName, `Stop at the next safe point. Optional input: {"by": "..."}`, r.ignore,
		func(Pause) error { return r.checkSteerable() },
		func(ctx workflow.Context, via string, pause Pause) (Ack, error) {
			if !r.pausing && r.status.Phase != Blocked {
				r.pausing, r.status.PauseRequested = true, true
				r.intervene(ctx, Intervention{Action: PauseName, Via: via, By: pause.By})
			}
			return Ack{}, nil
		})
	if err != nil {
		return err
	}
	return steerable(ctx, ResumeName, `Go on. Optional input: {"forceNodeGroups": ["NAME"], "skip": true, "waive": ["CHECK:OBJECT"], "by": "..."}`, r.ignore,
		r.checkResumption,
		func(ctx workflow.Context, via string, word Resumption) (Ack, error) {
			if r.status.Phase == Blocked || r.status.Phase == Paused {
				r.resumed = &word
			}
			r.pausing, r.status.PauseRequested = false, false
			r.intervene(ctx, Intervention{Action: ResumeName, Via: via, By: word.By, ForceNodeGroups: word.ForceNodeGroups, Skip: word.Skip, Waive: word.Waive})
			return Ack{}, nil
		})
}

func (r *run) checkSteerable() error {
	switch {
	case r.options.DryRun:
		return errors.New("this is a dry run, which changes nothing")
	case r.status.Phase == Finished:
		return errors.New("the run has finished")
	}
	return nil
}

func (r *run) checkResumption(word Resumption) error {
	s := &r.status
	if err := errors.Join(word.Validate(), r.checkSteerable()); err != nil {
		return err
	}
	held, plain := s.Phase == Blocked || s.Phase == Paused, !word.Skip && len(word.ForceNodeGroups)+len(word.Waive) == 0
	switch {
	case r.resumed != nil:
		return errors.New("the run has just been resumed")
	case !held && (!r.pausing || !plain):
		return fmt.Errorf("the run is %s, and is not waiting to be resumed", s.Phase)
	case plain:
		return nil
	case r.isFleet && word.Skip:
		return errors.New("skip: name the cluster to skip, with: eksflow fleet skip")
	case !r.unwinds && (s.Blocked == nil || len(word.ForceNodeGroups) > 0 || len(word.Waive) > 0 && len(s.Blocked.Findings) == 0):
		return errors.New("there is nothing here to force, skip or waive; resume with no options")
	case word.Skip && (s.Blocked == nil || !s.Blocked.Skippable):
		return errors.New("skip: what stops the run cannot be skipped; mend it, or waive its findings")
	}
	return checkNames(word, s.Plan)
}

// checkNames catches a typing mistake, which would otherwise only block the run again.
func checkNames(word Resumption, p *Plan) error {
	var groups, waivers []string
	for _, action := range p.HopActions() {
		if name := action.Target.Name; action.Disruptive && name != "" && !slices.Contains(groups, name) {
			groups = append(groups, name)
		}
	}
	for _, finding := range p.Findings {
		if finding.Waiver != "" {
			waivers = append(waivers, finding.Waiver)
		}
	}
	for _, name := range word.ForceNodeGroups {
		if !slices.Contains(groups, name) {
			return fmt.Errorf("forceNodeGroups: the plan rolls no group %.100q; it rolls: %s", name, text.Some(groups, 10))
		}
	}
	for _, waiver := range word.Waive {
		if !slices.Contains(waivers, waiver) {
			return fmt.Errorf("waive: the run has no finding %.200q; it has: %s", waiver, text.Some(waivers, 10))
		}
	}
	return nil
}
