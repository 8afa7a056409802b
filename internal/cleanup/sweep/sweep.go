// Package sweep is the AWS side of a teardown. It lists the resources that a cluster's controllers created, deletes
// those that may be deleted, and reports those that remain.
package sweep

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Sweeper deletes the resources that a deleted cluster left behind. It lists everything once, polls the resources to
// delete by ID, and lists everything again at the end.
type Sweeper struct {
	cluster string
	request teardown.SweepIntent
	// pending has the resources to delete that still existed at the last pass.
	pending []teardown.AWSResource
	// refusals has AWS's last reason for not deleting each resource, by ID.
	refusals map[string]string
	// denied has the IDs of the resources that the worker may not delete, so that waiting will not help.
	denied map[string]bool
}

// New returns a Sweeper for one cluster.
func New(cluster string, request teardown.SweepIntent) *Sweeper {
	return &Sweeper{cluster: cluster, request: request, refusals: map[string]string{}, denied: map[string]bool{}}
}

// Pass sends one round of deletes, and returns a problem.NotYet while any is pending. Otherwise it returns every
// surviving resource. Once expired, a resource that could not be deleted is a survivor and not an error.
func (s *Sweeper) Pass(ctx context.Context, session *aws.Session, expired bool) ([]api.Survivor, error) {
	giveUp := expired && len(s.pending) > 0
	resources, err := Refresh(ctx, session, s.pending)
	if err != nil {
		return nil, err
	}
	toDelete, survivors := teardown.Sweep(s.cluster, s.request.Volumes, resources)
	if giveUp || len(s.withoutDenied(toDelete)) == 0 {
		resources, err = s.listAll(ctx, session)
		if err != nil {
			return nil, err
		}
		toDelete, survivors = teardown.Sweep(s.cluster, s.request.Volumes, resources)
	}
	s.pending = s.withoutDenied(toDelete)
	if giveUp || len(s.pending) == 0 {
		related, err := FindRelated(ctx, session, s.cluster, s.request.Related)
		return plan.MergeSurvivors(append(survivors, s.asLeaks(toDelete)...), related), err
	}
	var names []string
	for _, resource := range s.pending {
		if err := s.delete(ctx, session, resource); err != nil {
			return nil, err
		}
		names = append(names, strings.TrimSuffix(resource.String()+": "+s.refusals[resource.ID], ": "))
	}
	return nil, problem.Await("these to be gone: %s", text.JoinFirst(names, 3))
}

func (s *Sweeper) listAll(ctx context.Context, session *aws.Session) ([]teardown.AWSResource, error) {
	resources, err := List(ctx, session, s.cluster)
	if err != nil {
		return nil, err
	}
	approved, err := Volumes(ctx, session, s.request.Volumes)
	if err != nil {
		return nil, err
	}
	// Check after listing, so that nothing in the list can belong to a new cluster of the same name.
	if _, err := session.Cluster(ctx, s.cluster); !aws.IsNotFound(err) {
		return nil, cmp.Or(err, RecreatedError(s.cluster))
	}
	return append(resources, approved...), nil
}

// RecreatedError returns the error for a teardown that finds a new cluster with the old one's name.
func RecreatedError(cluster string) error {
	return problem.New(problem.Refused, "a cluster named %s has been made since this run began, and its resources "+
		"cannot be told apart from the old one's; start a new run if you mean the new one", cluster)
}

func (s *Sweeper) withoutDenied(resources []teardown.AWSResource) []teardown.AWSResource {
	return slices.DeleteFunc(slices.Clone(resources), func(resource teardown.AWSResource) bool {
		return s.denied[resource.ID]
	})
}

// asLeaks returns resources that should have been deleted as unintended survivors.
func (s *Sweeper) asLeaks(resources []teardown.AWSResource) (leaks []api.Survivor) {
	for _, resource := range resources {
		reason := cmp.Or(s.refusals[resource.ID], "it was still being deleted")
		if resource.Managed {
			reason = "Auto Mode manages it, and EKS has not deleted it. " +
				"EC2 may list it only with --include-managed-resources"
		}
		leaks = append(leaks, api.Survivor{Kind: resource.Kind, ID: resource.ID, Reason: reason})
	}
	return leaks
}

// delete requests one deletion. It records a refusal, and returns only errors that are worth a retry.
func (s *Sweeper) delete(ctx context.Context, session *aws.Session, resource teardown.AWSResource) error {
	if resource.Deleting || resource.Managed {
		return nil
	}
	err := sendDelete(ctx, session, resource)
	if err == nil || aws.IsAnyNotFound(err) {
		delete(s.refusals, resource.ID)
		return nil
	}
	reason, refused := aws.RefusalReason(err)
	if !refused {
		return err
	}
	s.refusals[resource.ID] = text.Truncate(reason, 300)
	s.denied[resource.ID] = aws.IsDenied(err)
	return nil
}
