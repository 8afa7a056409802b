package main

import (
	"context"
	"fmt"

	"github.com/eksflow/eksflow/workflows"
)

// stranded is the snapshot of an open run that no worker of this release can replay, or answer for.
func stranded(run listedRun) snapshot {
	s := snapshot{runRef: run.runRef, NeedsRestart: true, restarts: run.restartTarget()}
	s.Phase = workflows.Blocked
	s.Cluster = workflows.ClusterRef{Name: run.Name, Region: run.Region, Account: run.Account}
	s.Blocked = &workflows.Obstacle{
		Step: "Replay the run",
		Cause: fmt.Sprintf("A worker of another release of eksflow began this run, and this release cannot go on with it. "+
			"It was last seen %s.\nOnce every worker is of this release, begin it again: eksflow restart %s", run.State, s.restarts.flag()),
	}
	return s
}

// restartTarget is the run itself, or its fleet.
func (r listedRun) restartTarget() runRef {
	if r.fleetID != "" {
		return runRef{WorkflowID: r.fleetID}
	}
	return r.runRef
}

func (a *app) printStranded(s snapshot) {
	a.print("%s\nOr end it: eksflow cancel %s", s.Blocked.Cause, s.restarts.flag())
}

// holderAdvice is empty unless the run that holds the cluster will never let go by itself.
func (a *app) holderAdvice(ctx context.Context, holder *workflows.Holder) string {
	if holder == nil {
		return ""
	}
	described, err := a.describe(ctx, holder.WorkflowID, "")
	if err != nil {
		return ""
	}
	run := a.listedRunOf(described.GetWorkflowExecutionInfo())
	if !run.NeedsRestart {
		return ""
	}
	flag := run.restartTarget().flag()
	return fmt.Sprintf("Another release of eksflow began the run that holds the cluster, and this one cannot go on with it.\n"+
		"  Begin it again:  eksflow restart %s\n  Or end it:       eksflow cancel %s", flag, flag)
}
