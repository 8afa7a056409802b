package workflows

import (
	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
)

// HasOtherFormat reports whether a memo is that of a run that this release cannot replay. It is false until a worker
// has started the run, and if the memo is encrypted with a key that data lacks.
func HasOtherFormat(data converter.DataConverter, memo *common.Memo) bool {
	fields := memo.GetFields()
	if fields[MemoFormat] == nil {
		return fields[MemoState] != nil
	}
	var format int
	return data.FromPayload(fields[MemoFormat], &format) == nil && format != HistoryFormat
}
