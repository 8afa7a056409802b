// Package fence stops a superseded activity attempt from writing. A terminated
// run's activity, or a frozen worker that wakes up, learns of its fate only at
// its next heartbeat, so the AWS and Kubernetes transports ask here first.
package fence

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Window is how long one confirmation is good for. A new holder of a cluster's
// lock waits this long, so that the last holder's confirmations have lapsed.
const Window = time.Second

// maxTries bounds the questions for one write. After that the retry policy takes over, and the cause shows.
const maxTries = 4

// ErrClosed marks a write that was not sent.
var ErrClosed = errors.New("write withheld")

type key struct{}

type gate struct {
	confirm func(context.Context) error

	mu        sync.Mutex
	confirmed time.Time
}

// With lets writes under ctx through for as long as confirm succeeds.
func With(ctx context.Context, confirm func(context.Context) error) context.Context {
	return context.WithValue(ctx, key{}, &gate{confirm: confirm})
}

// Check says whether a write may be sent now. Without With, none may.
func Check(ctx context.Context) error {
	g, ok := ctx.Value(key{}).(*gate)
	if !ok {
		return fmt.Errorf("%w: this step only reads", ErrClosed)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("%w: %w", ErrClosed, err)
	}
	// The clock starts before the question, so an answer that was slow, or that
	// the process slept through, is not trusted.
	for tries := 0; time.Since(g.confirmed) >= Window; tries++ {
		if tries == maxTries {
			return fmt.Errorf("%w: Temporal takes more than %s to confirm that this attempt is current; check the worker's connection to it", ErrClosed, Window)
		}
		asked := time.Now()
		if err := g.confirm(ctx); err != nil {
			return fmt.Errorf("%w: %w", ErrClosed, err)
		}
		g.confirmed = asked
	}
	return nil
}
