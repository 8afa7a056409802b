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
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// statusGrace is how long a new custom resource's controller has to write a first status. Many never write one.
const statusGrace = 20 * time.Second

// Readiness follows some objects until each has been seen ready.
type Readiness struct {
	client  *Client
	pending []spec.ObjectRef
	// statusDue is when the lack of a status stops being a reason to wait.
	statusDue time.Time
}

// Follow starts with none of the objects seen.
func (c *Client) Follow(refs []spec.ObjectRef) *Readiness {
	return &Readiness{client: c, pending: slices.Clone(refs), statusDue: time.Now().Add(statusGrace)}
}

// Within keeps the wait for a first status from using up a short timeout.
func (r *Readiness) Within(deadline time.Time) *Readiness {
	r.statusDue = time.Now().Add(min(statusGrace, time.Until(deadline)/2))
	return r
}

// Check is nil when all are ready, and otherwise a problem.NotYet that names some that are not.
func (r *Readiness) Check(ctx context.Context) error {
	const named = 5
	var unready []string
	for i := 0; i < len(r.pending) && len(unready) < named; {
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
	return problem.Await("%s to be ready", text.Some(unready, named))
}

func (r *Readiness) whyUnready(ctx context.Context, ref spec.ObjectRef) (string, error) {
	object, err := r.client.Get(ctx, ref)
	switch {
	case err != nil:
		return "", err
	case KindOf(ref) == JobKind:
		reason, err := JobState(ref, object)
		if reason == "" {
			return "", err
		}
		return r.client.WhyUnfinished(ctx, object)
	case object == nil:
		return "it is gone", nil
	case object.GetDeletionTimestamp() != nil:
		return strings.Join(append([]string{"it is being deleted"}, terminationCauses(object)...), "; "), nil
	case !IsCustom(ref):
		return builtInState(ref, object)
	}
	reported, _ := object.Object["status"].(map[string]any)
	if len(reported) == 0 && time.Now().Before(r.statusDue) && time.Since(object.GetCreationTimestamp().Time) < statusGrace {
		if expected, err := r.client.hasSubresource(ref, "status"); expected || err != nil {
			return "its controller has written no status yet", err
		}
	}
	return customState(ref, object)
}

func builtInState(ref spec.ObjectRef, object *Object) (string, error) {
	switch kind, phase := KindOf(ref), textAt(object, "status", "phase"); {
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

// unsettledPhases are the words in which custom resources commonly say that they are not ready.
var unsettledPhases = []string{"pending", "creating", "initializing", "provisioning", "progressing", "degraded", "failed", "error"}

// customState goes by generation and conditions, as kstatus does, and by the phase where there is no Ready condition.
func customState(ref spec.ObjectRef, object *Object) (string, error) {
	observed, numbered := observedGeneration(object)
	if numbered && observed != object.GetGeneration() {
		return fmt.Sprintf("its controller has not seen generation %d yet", object.GetGeneration()), nil
	}
	unstructured.RemoveNestedField(object.Object, "status", "observedGeneration")
	// A status that kstatus cannot read has a shape of its own, and may still have a phase.
	if result, err := status.Compute(object); err == nil && result.Status != status.CurrentStatus {
		return result.Message, nil
	}
	phase, message := textAt(object, "status", "phase"), textAt(object, "status", "message")
	reason := withMessage("its phase is "+phase, message)
	switch rollout := KindOf(ref) == rolloutKind; {
	case isTrue(object, "Ready"):
	// An invalid spec may only lack a Service that is on its way.
	case rollout && phase == "Degraded" && !strings.HasPrefix(message, "InvalidSpec"):
		return "", problem.New(problem.Failed, "%s failed: %s. Fix that, and run again", ref, reason)
	case rollout && phase == "Paused":
		return reason + "; promote it, or set wait: false", nil
	case slices.Contains(unsettledPhases, strings.ToLower(phase)):
		return reason, nil
	}
	return "", nil
}

// observedGeneration also reads a number that is written as text, as Argo Rollouts does.
func observedGeneration(object *Object) (generation int64, numbered bool) {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "observedGeneration")
	generation, err := strconv.ParseInt(fmt.Sprint(value), 10, 64)
	return generation, err == nil
}
