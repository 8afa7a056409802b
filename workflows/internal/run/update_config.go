package run

import (
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// RestoreUpdateConfig gives a managed node group its own updateConfig again, even after a cancel. override is nil
// unless this run made it. After a failure, the run's result says what is left, unless a later call succeeds.
func (s Step) RestoreUpdateConfig(ctx workflow.Context, group string, override *plan.Override) error {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	r := s.run
	resource := api.Resource{Kind: api.ResourceNodeGroup, Name: group}
	request := nodes.RestoreRequest{Group: group, Override: override}
	for _, op := range r.Status.StillRunning {
		if op.Resource == resource && op.UpdateID != "" {
			request.Started = append(request.Started, op)
		}
	}
	err := s.Write(ctx, undo, r.Timeouts.Read, acts.RestoreUpdateConfig, nil, request)

	subject := "the updateConfig of " + resource.String() + " is not restored"
	r.leftovers = slices.DeleteFunc(r.leftovers, func(note string) bool { return strings.HasPrefix(note, subject) })
	if err == nil {
		return nil
	}
	own := "the first value in its tag"
	if override != nil {
		own = plan.UpdateConfigText(override.Own)
	}
	_, cause := DescribeError(err)
	r.NoteLeftover(fmt.Sprintf("%s: %s. The next upgrade, apply or rollback of %s restores it; "+
		"to do that yourself, set %s and remove its tag %s",
		subject, strings.TrimSuffix(text.Truncate(text.OneLine(cause), 500), "."), r.Status.Cluster.Name, own,
		plan.UpdateConfigTag))
	return err
}
