package kube

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// statusGrace is how long to wait for a new custom resource's first status. Many controllers never write one.
const statusGrace = 20 * time.Second

// ReadinessCheck checks some objects repeatedly, until each has been seen ready once.
type ReadinessCheck struct {
	client  *Client
	pending []api.ObjectRef
	// statusDeadline is when a missing status stops being a reason to wait.
	statusDeadline time.Time
}

// NewReadinessCheck starts a readiness check of some objects.
func (c *Client) NewReadinessCheck(refs []api.ObjectRef) *ReadinessCheck {
	return &ReadinessCheck{client: c, pending: slices.Clone(refs), statusDeadline: time.Now().Add(statusGrace)}
}

// Within shortens the wait for a first status, so that it does not use up a short timeout.
func (r *ReadinessCheck) Within(deadline time.Time) *ReadinessCheck {
	r.statusDeadline = time.Now().Add(min(statusGrace, time.Until(deadline)/2))
	return r
}

// Check returns nil when all objects are ready, and otherwise a problem.NotYet that names some that are not.
func (r *ReadinessCheck) Check(ctx context.Context) error {
	const maxNamed = 5
	var unready []string
	for i := 0; i < len(r.pending) && len(unready) < maxNamed; {
		ref := r.pending[i]
		reason, err := r.whyUnready(ctx, ref)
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
	return problem.Await("%s to be ready", text.JoinFirst(unready, maxNamed))
}

func (r *ReadinessCheck) whyUnready(ctx context.Context, ref api.ObjectRef) (string, error) {
	object, err := r.client.Get(ctx, ref)
	switch {
	case err != nil:
		return "", err
	case KindOf(ref) == JobKind:
		return r.client.CheckJob(ctx, ref, object)
	case object == nil:
		return "it is gone", nil
	case object.GetDeletionTimestamp() != nil:
		return strings.Join(append([]string{"it is being deleted"}, terminationCauses(object)...), "; "), nil
	case !IsCustom(ref):
		return whyBuiltInUnready(ref, object)
	}
	reported, _ := object.Object["status"].(map[string]any)
	if len(reported) == 0 && time.Now().Before(r.statusDeadline) &&
		time.Since(object.GetCreationTimestamp().Time) < statusGrace {
		if expected, err := r.client.hasSubresource(ref, "status"); expected || err != nil {
			return "its controller has written no status yet", err
		}
	}
	return whyCustomUnready(ref, object)
}

func whyBuiltInUnready(ref api.ObjectRef, object *Object) (string, error) {
	switch kind, phase := KindOf(ref), stringAt(object, "status", "phase"); {
	case kind == claimKind && phase == string(corev1.ClaimPending):
		return "", nil // Most EBS claims bind only once a pod needs them, and that pod is awaited.
	case kind == podKind && phase == string(corev1.PodFailed):
		return "", problem.New(problem.Failed, "%s failed. Read its logs, delete it, and run again", ref)
	}
	result, err := status.Compute(object)
	if err != nil {
		return err.Error(), nil //nolint:nilerr // A status that cannot be read yet is a reason to wait.
	}
	if result.Status == status.CurrentStatus {
		return "", nil
	}
	return result.Message, nil
}

// unreadyPhases are the phases with which custom resources commonly say that they are not ready.
var unreadyPhases = []string{
	"pending", "creating", "initializing", "provisioning", "progressing", "degraded", "failed", "error",
}

// whyCustomUnready says why a custom resource is not ready, and is empty if it is. It uses the generation and
// conditions, as kstatus does, and the phase if Ready is not True.
func whyCustomUnready(ref api.ObjectRef, object *Object) (string, error) {
	observed, hasGeneration := observedGeneration(object)
	if hasGeneration && observed != object.GetGeneration() {
		return fmt.Sprintf("its controller has not seen generation %d yet", object.GetGeneration()), nil
	}
	unstructured.RemoveNestedField(object.Object, "status", "observedGeneration")
	// A status that kstatus cannot read may still have a phase.
	if result, err := status.Compute(object); err == nil && result.Status != status.CurrentStatus {
		return result.Message, nil
	}
	phase := stringAt(object, "status", "phase")
	message := stringAt(object, "status", "message")
	reason := withMessage("its phase is "+phase, message)
	switch rollout := KindOf(ref) == rolloutKind; {
	case isConditionTrue(object, "Ready"):
	// An invalid spec may only refer to a Service that has yet to be created.
	case rollout && phase == "Degraded" && !strings.HasPrefix(message, "InvalidSpec"):
		return "", problem.New(problem.Failed, "%s failed: %s. Fix that, and run again", ref, reason)
	case rollout && phase == "Paused":
		return reason + "; promote it, or set wait: false", nil
	case slices.Contains(unreadyPhases, strings.ToLower(phase)):
		return reason, nil
	}
	return "", nil
}

// observedGeneration returns status.observedGeneration, also where it is a string, as in Argo Rollouts.
func observedGeneration(object *Object) (generation int64, ok bool) {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "observedGeneration")
	generation, err := strconv.ParseInt(fmt.Sprint(value), 10, 64)
	return generation, err == nil
}
