package main

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// searchAttributeDetector tells the workflows which of eksflow's search attributes the namespace has. Setting a missing
// one would stall a run.
type searchAttributeDetector struct {
	client client.Client
	logger *slog.Logger
	inUse  []string
}

// refresh tests each attribute with a query, since Temporal Cloud does not let a worker list them.
func (f *searchAttributeDetector) refresh(ctx context.Context) error {
	var found []string
	for _, name := range []string{api.ClusterAttribute, api.StageAttribute} {
		_, err := f.client.CountWorkflow(ctx,
			&workflowservice.CountWorkflowExecutionsRequest{Query: name + " = 'eksflow probe'"})
		if err == nil {
			found = append(found, name)
		} else if _, unknown := errors.AsType[*serviceerror.InvalidArgument](err); !unknown {
			return err
		}
	}
	if !slices.Equal(found, f.inUse) {
		f.inUse = found
		protocol.UseSearchAttributes(found)
		f.logger.Info("Using search attributes", "Names", found)
	}
	return nil
}
