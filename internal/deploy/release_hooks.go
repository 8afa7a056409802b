package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// releaseHook is a hook at one event.
type releaseHook struct {
	helm.Hook
	event   helm.Event
	objects []releaseObject
}

// loadHooks returns the hooks that an event has yet to run, and adds the kinds that they define to definedKinds.
func (r *release) loadHooks(revision *helm.Revision, event helm.Event) (hooks []releaseHook, err error) {
	stored, err := revision.PendingHooks(event)
	if err != nil {
		return nil, problem.New(problem.Refused, "revision %d of %s cannot be read: %v", revision.Number(), r, err)
	}
	for _, hook := range stored {
		for _, object := range hook.Objects {
			r.definedKinds = append(r.definedKinds, kube.DefinitionsIn(object)...)
		}
		objects, err := r.resolveNamespaces(hook.Objects)
		if err != nil {
			return nil, err
		}
		hooks = append(hooks, releaseHook{Hook: hook, event: event, objects: objects})
	}
	return hooks, nil
}

func objectsOfHooks(hooks []releaseHook) (objects []releaseObject) {
	for _, hook := range hooks {
		objects = append(objects, hook.objects...)
	}
	return objects
}

// isJobOrPod reports whether the object is of a kind whose completion a hook waits for.
func (o releaseObject) isJobOrPod() bool {
	return kube.KindOf(o.ref) == kube.JobKind || o.ref.APIVersion == "v1" && o.ref.Kind == "Pod"
}

// hasSucceeded reports whether o is a Job or pod that an earlier attempt saw succeed.
func (h releaseHook) hasSucceeded(o releaseObject) bool {
	return o.isJobOrPod() && h.Phase() == helm.Succeeded
}

// hasStarted reports whether the hook is running or has succeeded, in which case live objects with its names belong to
// this revision.
func (h releaseHook) hasStarted() bool {
	return h.Phase() == helm.Running || h.Phase() == helm.Succeeded
}

// hookMayReplace reports whether a hook may use a live object's name: the object is a hook's or the release's, and so
// can be deleted, or is a CRD, which is left in place.
func (r *release) hookMayReplace(live *kube.Object) bool {
	return helm.IsHook(live) || r.owns(live) || live.GetKind() == crdKind
}

// listHookDeletions returns what a hook deletes, or nil if the guard's rule for hooks covers all of it. live may be
// nil.
func (r *release) listHookDeletions(
	ctx context.Context, hook releaseHook, o releaseObject, live *kube.Object,
) ([]api.Deletion, error) {
	deletedOnSuccess := hook.HasDeletePolicy(helm.AfterSuccess)
	switch {
	case r.Kube == nil, o.ref.Kind == crdKind, hook.hasStarted() && !deletedOnSuccess:
		return nil, nil
	case live == nil && deletedOnSuccess && o.ref.Kind == "PersistentVolumeClaim":
		live = o.object
	case live == nil:
		return nil, nil
	}
	deletions, err := r.Kube.Deletions(ctx, live)
	if helm.IsHook(live) && !slices.ContainsFunc(deletions, func(d api.Deletion) bool { return d.Data != "" }) {
		return nil, err
	}
	return deletions, err
}

// runHooks runs an event's hooks in order. Their progress is stored with the revision, so each runs once.
func (r *release) runHooks(ctx context.Context, revision *helm.Revision, event helm.Event, hooks []releaseHook) error {
	if len(hooks) == 0 {
		return nil
	}
	for i, hook := range hooks {
		err := r.runHook(ctx, revision, hook)
		if err != nil && hook.Phase() == helm.Failed {
			// Store the failure first, because the delete policy may remove the Job that shows it.
			if r.history.Save(revision) == nil && r.deleteHooks(ctx, hooks[i:i+1], helm.AfterFailure) == nil {
				_ = r.deleteHooks(ctx, hooks[:i], helm.AfterSuccess) // The hook's failure is the error to report.
			}
		}
		if err != nil {
			return err
		}
	}
	if err := r.deleteHooks(ctx, hooks, helm.AfterSuccess); err != nil {
		return err
	}
	revision.MarkHooksDone(event)
	return r.history.Save(revision)
}

func (r *release) runHook(ctx context.Context, revision *helm.Revision, hook releaseHook) error {
	hasJobOrPod := slices.ContainsFunc(hook.objects, releaseObject.isJobOrPod)
	if hasJobOrPod && hook.Phase() == helm.Succeeded {
		return r.restoreHookTTL(ctx, hook)
	}
	if !hook.hasStarted() {
		if err := r.deleteHook(ctx, hook); err != nil {
			return err
		}
		hook.SetPhase(helm.Running)
		if err := r.saveIf(hasJobOrPod, revision); err != nil {
			return err
		}
	}
	for _, o := range hook.objects {
		if err := r.createHookAndWait(ctx, hook, o); err != nil {
			return err
		}
	}
	hook.SetPhase(helm.Succeeded)
	if err := r.saveIf(hasJobOrPod, revision); err != nil {
		return err
	}
	return r.restoreHookTTL(ctx, hook)
}

