package step

import (
	"cmp"
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/problem"
)

// maxMarks bounds the size of a heartbeat.
const maxMarks = 128

// StallClock measures how long a step has polled without making progress. Heartbeats carry it from one attempt to the
// next. The time between attempts does not count, because nothing drove the work then.
type StallClock struct {
	Stalled time.Duration `json:"stalled,omitempty"`
	// Marks has the lowest remaining count of each thing awaited, oldest first.
	Marks []stallMark `json:"marks,omitempty"`
}

type stallMark struct {
	Awaited uint32 `json:"awaited"`
	Left    int    `json:"left,omitempty"`
}

// After returns the clock after a poll that took elapsed and ended in err. Progress is a new wait, or a count that is
// lower than ever before. An error, a return to an earlier wait, and one pod replacing another are not progress.
func (c StallClock) After(elapsed time.Duration, err error) StallClock {
	notYet, waiting := errors.AsType[*problem.NotYet](err)
	if !waiting {
		return StallClock{Stalled: c.Stalled + elapsed, Marks: c.Marks}
	}
	mark := stallMark{Awaited: crc32.ChecksumIEEE([]byte(cmp.Or(notYet.Counted, notYet.Awaited))), Left: notYet.Left}
	same := func(m stallMark) bool { return m.Awaited == mark.Awaited }
	if i := slices.IndexFunc(c.Marks, same); i >= 0 && c.Marks[i].Left <= mark.Left {
		return StallClock{Stalled: c.Stalled + elapsed, Marks: c.Marks}
	}
	marks := append(slices.DeleteFunc(slices.Clone(c.Marks), same), mark)
	return StallClock{Marks: marks[max(len(marks)-maxMarks, 0):]}
}
