package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/ttl"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// previewID returns the ID of the preview that an action starts a timer for. A new preview's is that of this run.
func previewID(ctx workflow.Context, intent ttl.Intent) string {
	return cmp.Or(intent.Preview, workflow.GetInfo(ctx).WorkflowExecution.RunID)
}

// withPreviewTag returns a plan's actions, with the preview's ID among the tags of the cluster, the VPC and the roles
// that they create. The plan cannot hold that ID, since a dry run must have the same hash.
func withPreviewTag(ctx workflow.Context, actions []api.Action) []api.Action {
	i := slices.IndexFunc(actions, ttl.Start.Is)
	if i < 0 {
		return actions
	}
	intent, _ := ttl.Start.IntentOf(actions[i]) // Its step reports an intent that does not decode.
	return ttl.WithTag(actions, previewID(ctx, intent))
}

// startTTL starts the timer. It comes before anything is created, so that it covers an apply that stops halfway.
func (a *applyRun) startTTL(ctx workflow.Context, s run.Step, intent ttl.Intent) error {
	timer := api.ExpireInput{
		Cluster: a.Status.Cluster, Preview: previewID(ctx, intent), TTL: intent.TTL, Timeouts: a.Options.Timeouts,
		At: workflow.Now(ctx).Add(time.Duration(intent.TTL)).UTC(),
	}
	err := s.Write(ctx, run.AWSWrite, a.Timeouts.Busy, acts.StartTimer, nil, timer, intent.Retag)
	if err == nil {
		a.Status.Expiry = new(timer.Expiry())
	}
	return err
}

// checkPreview reports whether a teardown may go on: it is not a timer's, or what exists is that timer's preview. It
// takes the lock first, since the apply that creates the preview may still be running.
func (t *teardownRun) checkPreview(ctx workflow.Context) (proceed bool, err error) {
	switch {
	case t.in.Preview == "":
		return true, nil
	case t.in.Cluster.Account == "":
		return false, problem.New(problem.BadInput, "cluster.account: is missing, and is needed with preview")
	}
	var found ttl.State
	read := func(s run.Step) error { return t.readPreview(ctx, s, &found) }
	err = t.Step(ctx, "Check that the cluster is the one with this ttl", read)
	// A later cluster is not even locked.
	if err == nil && !t.in.DryRun && (found.Cluster == nil || found.BelongsTo(t.in.Preview)) {
		if err = t.Lock(ctx); err == nil {
			err = t.Step(ctx, "Check again, with the cluster locked", read)
		}
	}
	if err != nil || found.BelongsTo(t.in.Preview) {
		return err == nil, err
	}
	return false, t.reportGonePreview(ctx, found)
}

func (t *teardownRun) readPreview(ctx workflow.Context, s run.Step, found *ttl.State) error {
	*found = ttl.State{}
	return s.Call(ctx, run.AWSRead, t.Timeouts.Read, acts.ReadPreview, found, t.in.Preview)
}

// reportGonePreview ends a timer's teardown that has nothing to delete, and names what may still cost money.
func (t *teardownRun) reportGonePreview(ctx workflow.Context, found ttl.State) error {
	name := t.in.Cluster.Name
	t.SuccessMessage = fmt.Sprintf("The cluster %s that had this ttl is gone, so nothing was deleted", name)
	if left := found.Tagged(t.in.Preview); len(left) > 0 {
		t.NoteLeftover(fmt.Sprintf("it left %s, which a later cluster of the same name may use",
			text.JoinFirst(left, 5)))
	}
	if found.Cluster != nil || len(found.Others) > 0 || t.in.DryRun {
		return nil
	}
	// What controllers left has only the name in its tags, so it could be a later cluster's.
	t.noKubeAccess = true
	return t.Step(ctx, "Look for what it left in AWS", func(s run.Step) error {
		p, err := t.makePlan(ctx, s)
		if err == nil && (p.HasChanges() || len(p.Blockers()) > 0) {
			t.NoteLeftover("AWS still has resources of a cluster of this name; see: eksflow teardown " + name +
				" --dry-run")
		}
		return err
	})
}

// planForPreview is makePlan. For a timer, it then checks that what the plan names is still the preview's.
func (t *teardownRun) planForPreview(ctx workflow.Context, s run.Step) (*plan.Plan, error) {
	p, err := t.makePlan(ctx, s)
	if err != nil || t.in.Preview == "" {
		return p, err
	}
	var found ttl.State
	if err = t.readPreview(ctx, s, &found); err == nil && p.HasChanges() && !found.BelongsTo(t.in.Preview) {
		err = problem.New(problem.Refused, "cluster %s is no longer the one that had this ttl", t.in.Cluster.Name)
	}
	return p, err
}