const ttlField = "ttlSecondsAfterFinished"

// withoutTTL returns a copy of a hook's object with no TTL, so that a Job is not collected before its result is
// stored.
func withoutTTL(o releaseObject) *kube.Object {
	object := o.object.DeepCopy()
	if o.isJobOrPod() {
		unstructured.RemoveNestedField(object.Object, "spec", ttlField)
	}
	return object
}

// restoreHookTTL gives a hook's Jobs the TTL that they were created without.
func (r *release) restoreHookTTL(ctx context.Context, hook releaseHook) error {
	for _, o := range hook.objects {
		seconds, given, _ := unstructured.NestedInt64(o.object.Object, "spec", ttlField)
		if !given || !o.isJobOrPod() || hook.HasDeletePolicy(helm.AfterSuccess) {
			continue
		}
		_, err := r.Kube.MergePatch(ctx, o.ref, fmt.Appendf(nil, `{"spec":{%q:%d}}`, ttlField, seconds), helmWrite)
		if kube.IgnoreNotFound(err) != nil {
			return kube.ClassifyWrite(o.ref, err)
		}
	}
	return nil
}

// saveIf stores the revision if needed. Hooks that only create an object skip this write, and their phase is stored
// with the next Job's.
func (r *release) saveIf(needed bool, revision *helm.Revision) error {
	if !needed {
		return nil
	}
	return r.history.Save(revision)
}

// createHookAndWait creates a hook's object unless it exists, and waits for a Job or pod to finish.
func (r *release) createHookAndWait(ctx context.Context, hook releaseHook, o releaseObject) error {
	seen := false
	return r.Poll(func() error {
		live, err := r.Kube.Get(ctx, o.ref)
		switch {
		case err != nil || live != nil:
		case seen:
			hook.SetPhase(helm.Failed)
			return problem.New(problem.Failed, "%s was deleted before its result was seen. "+
				"Find out whether it did its work before you run again", r.describeHook(hook, o))
		default:
			live, err = r.Kube.Create(ctx, o.ref, withoutTTL(o), helmWrite)
		}
		if errors.Is(err, kube.ErrUnknownKind) {
			r.Kube.ResetDiscovery()
		}
		if err != nil || !o.isJobOrPod() {
			return kube.ClassifyWrite(o.ref, r.Kube.ExplainTerminatingNamespace(ctx, o.ref, err))
		}
		seen = true
		switch kube.FinalPhase(live) {
		case corev1.PodSucceeded:
			return nil
		case corev1.PodFailed:
			hook.SetPhase(helm.Failed)
			return problem.New(problem.Failed,
				"%s failed. Nothing was rolled back; read its logs, fix the cause and run again",
				r.describeHook(hook, o))
		default:
			why, err := r.Kube.WhyUnfinished(ctx, live)
			return cmp.Or(err, problem.Await("%s to finish (%s)", r.describeHook(hook, o), why))
		}
	})
}

func (r *release) describeHook(hook releaseHook, o releaseObject) string {
	return fmt.Sprintf("%s, a %s hook of %s,", o.ref, hook.event, r)
}

// deleteHooks deletes the objects of the hooks that have the given delete policy, in reverse order.
func (r *release) deleteHooks(ctx context.Context, hooks []releaseHook, policy helm.DeletePolicy) error {
	for _, hook := range slices.Backward(hooks) {
		if !hook.HasDeletePolicy(policy) {
			continue
		}
		if err := r.deleteHook(ctx, hook); err != nil {
			return err
		}
	}
	return nil
}

// deleteHook deletes the objects with a hook's names, and waits until they are gone. As in Helm, a CRD stays.
func (r *release) deleteHook(ctx context.Context, hook releaseHook) error {
	var deleted []api.ObjectRef
	for _, o := range hook.objects {
		live, err := r.Kube.Get(ctx, o.ref)
		switch {
		case err != nil:
			return err
		case live == nil, o.ref.Kind == crdKind, slices.Contains(r.keep, plan.RefOf(o.ref)):
			continue
		case !r.hookMayReplace(live):
			return problem.New(problem.Refused,
				"%s has the same name as an object that no hook created. Delete that object, then run again",
				r.describeHook(hook, o))
		}
		if err := r.deleteObject(ctx, live); err != nil {
			return err
		}
		deleted = append(deleted, o.ref)
	}
	return r.waitForDeletion(ctx, deleted)
}
