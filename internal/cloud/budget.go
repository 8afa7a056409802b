package cloud

import (
	"context"

	"golang.org/x/time/rate"
)

// queuedPolls is how many polls may stand in a budget's queue. The rest wait outside it, so polls
// get what other calls leave and, however many runs are waiting, hold those up by only this many turns.
const queuedPolls = 4

type pollKey struct{}

// Polling marks reads that only ask whether a wait is over. They yield to other calls.
func Polling(ctx context.Context) context.Context { return context.WithValue(ctx, pollKey{}, true) }

func isPoll(ctx context.Context) bool { return ctx.Value(pollKey{}) != nil }

// budget is the rate of calls to one account and region. It saves up at most one second's worth.
type budget struct {
	calls *rate.Limiter
	polls chan struct{}
}

func newBudget(callsPerSecond float64) *budget {
	return &budget{calls: rate.NewLimiter(rate.Limit(callsPerSecond), max(1, int(callsPerSecond))), polls: make(chan struct{}, queuedPolls)}
}

// spend returns when a call may be sent.
func (b *budget) spend(ctx context.Context, poll bool) error {
	if poll {
		select {
		case b.polls <- struct{}{}:
			defer func() { <-b.polls }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return b.calls.Wait(ctx)
}
