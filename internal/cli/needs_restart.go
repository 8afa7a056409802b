package cli

import (
	"context"
	"fmt"

	"github.com/eksflow/eksflow/workflows/api"
)

// needsRestartSnapshot returns the snapshot of an open run that this release's workers can neither replay nor query.
func needsRestartSnapshot(run listedRun) snapshot {
	s := snapshot{runRef: run.runRef, NeedsRestart: true, restartTarget: run.restartTarget()}
	s.Phase = api.PhaseBlocked
	s.Cluster = api.ClusterRef{Name: run.Name, Region: run.Region, Account: run.Account}
	s.Blocked = &api.BlockedStep{
		Step: "Replay the run",
		Cause: fmt.Sprintf("Another release of eksflow started this run, and this release cannot replay it. "+
			"It was last seen %s.\nUpgrade every worker to this release, and then restart it: eksflow restart %s",
			run.State, s.restartTarget.selectorFlags()),
	}
	return s
}

// restartTarget returns the run to restart: this run's fleet, if it has one, or else the run itself.
func (r listedRun) restartTarget() runRef {
	if r.fleetID != "" {
		return runRef{WorkflowID: r.fleetID}
	}
	return r.runRef
}

func (a *app) printNeedsRestart(s snapshot) {
	a.print("%s\nOr cancel it: eksflow cancel %s", s.Blocked.Cause, s.restartTarget.selectorFlags())
}

// lockHolderAdvice returns advice if the run that holds the lock needs a restart, since that run never releases it.
// Otherwise it returns "".
func (a *app) lockHolderAdvice(ctx context.Context, holder *api.LockHolder) string {
	if holder == nil {
		return ""
	}
	described, err := a.describe(ctx, holder.WorkflowID, "")
	if err != nil {
		return ""
	}
	run := a.decodeRun(described.GetWorkflowExecutionInfo())
	if !run.NeedsRestart {
		return ""
	}
	flag := run.restartTarget().selectorFlags()
	return fmt.Sprintf("Another release of eksflow started the run that holds the cluster's lock, "+
		"and this release cannot replay it.\n"+
		"  Restart it:    eksflow restart %s\n  Or cancel it:  eksflow cancel %s", flag, flag)
}
