package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// stopSignal is the signal with which a fleet stops a child.
const stopSignal = "stop at a safe point"

var errStopped = problem.New(problem.Stopped, "its fleet stopped it at a safe point")

// isInterruption reports whether err ends a step without being a failure: a pause, a replan, a stop or a closed window.
func isInterruption(err error) bool {
	_, early := errors.AsType[hopEndError](err)
	return early || hasKind(err, problem.Stopped, problem.OutsideWindow)
}

// blockedError is a failure that blocks the run until an operator resumes it.
type blockedError struct {
	step     string
	cause    error
	findings []plan.Finding
	// forceable names the groups that resume could roll past their PodDisruptionBudgets.
	forceable []string
	// skip is called if the operator skips the step. It is nil if the step cannot be skipped.
	skip routine
}

func (o *blockedError) Error() string { return o.cause.Error() }

// asBlocked turns an activity's failure or timeout into a block. It returns any other error unchanged, which ends the
// run.
func asBlocked(err error, step string, skip func()) error {
	if !failedInActivity(err, problem.Failed, problem.TimedOut) {
		return err
	}
	return &blockedError{step: step, cause: err, skip: func(workflow.Context) error {
		skip()
		return nil
	}}
}

// retryAfterResume waits for a resume if err is a block, and then retries or skips the step. During hops it returns the block
// instead, so that the hop is planned again.
func (r *run) retryAfterResume(ctx workflow.Context, again routine, err error) error {
	blocked, ok := errors.AsType[*blockedError](err)
	if !ok || r.inHops {
		return err
	}
	resume, err := r.waitForResume(ctx, blocked)
	switch {
	case err != nil:
		return err
	case resume.Skip:
		return r.skip(ctx, blocked)
	}
	return again(ctx)
}

func (r *run) skip(ctx workflow.Context, blocked *blockedError) error {
	r.status.Skipped = append(r.status.Skipped, blocked.step)
	return blocked.skip(ctx)
}

// safePoint applies a pending stop, regression or pause. It runs before each step, and between the nodes of a long
// one.
func (r *run) safePoint(ctx workflow.Context) error {
	if r.stopRequested {
		return errStopped
	}
	if r.gate.regression != nil {
		return r.gate.regression
	}
	if !r.pauseRequested || r.status.Phase != Running && r.status.Phase != Paused {
		return nil
	}
	if r.inHops {
		return hopEndError(hopPaused)
	}
	// Parallel steps arrive here one by one. The first that finds the others idle waits for the resume on behalf of
	// all.
	idle := func() bool {
		return !slices.ContainsFunc(r.status.Steps, func(s *Step) bool { return s.State == StepRunning })
	}
	if err := workflow.Await(ctx, func() bool { return !r.pauseRequested || idle() }); err != nil || !r.pauseRequested {
		return err
	}
	_, err := r.waitForResume(ctx, nil)
	return err
}

// waitForResume waits for a resume and returns it. blocked is nil for a pause.
func (r *run) waitForResume(ctx workflow.Context, blocked *blockedError) (resume Resumption, err error) {
	// Parallel steps must not each wait for the whole timeout in turn.
	if r.resumeTimedOut != nil {
		return resume, r.resumeTimedOut
	}
	phase, title, limit := Paused, "Wait for resume (paused)", r.timeouts.Resume.Limit
	if blocked != nil {
		_, cause := describeError(blocked.cause)
		phase, title = Blocked, "Wait for resume (blocked)"
		r.status.Blocked = &Obstacle{Step: blocked.step, Cause: cause, Findings: blocked.findings, Skippable: blocked.skip != nil, ForceNodeGroups: blocked.forceable}
	}
	err = r.recordStep(ctx, title, func(s step) error {
		s.showWait(ctx, "somebody to resume or cancel the run", limit)
		r.setPhase(ctx, phase)
		resumed, err := await(ctx, time.Duration(limit), title, func() bool { return r.pendingResume != nil || r.stopRequested })
		if r.stopRequested {
			return errStopped
		}
		if err == nil && !resumed {
			r.resumeTimedOut = problem.New(problem.TimedOut, "nobody resumed the run within %s (timeouts.resume)", limit)
			return r.resumeTimedOut
		}
		return err
	})
	if err != nil {
		return resume, err
	}
	resume, r.pendingResume, r.status.Blocked = *r.pendingResume, nil, nil
	r.setPhase(ctx, Running)
	return resume, nil
}

