package run

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/temporal/protocol"
)

// requireCurrentFormat records the history's format. It fails the workflow task of a run with another format, which
// stays open. Temporal compares only the kinds of commands, so such a history could partly replay and be misread.
func requireCurrentFormat(ctx workflow.Context) {
	// A run that continues another begins with that one's memo.
	memo := workflow.GetInfo(ctx).Memo.GetFields()
	if memo[protocol.MemoState] != nil && memo[protocol.MemoFormat] == nil ||
		recordedFormat(ctx) != protocol.HistoryFormat {
		panic("another release of eksflow started this run, and this one cannot replay it; start it again with: " +
			"eksflow restart")
	}
}

// recordedFormat returns the history's format, or zero if it has none. The SDK reports that by a panic.
func recordedFormat(ctx workflow.Context) (format int) {
	defer func() { _ = recover() }()
	recorded := workflow.SideEffectWithOptions(ctx, workflow.SideEffectOptions{Summary: "History format"},
		func(workflow.Context) any { return protocol.HistoryFormat })
	if recorded.Get(&format) != nil {
		return 0
	}
	return format
}
