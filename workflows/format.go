package workflows

import "go.temporal.io/sdk/workflow"

// requireCurrentFormat records the history's format, and fails the workflow task of a run that has another. Temporal
// compares only the kinds of commands, so part of such a history could replay, and be misread. The run stays open.
func requireCurrentFormat(ctx workflow.Context) {
	// A run that continues another begins with that one's memo.
	memo := workflow.GetInfo(ctx).Memo.GetFields()
	if memo[MemoState] != nil && memo[MemoFormat] == nil || recordedFormat(ctx) != HistoryFormat {
		panic("another release of eksflow began this run, and this one cannot replay it; begin it again with: eksflow restart")
	}
}

// recordedFormat is zero if the history has none, which the SDK reports by a panic.
func recordedFormat(ctx workflow.Context) (format int) {
	defer func() { _ = recover() }()
	recorded := workflow.SideEffectWithOptions(ctx, workflow.SideEffectOptions{Summary: "History format"},
		func(workflow.Context) any { return HistoryFormat })
	if recorded.Get(&format) != nil {
		return 0
	}
	return format
}
