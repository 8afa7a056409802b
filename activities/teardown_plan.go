package activities

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// PlanTeardown observes what there is of the cluster, and plans.
func (a *Activities) PlanTeardown(ctx context.Context, call Call, options spec.TeardownOptions, blind bool) (*plan.Plan, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (*plan.Plan, error) {
		remains, err := t.Remains(ctx, options, blind)
		switch {
		case err != nil:
			return nil, err
		case !remains.Exists:
			remains.Identity.ARN = t.clusterARN()
		case call.Identity.ARN == "":
			return nil, t.namesake()
		}
		remains.Principal = t.principal()
		if err := t.surveyItems(ctx, &remains); err != nil {
			return nil, err
		}
		return plan.ForTeardown(options, remains), nil
	})
}

// surveyItems reads what removing each of eksflow's items deletes, and what that needs.
func (t *attempt) surveyItems(ctx context.Context, remains *plan.Remains) error {
	if len(remains.Records) == 0 {
		return nil
	}
	w, err := t.work(ctx, false)
	if err != nil {
		return err
	}
	records, err := inventory.In(w.Kube).All(ctx)
	if err != nil {
		return err
	}
	for _, record := range records {
		hooked, err := w.HasDeleteHooks(ctx, record.ID)
		switch {
		case err != nil:
			return err
		case hooked:
			remains.Hooked = append(remains.Hooked, record.ID)
		case record.Patch != nil && record.Patch.Target.Namespace == metav1.NamespaceSystem:
			remains.SystemPatches = append(remains.SystemPatches, record.ID)
		}
	}
	return t.planRemovals(ctx, remains.Records, nil)
}

func (t *attempt) namesake() error {
	return problem.New(problem.Refused, "a cluster named %s has been made since this run began, and its things "+
		"cannot be told from the old one's; start a new run if you mean the new one", t.Name)
}
