package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// ImportCluster describes a live cluster as a file, in the result's Spec. It changes nothing.
func ImportCluster(ctx workflow.Context, input validate.Input[api.ImportInput]) (*api.Result, error) {
	in := input.Value
	return run.Execute(ctx, run.Runbook{
		Goal:           in.Goal(),
		SuccessMessage: fmt.Sprintf("Cluster %s was read", in.Cluster.Name),
		Cluster:        in.Cluster,
		Options:        api.RunOptions{DryRun: true, Timeouts: in.Timeouts},
		Validate:       input.Validate,
		Steps: func(ctx workflow.Context, r *run.Run) error {
			if err := r.Connect(ctx); err != nil {
				return err
			}
			return r.Step(ctx, "Read the cluster", func(s run.Step) error {
				var imported activities.ImportedCluster
				err := s.Call(ctx, run.AWSRead, r.Timeouts.Read, acts.ReadClusterFile, &imported)
				if err == nil {
					r.Status.Spec = &imported.Spec
					r.Status.Attention = imported.Attention
				}
				return err
			})
		},
	})
}
