package run

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Holds is what a run knows about the holds on NodePools' drift. The status lists a pool as held only after a read.
type Holds struct {
	run *Run
	// possible is set once a plan has had an action on NodePools.
	possible bool
	// lost has the pools whose hold was seen to be gone in this hop. They are not held again in it.
	lost []string
}

// NotePlan records whether a plan holds or releases NodePools, so that the result names those that stay held.
func (h *Holds) NotePlan(p *plan.Plan) { h.possible = h.possible || p.HasAction(plan.ChangesNodePools) }

// BeginHop allows one more try at the pools whose hold was lost.
func (h *Holds) BeginHop() { h.lost = nil }

// AnyLost reports whether a pool has lost its hold in this hop.
func (h *Holds) AnyLost() bool { return len(h.lost) > 0 }

// Hold holds pools, and returns all that are then held.
func (h *Holds) Hold(ctx workflow.Context, s Step, intent plan.PoolHold) ([]string, error) {
	err := h.hold(ctx, s, KubernetesWrite, intent)
	return h.run.Status.HeldNodePools, err
}

func (h *Holds) hold(ctx workflow.Context, s Step, policy RetryPolicy, intent plan.PoolHold) error {
	h.possible = true
	request := nodes.HoldRequest{PoolHold: intent, Expected: h.run.Status.HeldNodePools, Lost: h.lost}
	var report nodes.HoldReport
	if err := s.Write(ctx, policy, s.Timeouts.Read, acts.HoldNodePools, &report, request); err != nil {
		return err
	}
	h.record(ctx, report)
	return nil
}

// HoldAgain puts the hold back on a pool whose turn has ended early, even after a cancel.
func (h *Holds) HoldAgain(ctx workflow.Context, pool string) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	s := h.run.UnlistedStep("Hold NodePool " + pool + " again")
	if err := h.hold(ctx, s, undo, plan.PoolHold{Only: []string{pool}}); err != nil {
		_, cause := DescribeError(err)
		h.noteLost(ctx, api.Finding{
			Check: plan.CheckHoldLost, Severity: api.SeverityWarning, Object: plan.PoolResource(pool).String(),
			Message: "it could not be held again when its turn was interrupted, so it went on replacing nodes: " +
				text.Truncate(text.OneLine(cause), 300),
			Fix: "to stop it, give it a disruption budget of zero",
		})
	}
}

// NoteRelease records that the run is about to take a pool's hold away itself.
func (h *Holds) NoteRelease(pool string) {
	status := &h.run.Status
	status.HeldNodePools = slices.DeleteFunc(status.HeldNodePools, func(held string) bool { return held == pool })
}

// Check reads the holds, and reports any that is gone.
func (h *Holds) Check(ctx workflow.Context) error { return h.read(ctx, KubernetesRead) }

func (h *Holds) read(ctx workflow.Context, policy RetryPolicy) error {
	if !h.possible {
		return nil
	}
	r := h.run
	var report nodes.HoldReport
	s := r.UnlistedStep("Read the holds on NodePools")
	if err := s.Call(ctx, policy, r.Timeouts.Read, acts.ReadHolds, &report, r.Status.HeldNodePools); err != nil {
		return err
	}
	h.record(ctx, report)
	return nil
}

func (h *Holds) record(ctx workflow.Context, report nodes.HoldReport) {
	h.run.Status.HeldNodePools = report.Held
	for _, pool := range spec.SortedKeys(report.Lost) {
		h.lost = append(h.lost, pool)
		h.noteLost(ctx, report.Lost[pool])
	}
}

// noteLost shows a finding in the status at once, also as a failed step, and in the result.
func (h *Holds) noteLost(ctx workflow.Context, finding api.Finding) {
	r := h.run
	r.RecordFindings(ctx, []api.Finding{finding})
	if note := finding.Object + ": " + finding.Message + ". Fix: " + finding.Fix; !slices.Contains(r.leftovers, note) {
		r.NoteLeftover(note)
	}
	// The step only reports, so its failure does not stop the run.
	_ = r.RecordStep(ctx, "Keep "+finding.Object+" held: its hold is not in place", func(Step) error {
		return problem.New(problem.Failed, "%s", finding.Message)
	})
}

// report names the pools that are still held when the run ends. After a success, only a skipped one is.
func (h *Holds) report(ctx workflow.Context, succeeded bool) {
	r := h.run
	if succeeded && len(r.Status.HeldNodePools) == 0 && len(r.Status.Skipped) == 0 {
		return
	}
	state := "Drift is still held on "
	err := h.read(ctx, FinalRead)
	held := r.Status.HeldNodePools
	pools := text.Count(len(held), "NodePool") + " (" + text.JoinFirst(held, 10) + ")"
	switch {
	case err != nil:
		state, pools = "The NodePools could not be read. Drift may still be held on ", "some"
		r.Status.HeldNodePools = nil
	case len(held) == 0:
		return
	}
	r.NoteLeftover(fmt.Sprintf("%s%s, where no node is replaced for a new version, image or setting. "+
		"The next upgrade, apply or rollback of %s lifts the hold; to lift it yourself, "+
		"remove a pool's annotation %s and its budget of 0 Drifted nodes",
		state, pools, r.Status.Cluster.Name, plan.HoldAnnotation))
}
