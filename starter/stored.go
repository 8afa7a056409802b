package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"

	"github.com/eksflow/eksflow/internal/redact"
	"github.com/eksflow/eksflow/workflows"
)

// storedRun is what a run's history holds of its request, and of what people have told it since.
type storedRun struct {
	input       *common.Payloads
	resumptions []workflows.Resumption
	skips       []string
	// drained is set if the run may have cordoned nodes.
	drained bool
}

// drainingActivities cordon nodes, in this release or an earlier one.
var drainingActivities = []string{"DrainNode", "CordonNodeGroup", "ReplaceNode", "Drain"}

func (a *app) readStored(ctx context.Context, run runRef) (stored storedRun, err error) {
	events := a.client.GetWorkflowHistory(ctx, run.WorkflowID, run.RunID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for events.HasNext() {
		event, err := events.Next()
		if err != nil {
			return stored, err
		}
		if started := event.GetWorkflowExecutionStartedEventAttributes(); started != nil {
			stored.input = started.GetInput()
		}
		if slices.Contains(drainingActivities, event.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName()) {
			stored.drained = true
		}
		if err := a.noteMessage(&stored, event); err != nil {
			return stored, err
		}
	}
	return stored, nil
}

// noteMessage takes a resume or a skip, whether it came as an update or as a signal.
func (a *app) noteMessage(stored *storedRun, event *history.HistoryEvent) (err error) {
	signal := event.GetWorkflowExecutionSignaledEventAttributes()
	update := event.GetWorkflowExecutionUpdateAcceptedEventAttributes().GetAcceptedRequest().GetInput()
	arguments := cmp.Or(signal.GetInput(), update.GetArgs())
	switch cmp.Or(signal.GetSignalName(), update.GetName()) {
	case workflows.ResumeName:
		var resumption workflows.Resumption
		err = a.temporal.Data.FromPayloads(arguments, &resumption)
		stored.resumptions = append(stored.resumptions, resumption)
	case workflows.SkipName:
		var skip workflows.Skip
		err = a.temporal.Data.FromPayloads(arguments, &skip)
		stored.skips = append(stored.skips, skip.Cluster)
	}
	if isKeyError(err) {
		return err
	}
	return nil // The run has ignored a malformed signal too.
}

// requestOf returns a run's request with the flags' approval in place of its own, checked by this release's rules.
func (a *app) requestOf(ctx context.Context, run listedRun, f restartFlags) (request, storedRun, error) {
	var r request
	stored, err := a.readStored(ctx, run.runRef)
	if err == nil {
		r, err = a.decodeRequest(run, stored, f)
	}
	if isKeyError(err) {
		err = failed(fmt.Errorf("%w\n%s", err, keysFix))
	}
	if err != nil {
		return r, stored, fmt.Errorf("did not restart run %s: %w", run.WorkflowID, err)
	}
	if err := r.input.Validate(); err != nil {
		return r, stored, fmt.Errorf("did not restart run %s, since its request is not valid:\n%s\n"+
			"If the mistake is not in this command's flags, cancel the run, and start it anew from a corrected request",
			run.WorkflowID, redact.Text(inFlagTerms(err).Error()))
	}
	return r, stored, nil
}

func (a *app) decodeRequest(run listedRun, stored storedRun, f restartFlags) (r request, err error) {
	r.workflow, r.flags.detach = run.Type, f.detach
	// The flags go where the request has their fields. The account keeps the new run where the old one was.
	amend := func(options *workflows.RunOptions, waivers *[]string, account *string) {
		options.DryRun, options.AutoApprove, options.PlanHash = options.DryRun || f.dryRun, f.autoApprove, f.planHash
		for _, waiver := range f.waive {
			if !slices.Contains(*waivers, waiver) {
				*waivers = append(*waivers, waiver)
			}
		}
		*account = cmp.Or(*account, run.Account)
		_ = markIfEncrypted(options) // Connecting has checked the keys.
		r.flags.RunOptions = *options
	}
	if len(f.skipClusters) > 0 && run.Type != workflows.UpgradeFleetType {
		return r, fmt.Errorf("--skip-cluster is for a fleet, and %s is a cluster", run.Name)
	}
	switch data := a.temporal.Data; run.Type {
	case workflows.UpgradeClusterType:
		var in workflows.UpgradeInput
		err = data.FromPayloads(stored.input, &in)
		amend(&in.RunOptions, &in.Waive, &in.Cluster.Account)
		r.verb, r.goal, r.cluster, r.input = "upgrade", workflows.UpgradeGoal(in), in.Cluster, in
	case workflows.RollbackClusterType:
		var in workflows.RollbackInput
		err = data.FromPayloads(stored.input, &in)
		amend(&in.RunOptions, &in.Waive, &in.Cluster.Account)
		r.verb, r.goal, r.cluster, r.input = "rollback", workflows.RollbackGoal(in), in.Cluster, in
	case workflows.ApplyClusterType:
		var in workflows.ApplyInput
		err = data.FromPayloads(stored.input, &in)
		amend(&in.RunOptions, &in.Waive, &in.Spec.Account)
		r.verb, r.goal, r.cluster, r.input = "apply", workflows.ApplyGoal(in), in.Spec.Ref(), in
	case workflows.TeardownClusterType:
		var in workflows.TeardownInput
		err = data.FromPayloads(stored.input, &in)
		amend(&in.RunOptions, &in.Waive, &in.Cluster.Account)
		r.verb, r.goal, r.cluster, r.input = "teardown", workflows.TeardownGoal(in), in.Cluster, in
	case workflows.ImportClusterType:
		var in workflows.ImportInput
		err = data.FromPayloads(stored.input, &in)
		r.verb, r.goal, r.cluster, r.input = "import", workflows.ImportGoal(in), in.Cluster, in
	case workflows.UpgradeFleetType:
		var in workflows.FleetInput
		var carried carriedFleet
		if err = data.FromPayloads(stored.input, &in, &carried); err == nil {
			err = skipClusters(&in.Fleet, carried.Status.Stages, stored.skips, f.skipClusters)
		}
		amend(&in.RunOptions, &in.Fleet.Upgrade.Waive, new(string))
		r.verb, r.goal, r.cluster, r.input = "fleet", workflows.FleetGoal(in), workflows.ClusterRef{Name: in.Fleet.Name}, in
	default:
		err = errors.New("a " + run.Type + " cannot be restarted; cancel it")
	}
	return r, err
}

// carriedFleet is the part of a continued fleet's second argument that says which clusters were skipped.
type carriedFleet struct {
	Status struct {
		Stages []workflows.StageStatus `json:"stages"`
	} `json:"status"`
}

// skipClusters writes into a fleet's file the clusters that people have left out, since forgetting one would upgrade it.
func skipClusters(fleet *workflows.Fleet, carried []workflows.StageStatus, stored, given []string) error {
	for i, stage := range carried[:min(len(carried), len(fleet.Stages))] {
		members := fleet.Stages[i].Clusters
		for j, row := range stage.Clusters[:min(len(stage.Clusters), len(members))] {
			members[j].Skip = members[j].Skip || row != nil && row.State == workflows.ClusterSkipped
		}
	}
	for _, name := range stored {
		// The fleet has refused a name that fits several.
		if found := membersNamed(fleet, name); len(found) == 1 {
			found[0].Skip = true
		}
	}
	for _, name := range given {
		found := membersNamed(fleet, name)
		if len(found) != 1 {
			return fmt.Errorf("--skip-cluster: %d of the fleet's clusters are %q; name one, as %s", len(found), name, memberForms)
		}
		found[0].Skip = true
	}
	return nil
}

const memberForms = "NAME, REGION/NAME or ACCOUNT/REGION/NAME"

// membersNamed takes an account that no member has for that of a member whose file gives none.
func membersNamed(fleet *workflows.Fleet, name string) []*workflows.Member {
	var exact, anyAccount []*workflows.Member
	for _, stage := range fleet.Stages {
		for i, m := range stage.Clusters {
			located := m.Region + "/" + m.Name
			if slices.Contains([]string{m.Name, located, m.KnownAccount() + "/" + located}, name) {
				exact = append(exact, &stage.Clusters[i])
			} else if _, rest, _ := strings.Cut(name, "/"); rest == located && m.KnownAccount() == "" {
				anyAccount = append(anyAccount, &stage.Clusters[i])
			}
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return anyAccount
}
