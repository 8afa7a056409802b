// Package fence stops a superseded activity attempt from writing. The activity of a terminated run, or of a frozen
// worker that wakes up, only finds out at its next heartbeat, so the AWS and Kubernetes transports check here before
// each write.
package fence

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Window is how long one confirmation is valid. A new holder of a cluster's lock waits this long, so that the previous
// holder's confirmations have expired.
const Window = time.Second

// maxConfirmations limits the confirmations for one write. After that the write fails with the cause,
// and Temporal retries.
const maxConfirmations = 4

// ErrWriteWithheld is wrapped by the error for a write that was not sent.
var ErrWriteWithheld = errors.New("write withheld")

type contextKey struct{}

type state struct {
	confirm func(context.Context) error

	mu          sync.Mutex
	confirmedAt time.Time
}

// NewContext returns a context under which writes are allowed for as long as confirm succeeds.
func NewContext(ctx context.Context, confirm func(context.Context) error) context.Context {
	return context.WithValue(ctx, contextKey{}, &state{confirm: confirm})
}

// Check returns nil if a write may be sent now. A context that has no fence allows no writes.
func Check(ctx context.Context) error {
	s, ok := ctx.Value(contextKey{}).(*state)
	if !ok {
		return fmt.Errorf("%w: this step only reads", ErrWriteWithheld)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("%w: %w", ErrWriteWithheld, err)
	}
	// A confirmation dates from when it was requested, so one that was slow, or that the process slept through, has
	// already expired.
	for tries := 0; time.Since(s.confirmedAt) >= Window; tries++ {
		if tries == maxConfirmations {
			return fmt.Errorf("%w: Temporal takes more than %s to confirm that this attempt is current; "+
				"check the worker's connection to it", ErrWriteWithheld, Window)
		}
		requestedAt := time.Now()
		if err := s.confirm(ctx); err != nil {
			return fmt.Errorf("%w: %w", ErrWriteWithheld, err)
		}
		s.confirmedAt = requestedAt
	}
	return nil
}
