package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
)

// ImportCluster describes a live cluster as a file, in the result's Spec. It changes nothing.
func ImportCluster(ctx workflow.Context, in ImportInput) (*Result, error) {
	return execute(ctx, runbook{
		goal:           ImportGoal(in),
		successMessage: fmt.Sprintf("Cluster %s was read", in.Cluster.Name),
		cluster:        in.Cluster, options: RunOptions{DryRun: true, Timeouts: in.Timeouts}, validate: in.Validate,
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

// ImportGoal describes the request in one line.
func ImportGoal(in ImportInput) string {
	return fmt.Sprintf("Describe %s (%s) as a file", in.Cluster.Name, in.Cluster.Region)
}
