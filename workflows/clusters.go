package workflows

import (
	"cmp"
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// ListState is what ListClusters passes to itself when it continues as new. Callers leave it out.
type ListState struct {
	Status api.Status      `json:"status"`
	List   api.ClusterList `json:"list"`
}

// listRun is one run of ListClusters. The list stays out of the status until it is whole, so that nobody takes a part
// for all of it.
type listRun struct {
	*run.Run
	in   api.ListInput
	list api.ClusterList
	// locations are the accounts' regions that could be listed.
	locations []*location
}

// ListClusters discovers clusters over regions and roles, and describes them in the result's Inventory. It changes
// nothing.
func ListClusters(
	ctx workflow.Context, input validate.Input[api.ListInput], carried *ListState,
) (*api.Result, error) {
	l := &listRun{in: input.Value}
	book := run.Runbook{
		Goal:     l.in.Goal(),
		Cluster:  api.ClusterRef{Name: api.ListName},
		Options:  api.RunOptions{DryRun: true, Timeouts: l.in.Timeouts},
		Validate: input.Validate,
		ContinueAsNew: func(status api.Status) error {
			return workflow.NewContinueAsNewError(ctx, api.ListClustersType, l.in, &ListState{status, l.list})
		},
	}
	if carried != nil && workflow.GetInfo(ctx).ContinuedExecutionRunID != "" {
		l.list = carried.List
		book.CarriedStatus = &carried.Status
	}
	book.Steps = func(ctx workflow.Context, r *run.Run) error {
		l.Run = r
		return run.InOrder(ctx,
			run.When(book.CarriedStatus == nil, l.readList),
			run.When(l.in.Blockers, l.checkNextMinors),
			l.publish,
		)
	}
	return run.Execute(ctx, book)
}

func (l *listRun) readList(ctx workflow.Context) error {
	l.list = api.ClusterList{
		ListedAt: workflow.Now(ctx).UTC(), Regions: l.in.Regions, Tags: l.in.Tags, Clusters: []api.ListedCluster{},
		SurchargeRate: float64(*cmp.Or(l.in.SurchargeRate, new(api.DefaultSurchargeRate))),
	}
	return run.InOrder(ctx, l.findClusters, l.readClusters, l.findOpenRuns)
}

func (l *listRun) findOpenRuns(ctx workflow.Context) error {
	var keys []string
	for _, c := range l.list.Clusters {
		keys = append(keys, c.Key())
	}
	if len(keys) == 0 {
		return nil
	}
	return l.Step(ctx, "Find open runs", func(s run.Step) error {
		var runs activities.OpenRuns
		err := s.Call(ctx, run.AWSRead, l.Timeouts.Connect, acts.FindOpenRuns, &runs, l.locations[0].sources[0], keys)
		if err != nil {
			l.list.Unread = append(l.list.Unread, api.Unread{Part: api.PartOpenRun, Reason: unreadReason(err)})
		}
		if runs.Undecodable > 0 {
			l.list.Notes = append(l.list.Notes, fmt.Sprintf(
				"The worker lacks the encryption key of %s, which the list cannot show.",
				text.Count(runs.Undecodable, "open run")))
		}
		for i, key := range keys {
			l.list.Clusters[i].OpenRun = runs.ByCluster[key]
			// The timer of an earlier cluster of the same name is not this one's.
			if expiry := runs.Timers[key]; expiry != nil && expiry.Preview == l.list.Clusters[i].Preview {
				l.list.Clusters[i].Expiry = expiry
			}
		}
		return ctx.Err()
	})
}

// publish puts the list in the result. Whatever could not be read needs attention.
func (l *listRun) publish(workflow.Context) error {
	slices.SortStableFunc(l.list.Unread, func(a, b api.Unread) int {
		return cmp.Or(cmp.Compare(a.Part, b.Part), cmp.Compare(a.Account, b.Account), cmp.Compare(a.Region, b.Region),
			cmp.Compare(a.Cluster, b.Cluster))
	})
	if err := inventory.Fit(&l.list); err != nil {
		return err
	}
	l.Status.Inventory = &l.list
	l.SuccessMessage = "Listed " + text.Count(len(l.list.Clusters), "cluster")
	if len(l.list.Unread) == 0 {
		return nil
	}
	l.SuccessMessage = "The inventory of " + text.Count(len(l.list.Clusters), "cluster") + " was read"
	consequence := "every cluster is listed, but some lack details"
	if l.list.MayLackClusters() {
		consequence = "the list may lack clusters"
	}
	l.Status.Attention = append(l.Status.Attention, text.Count(len(l.list.Unread), "read")+" failed: "+consequence)
	return nil
}

func unreadReason(err error) string {
	_, message := run.DescribeError(err)
	return inventory.Reason(message)
}
