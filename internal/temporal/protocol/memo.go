// Package protocol has what workflows, activities and the commands agree on beyond the public API: memo keys, the
// history format and progress reports.
package protocol

import (
	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
)

// The keys of a run's memo.
const (
	MemoName    = "name"
	MemoRegion  = "region"
	MemoAccount = "account"
	MemoDryRun  = "dryRun"
	// MemoState is the Phase of an open run and the Outcome of a finished one.
	MemoState = "state"
	// MemoFormat is the HistoryFormat of the worker that began the run.
	MemoFormat = "format"
	// MemoRestartOf is the ID of the run that `eksflow restart` replaced with this one.
	MemoRestartOf = "restartOf"
)

// HistoryFormat is raised whenever workflows change so that earlier histories no longer replay.
const HistoryFormat = 6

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
