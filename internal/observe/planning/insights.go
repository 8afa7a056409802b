package planning

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/preflight"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// maxNodesInterval is the longest time between two lists of the nodes, during a roll that may take hours.
const maxNodesInterval = 15 * time.Second

// RefreshRequest says when to begin a refresh of insights. The zero value means now.
type RefreshRequest struct {
	// Target, if set, makes a refresh needless once the control plane has reached it.
	Target api.Version `json:"target,omitempty"`
	// NodesOn, if set, puts the refresh off until no node is on an older version.
	NodesOn api.Version `json:"nodesOn,omitempty"`
}

// Refresher is one attempt at beginning a refresh.
type Refresher struct {
	Request RefreshRequest

	nextList time.Time
	version  api.Version
	starter  *preflight.RefreshStarter
}

// Poll returns a problem.NotYet until the refresh has begun. It returns the zero value if none is needed.
func (r *Refresher) Poll(ctx context.Context, attempt *step.Attempt) (refresh preflight.Refresh, err error) {
	if r.starter == nil {
		if err := r.checkNodes(ctx, attempt); err != nil {
			return refresh, err
		}
		cluster, err := attempt.Describe(ctx)
		if err != nil {
			return refresh, err
		}
		r.version = api.MinorOf(aws.ToString(cluster.Version))
		if target := r.Request.Target; target != 0 && r.version >= target {
			return refresh, nil
		}
		r.starter = preflight.NewRefreshStarter(attempt.Name)
	}
	startedAt, err := r.starter.Poll(ctx, attempt.AWS)
	return preflight.Refresh{StartedAt: startedAt, Version: r.version}, err
}

func (r *Refresher) checkNodes(ctx context.Context, attempt *step.Attempt) error {
	if r.Request.NodesOn == 0 {
		return nil
	}
	if !time.Now().Before(r.nextList) {
		nodes, err := attempt.ListNodes(ctx, "")
		if err != nil || !slices.ContainsFunc(nodes, func(n plan.Node) bool { return n.Kubelet < r.Request.NodesOn }) {
			return err
		}
		r.nextList = time.Now().Add(min(max(attempt.Elapsed()/30, time.Second), maxNodesInterval))
	}
	return problem.Await("every node to be on %s", r.Request.NodesOn)
}
