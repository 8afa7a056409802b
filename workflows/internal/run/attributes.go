package run

import (
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/temporal/protocol"
)

// SetSearchAttribute sets a search attribute, if the namespace has it. That is recorded in a side effect, so that every
// worker replays alike.
func SetSearchAttribute(ctx workflow.Context, attribute, value string) {
	var known bool
	err := workflow.SideEffectWithOptions(ctx,
		workflow.SideEffectOptions{Summary: "Has the namespace " + attribute + "?"}, func(workflow.Context) any {
			return protocol.HasSearchAttribute(attribute)
		}).Get(&known)
	if err == nil && known {
		err = workflow.UpsertTypedSearchAttributes(ctx,
			temporal.NewSearchAttributeKeyKeyword(attribute).ValueSet(value))
	}
	if err != nil {
		workflow.GetLogger(ctx).Error("Could not set a search attribute", "Error", err)
	}
}
