package activities

import (
	"time"

	"github.com/eksflow/eksflow/internal/problem"
)

// mayDisrupt is asked just before a disruptive write. The step began within
// its window, but a busy cluster or a dead worker may have delayed it since.
func (t *attempt) mayDisrupt() error {
	if closes := t.call.NotAfter; !closes.IsZero() && !time.Now().Before(closes) {
		return problem.New(problem.OutsideWindow, "the maintenance window closed before this step could start")
	}
	return nil
}
