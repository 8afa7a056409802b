package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/eksflow/eksflow/workflows"
)

// serverPatience is how long the starter follows a run through an outage of Temporal.
const serverPatience = 10 * time.Minute

type followOptions struct {
	// prompt asks for approval, if there is a terminal to ask at.
	prompt bool
	// cancelling makes a cancelled run a success.
	cancelling bool
}

// follower shows one run until it ends or needs a person.
type follower struct {
	*app
	followOptions
	run     runRef
	display *display

	last                   snapshot
	shownPlan, shownAdvice string
	clusters               map[string]workflows.ClusterState
	trouble                string
	lastHeard              time.Time

	keyboard *keyboard
	// asked is on the screen. answered has been answered here, though the run may not show it yet.
	asked, answered question
}

func (a *app) follow(ctx context.Context, run runRef, options followOptions) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f := &follower{
		app: a, followOptions: options, run: run, display: newDisplay(a.stderr), keyboard: newKeyboard(),
		lastHeard: time.Now(), clusters: map[string]workflows.ClusterState{},
	}
	observations := a.observe(ctx, run)
	clock := time.NewTicker(500 * time.Millisecond)
	defer clock.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			f.display.clear()
			a.say("\nDetached. The run goes on.\n  Return to it:  eksflow watch %s\n  Stop it:       eksflow cancel %s", run.flag(), run.flag())
			return reported(exitDetached)
		case o := <-observations:
			if ctx.Err() == nil {
				err = f.observed(o)
			}
		case line := <-f.keyboard.lines:
			err = f.typed(ctx, line)
		case <-clock.C:
			if f.asked == (question{}) {
				f.display.show(f.last.Steps)
			}
		}
		if err != nil {
			f.display.clear()
			return err
		}
	}
}

// observed returns an error, reported(exitOK) included, when there is no more to follow.
func (f *follower) observed(o observation) error {
	if o.err != nil {
		return f.troubled(o.err)
	}
	if f.trouble != "" {
		f.display.notice("Contact is back.")
	}
	f.last, f.run, f.trouble, f.lastHeard = o.snapshot, o.runRef, "", time.Now()
	waiting := o.Phase == workflows.AwaitingApproval && questionOf(o.snapshot) != f.answered && !f.cancelling
	if f.asked != (question{}) {
		if questionOf(o.snapshot) == f.asked {
			return nil
		}
		f.asked = question{}
		f.say("\nThe run was answered elsewhere.")
	}

	f.showPlan(o.snapshot)
	f.showClusters(o.snapshot)
	f.display.show(o.Steps)
	if o.holderAdvice != "" && o.Phase != workflows.Finished && o.holderAdvice != f.shownAdvice {
		f.shownAdvice = o.holderAdvice
		f.display.notice(o.holderAdvice)
	}
	switch {
	case o.NeedsRestart:
		return f.leaveWaiting(o.snapshot)
	case o.Phase == workflows.Finished:
		return f.finish(o.snapshot)
	case waiting:
		return f.needApproval(o.snapshot)
	case (o.Phase == workflows.Blocked || o.Phase == workflows.Paused) && !f.cancelling:
		return f.leaveWaiting(o.snapshot)
	}
	return nil
}

func (f *follower) finish(s snapshot) error {
	f.display.clear()
	if s.Spec != nil && !f.wantsJSON() {
		return f.printSpec(s)
	}
	if err := f.printResult(s); err != nil {
		return err
	}
	if f.cancelling && s.Outcome == workflows.Cancelled {
		return reported(exitOK)
	}
	return reported(exitCodeOf(s.Outcome))
}

// showPlan puts each new plan between the steps that made it and those that carry it out.
func (f *follower) showPlan(s snapshot) {
	if !s.HasChanges || s.PlanHash == f.shownPlan || s.Approved == nil && s.Phase != workflows.AwaitingApproval || f.cancelling {
		return
	}
	f.shownPlan = s.PlanHash
	for i, step := range s.Steps {
		if step.Title == workflows.PlanStep {
			f.display.show(s.Steps[:i+1])
		}
	}
	f.display.notice("\n" + planText(s.Plan) + "\n")
}

func (f *follower) troubled(err error) error {
	message := err.Error()
	if isKeyError(err) {
		return failed(fmt.Errorf("%w\n%s The run stays open: eksflow watch %s", err, keysFix, f.run.flag()))
	}
	_, silent := errors.AsType[unanswered](err)
	_, failing := errors.AsType[taskFailure](err)
	if silent || failing {
		f.lastHeard = time.Now()
	} else {
		message = "Cannot read the run from Temporal, and trying again: " + message
	}
	if time.Since(f.lastHeard) > serverPatience {
		return failed(fmt.Errorf("lost contact with Temporal: %w\nThe run goes on. Return to it with: eksflow watch %s", err, f.run.flag()))
	}
	if message != f.trouble {
		f.trouble = message
		f.display.notice(message)
	}
	return nil
}

func (f *follower) leaveWaiting(s snapshot) error {
	f.display.clear()
	if err := f.printWaiting(s); err != nil {
		return err
	}
	return reported(exitWaiting)
}
