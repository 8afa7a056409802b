package activities

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/preflight"
	"github.com/eksflow/eksflow/internal/spec"
)

// checkPermissions adds a finding to a plan for each thing that it takes and the worker may not do.
func (t *attempt) checkPermissions(ctx context.Context, p *plan.Plan, state plan.State, manner spec.Manner, progress plan.Progress) error {
	return preflight.Permissions(ctx, preflight.PermissionsRequest{
		Cluster: &t.Cluster, Plan: p, State: state, DryRun: t.call.DryRun,
		HealthChecks: manner.HealthChecks, Waivers: slices.Concat(manner.Waive, progress.Waived),
	})
}
