package activities

import (
	"context"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// Verify waits until the cluster itself meets the expectation, and returns what needs attention besides.
// A node that is starting or leaving gets some minutes to finish before it needs attention.
func (a *Activities) Verify(ctx context.Context, call Call, expect plan.Expectation) ([]string, error) {
	verification := plan.Verification{Expect: expect}
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) ([]string, error) {
		client, err := t.Kube(ctx)
		if err != nil {
			return nil, err
		}
		server, err := client.ServerVersion(ctx)
		if err != nil {
			return nil, err
		}
		state, err := t.State(ctx)
		if err != nil {
			return nil, err
		}
		verdict := verification.Look(spec.MinorOf(server), state)
		switch {
		case len(verdict.Unmet) > 0:
			return nil, problem.Await("%s", strings.Join(verdict.Unmet, "; "))
		case verdict.Settling != "" && time.Since(t.began) < plan.NodeSettleTime && time.Now().Before(t.deadline):
			return nil, errLookAgain{problem.Await("%s", verdict.Settling)}
		}
		return verdict.Attention, nil
	})
}