func (r *run) handlePauseAndResume(ctx workflow.Context) error {
	if r.inFleet {
		workflow.Go(ctx, func(ctx workflow.Context) {
			workflow.GetSignalChannelWithOptions(ctx, stopSignal, workflow.SignalChannelOptions{Description: "From this run's fleet; internal"}).Receive(ctx, nil)
			r.stopRequested = true
		})
	}
	err := handleUpdateAndSignal(ctx, PauseName, `Stop at the next safe point. Optional input: {"by": "..."}`, r.showIgnoredSignal,
		func(Pause) error { return r.checkAcceptsUpdates() },
		func(ctx workflow.Context, via string, pause Pause) (Ack, error) {
			if !r.pauseRequested && r.status.Phase != Blocked {
				r.pauseRequested, r.status.PauseRequested = true, true
				r.recordIntervention(ctx, Intervention{Action: PauseName, Via: via, By: text.Truncate(pause.By, spec.MaxBy)})
			}
			return Ack{}, nil
		})
	if err != nil {
		return err
	}
	return handleUpdateAndSignal(ctx, ResumeName, `Continue. Optional input: {"forceNodeGroups": ["NAME"], "skip": true, "waive": ["CHECK:OBJECT"], "by": "..."}`, r.showIgnoredSignal,
		r.checkResume,
		func(ctx workflow.Context, via string, resume Resumption) (Ack, error) {
			if r.status.Phase == Blocked || r.status.Phase == Paused {
				r.pendingResume = &resume
			}
			r.pauseRequested, r.status.PauseRequested = false, false
			r.recordIntervention(ctx, Intervention{Action: ResumeName, Via: via, By: resume.By, ForceNodeGroups: resume.ForceNodeGroups, Skip: resume.Skip, Waive: resume.Waive})
			return Ack{}, nil
		})
}

func (r *run) checkAcceptsUpdates() error {
	switch {
	case r.options.DryRun:
		return errors.New("this is a dry run, which changes nothing")
	case r.status.Phase == Finished:
		return errors.New("the run has finished")
	}
	return nil
}

func (r *run) checkResume(resume Resumption) error {
	s := &r.status
	if err := r.checkAcceptsUpdates(); err != nil {
		return err
	}
	held, plain := s.Phase == Blocked || s.Phase == Paused, !resume.Skip && len(resume.ForceNodeGroups)+len(resume.Waive) == 0
	switch {
	case r.pendingResume != nil:
		return errors.New("the run has just been resumed")
	case !held && (!r.pauseRequested || !plain):
		return fmt.Errorf("the run is %s, and is not waiting to be resumed", s.Phase)
	case plain:
		return nil
	case r.isFleet && resume.Skip:
		return errors.New("skip: name the cluster to skip, with: eksflow fleet skip")
	case !r.inHops && (s.Blocked == nil || len(resume.ForceNodeGroups) > 0 || len(resume.Waive) > 0 && len(s.Blocked.Findings) == 0):
		return errors.New("there is nothing here to force, skip or waive; resume with no options")
	case resume.Skip && (s.Blocked == nil || !s.Blocked.Skippable):
		return errors.New("skip: what stops the run cannot be skipped; fix it, or waive its findings")
	}
	return checkResumeNames(resume, s.Plan)
}

// checkResumeNames refuses a group or waiver that the plan does not have. A typo would otherwise only block the run again.
func checkResumeNames(resume Resumption, p *Plan) error {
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
	for _, name := range resume.ForceNodeGroups {
		if !slices.Contains(groups, name) {
			return fmt.Errorf("forceNodeGroups: the plan rolls no group %.100q; it rolls: %s", name, text.JoinFirst(groups, 10))
		}
	}
	for _, waiver := range resume.Waive {
		if !slices.Contains(waivers, waiver) {
			return fmt.Errorf("waive: the run has no finding %.200q; it has: %s", waiver, text.JoinFirst(waivers, 10))
		}
	}
	return nil
}
