package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/spec"
)

// gate holds a run to the cluster's health.
type gate struct {
	steady spec.Duration
}

// checkNode returns when the workloads are back at their baseline, within the step that replaces a node.
func (g *gate) checkNode(ctx workflow.Context, s step, _ string) error {
	if s.run.baseline == nil {
		return nil
	}
	return s.checkHealth(ctx, s.run.baseline, nil)
}
