package workflows

import (
	"slices"
	"sync/atomic"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// The search attributes, both of type Keyword, that runs set where the namespace has them.
const (
	ClusterAttribute = "EksflowCluster"
	StageAttribute   = "EksflowStage"
)

var searchAttributes atomic.Pointer[[]string]

// UseSearchAttributes records which search attributes the namespace has. Setting any other would stall a run.
func UseSearchAttributes(names []string) { searchAttributes.Store(&names) }

// HasSearchAttribute reports whether the namespace is known to have a search attribute.
func HasSearchAttribute(name string) bool {
	names := searchAttributes.Load()
	return names != nil && slices.Contains(*names, name)
}

// setSearchAttribute sets a search attribute, if the namespace has it. That is recorded in a side effect, so that every worker
// replays alike.
func setSearchAttribute(ctx workflow.Context, attribute, value string) {
	var known bool
	err := workflow.SideEffectWithOptions(ctx, workflow.SideEffectOptions{Summary: "Has the namespace " + attribute + "?"}, func(workflow.Context) any {
		return HasSearchAttribute(attribute)
	}).Get(&known)
	if err == nil && known {
		err = workflow.UpsertTypedSearchAttributes(ctx, temporal.NewSearchAttributeKeyKeyword(attribute).ValueSet(value))
	}
	if err != nil {
		workflow.GetLogger(ctx).Error("Could not set a search attribute", "Error", err)
	}
}
