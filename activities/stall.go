package activities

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

// stallClock measures how long a step has been watched without making progress.
// Heartbeats carry it from one attempt to the next. The time between attempts does not count, as nothing drove the work.
type stallClock struct {
	Stalled time.Duration `json:"stalled,omitempty"`
	// Marks has the least that was left of each thing awaited, oldest first.
	Marks []stallMark `json:"marks,omitempty"`
}

type stallMark struct {
	Awaited uint32 `json:"awaited"`
	Left    int    `json:"left,omitempty"`
}

// after returns the clock after a look that took so long and ended in err. Progress is a wait that is new, or a count
// that is lower than ever. An error is none, nor is going back to an earlier wait, nor one pod taking another's place.
func (c stallClock) after(elapsed time.Duration, err error) stallClock {
	notYet, waiting := errors.AsType[*problem.NotYet](err)
	if !waiting {
		return stallClock{Stalled: c.Stalled + elapsed, Marks: c.Marks}
	}
	mark := stallMark{Awaited: crc32.ChecksumIEEE([]byte(cmp.Or(notYet.Counted, notYet.Awaited))), Left: notYet.Left}
	same := func(m stallMark) bool { return m.Awaited == mark.Awaited }
	if i := slices.IndexFunc(c.Marks, same); i >= 0 && c.Marks[i].Left <= mark.Left {
		return stallClock{Stalled: c.Stalled + elapsed, Marks: c.Marks}
	}
	marks := append(slices.DeleteFunc(slices.Clone(c.Marks), same), mark)
	return stallClock{Marks: marks[max(len(marks)-maxMarks, 0):]}
}
