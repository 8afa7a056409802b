package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/eksflow/eksflow/internal/codec"
	"github.com/eksflow/eksflow/internal/text"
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

	last      snapshot
	shownPlan string
	// answered is the step whose question has been answered here, though the run may not show it yet.
	answered  stepKey
	clusters  map[string]workflows.ClusterState
	trouble   string
	lastHeard time.Time
	// reply is set while the question is on the screen.
	reply chan bool
}

func (a *app) follow(ctx context.Context, run runRef, options followOptions) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f := &follower{app: a, followOptions: options, run: run, display: newDisplay(a.stderr), lastHeard: time.Now(), clusters: map[string]workflows.ClusterState{}}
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
		case yes := <-f.reply:
			err = f.decide(ctx, yes)
		case <-clock.C:
			if f.reply == nil {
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
	waiting := o.Phase == workflows.AwaitingApproval && asking(o.snapshot) != f.answered && !f.cancelling
	if f.reply != nil {
		if waiting {
			return nil
		}
		f.reply = nil
		f.say("\nThe run was answered elsewhere.")
	}

	f.showPlan(o.snapshot)
	f.showClusters(o.snapshot)
	f.display.show(o.Steps)
	switch {
	case o.Phase == workflows.Finished:
		f.display.clear()
		if o.Spec != nil && !f.wantsJSON() {
			return f.printSpec(o.snapshot)
		}
		if err := f.printResult(o.snapshot); err != nil {
			return err
		}
		if f.cancelling && o.Outcome == workflows.Cancelled {
			return reported(exitOK)
		}
		return reported(exitCodeOf(o.Outcome))
	case waiting:
		return f.needApproval(o.snapshot)
	case (o.Phase == workflows.Blocked || o.Phase == workflows.Paused) && !f.cancelling:
		return f.leaveWaiting(o.snapshot)
	}
	return nil
}

// asking is the step at which a run waits for approval.
func asking(s snapshot) (key stepKey) {
	for _, step := range s.Steps {
		if step.State == workflows.StepRunning {
			key = stepKey{step.Title, step.StartedAt.UnixNano()}
		}
	}
	return key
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
	// Either side may lack the key, and the worker's error arrives as text.
	if strings.Contains(message, codec.ErrNoKey.Error()) {
		return failed(fmt.Errorf("%w\nThe command and every worker need the same keys. The run stays open: eksflow watch %s", err, f.run.flag()))
	}
	if _, workerOnly := errors.AsType[unanswered](err); workerOnly {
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

func (f *follower) needApproval(s snapshot) error {
	atTerminal := f.display.live && term.IsTerminal(int(os.Stdin.Fd()))
	if atTerminal && !f.prompt {
		return nil
	}
	if !atTerminal {
		return f.leaveWaiting(s)
	}
	f.display.clear()
	question := fmt.Sprintf("Carry out this plan on %s in %s of account %s?", s.Cluster.Name, s.Cluster.Region, s.Cluster.Account)
	if len(s.Stages) > 0 {
		question = fmt.Sprintf("%s\n\n%s. Go on with fleet %s?", fleetTable(s), asking(s).title, s.Cluster.Name)
	}
	_, _ = fmt.Fprint(f.stderr, text.Plain(question)+" [y/N] ")
	reply := make(chan bool, 1)
	f.reply = reply
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is a no.
		answer := strings.ToLower(strings.TrimSpace(line))
		reply <- answer == "y" || answer == "yes"
	}()
	return nil
}

func (f *follower) decide(ctx context.Context, yes bool) error {
	f.reply, f.answered = nil, asking(f.last)
	if yes {
		return f.approve(ctx, f.run, f.last.PlanHash)
	}
	if err := f.client.CancelWorkflow(ctx, f.run.WorkflowID, f.run.RunID); err != nil {
		return failed(fmt.Errorf("cancel the run: %w", err))
	}
	return nil
}
