package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/spec"
)

// ImportCluster describes a live cluster as a file, in the result's Spec. It changes nothing.
func ImportCluster(ctx workflow.Context, input spec.Input[ImportInput]) (*Result, error) {
	in := input.Value
	return execute(ctx, runbook{
		goal:           in.Goal(),
		successMessage: fmt.Sprintf("Cluster %s was read", in.Cluster.Name),
		cluster:        in.Cluster, options: RunOptions{DryRun: true, Timeouts: in.Timeouts}, validate: input.Validate,
		steps: func(ctx workflow.Context, r *run) error {
			if err := r.connect(ctx); err != nil {
				return err
			}
			return r.step(ctx, "Read the cluster", func(s step) error {
				var imported activities.ImportedCluster
				err := s.call(ctx, AWSRead, r.timeouts.Read, act.ReadClusterFile).Get(ctx, &imported)
				if err == nil {
					r.status.Spec, r.status.Attention = &imported.Spec, imported.Attention
				}
				return err
			})
		},
	})
}
