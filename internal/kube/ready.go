package kube

import (
	"context"
	"fmt"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// Readiness follows some objects until each has been seen ready.
type Readiness struct {
	client  *Client
	pending []spec.ObjectRef
}

// Follow starts with none of the objects seen.
func (c *Client) Follow(refs []spec.ObjectRef) *Readiness {
	return &Readiness{client: c, pending: slices.Clone(refs)}
}

// Check is nil when all are ready, and otherwise a problem.NotYet that names some that are not.
func (r *Readiness) Check(ctx context.Context) error {
	const named = 5
	var unready []string
	for i := 0; i < len(r.pending) && len(unready) < named; {
		ref := r.pending[i]
		reason, err := r.client.whyUnready(ctx, ref)
		switch {
		case err != nil:
			return err
		case reason == "":
			r.pending = slices.Delete(r.pending, i, i+1)
		default:
			unready = append(unready, fmt.Sprintf("%s (%s)", ref, reason))
			i++
		}
	}
	if len(unready) == 0 {
		return nil
	}
	return problem.Await("%s to be ready", text.Some(unready, named))
}

func (c *Client) whyUnready(ctx context.Context, ref spec.ObjectRef) (string, error) {
	object, err := c.Get(ctx, ref)
	switch {
	case err != nil:
		return "", err
	case object == nil && ref.Kind == "Job":
		return "", nil // It has finished, and its time to live is over.
	case object == nil:
		return "it is gone", nil
	}
	result, err := status.Compute(object)
	if err != nil {
		return err.Error(), nil //nolint:nilerr // A status that cannot be read yet is a reason to wait.
	}
	if ref.APIVersion == "batch/v1" && ref.Kind == "Job" {
		return jobState(ref, object, result)
	}
	if result.Status == status.CurrentStatus {
		return "", nil
	}
	if phase, _, _ := unstructured.NestedString(object.Object, "status", "phase"); ref.Kind == "PersistentVolumeClaim" && phase == "Pending" {
		return "", nil // Most EBS claims bind only once a pod needs them, and that pod is awaited.
	}
	return result.Message, nil
}

// jobState waits for a Job's end, where kstatus is content with its start.
func jobState(ref spec.ObjectRef, job *Object, result *status.Result) (string, error) {
	finished, _, _ := unstructured.NestedString(job.Object, "status", "completionTime")
	suspended, _, _ := unstructured.NestedBool(job.Object, "spec", "suspend")
	switch {
	case result.Status == status.FailedStatus:
		return "", problem.New(problem.Failed, "%s failed: %s. Read its pods' logs, delete it, and run again", ref, result.Message)
	case finished != "" || suspended:
		return "", nil
	}
	return "it has not finished", nil
}
