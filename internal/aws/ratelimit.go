package aws

import (
	"context"

	"golang.org/x/time/rate"
)

// maxQueuedPolls is how many polls may queue at a rate limiter. Other polls wait outside the queue, so however many
// runs are polling, they delay any other call by at most this many turns.
const maxQueuedPolls = 4

type pollKey struct{}

// Polling marks the reads under ctx as polls, which have a lower priority than other calls.
func Polling(ctx context.Context) context.Context { return context.WithValue(ctx, pollKey{}, true) }

func isPoll(ctx context.Context) bool { return ctx.Value(pollKey{}) != nil }

// rateLimiter limits the calls to one account and region. Its burst is one second's worth of calls.
type rateLimiter struct {
	calls *rate.Limiter
	polls chan struct{}
}

func newRateLimiter(callsPerSecond float64) *rateLimiter {
	return &rateLimiter{
		calls: rate.NewLimiter(rate.Limit(callsPerSecond), max(1, int(callsPerSecond))),
		polls: make(chan struct{}, maxQueuedPolls),
	}
}

// wait blocks until a call may be sent.
func (l *rateLimiter) wait(ctx context.Context, poll bool) error {
	if poll {
		select {
		case l.polls <- struct{}{}:
			defer func() { <-l.polls }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return l.calls.Wait(ctx)
}
