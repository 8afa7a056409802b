package workflows

import (
	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
)

// MemoRestartOf has the ID of the run that `eksflow restart` ended for this one.
const MemoRestartOf = "restartOf"

// HasOtherFormat is true of the memo of a run that this release's workers cannot replay.
// It is false until a worker has begun the run, and if the memo is under a key that data lacks.
func HasOtherFormat(data converter.DataConverter, memo *common.Memo) bool {
	fields := memo.GetFields()
	if fields[MemoFormat] == nil {
		return fields[MemoState] != nil
	}
	var format int
	return data.FromPayload(fields[MemoFormat], &format) == nil && format != HistoryFormat
}
