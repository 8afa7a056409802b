package items

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/helm"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// revisionWork is the objects and hooks that deploying a revision involves.
type deployment struct {
	revision *helm.Revision
	// dropped are the objects that only earlier revisions have.
	objects, dropped []releaseObject
	before, after    []releaseHook
}

func (r *releaseItem) deploymentOf(revision *helm.Revision) (d deployment, err error) {
	d.revision = revision
	d.objects, d.dropped, err = r.compare(revision)
	if err != nil || revision.Deployed() {
		return d, err
	}
	before, after := r.events()
	d.before, err = r.hooksOf(revision, before)
	if err != nil {
		return d, err
	}
	d.after, err = r.hooksOf(revision, after)
	return d, err
}

// allObjects returns the objects of the revision and of its hooks.
func (d deployment) staying() []releaseObject {
	return slices.Concat(d.objects, objectsOfHooks(d.before), objectsOfHooks(d.after))
}

func (r *releaseItem) apply(ctx context.Context, old inventory.Record, register saveRecordFunc) error {
	if err := r.awaitTurn(); err != nil {
		return err
	}
	if err := r.settleValues(); err != nil {
		return err
	}
	if lost := r.lostValues(old); lost != nil {
		return problem.New(problem.Refused, "%s: %v; %s", r, lost, storedValuesFix)
	}
	if err := register(r.record(old)); err != nil {
		return err
	}
	if err := r.applyCRDs(ctx); err != nil {
		return err
	}
	revision, err := r.revision()
	if failure, ok := errors.AsType[chartError](err); ok {
		return problem.New(problem.Failed, "%s does not render: %v. Fix that, then run again", r, failure)
	} else if err != nil {
		return err
	}
	d, err := r.deploymentOf(revision)
	if err != nil {
		return err
	}
	if revision.Deployed() {
		err = r.writeObjects(ctx, d)
	} else {
		err = r.deploy(ctx, d)
	}
	if err != nil || !revision.Ours() {
		return err
	}
	return r.history.Tidy()
}

// deployRevision runs a revision's hooks and writes its objects, resuming where an earlier attempt stopped. It never
// rolls back or uninstalls.
func (r *releaseItem) deploy(ctx context.Context, d deployment) error {
	if err := r.prepare(ctx, d); err != nil {
		return err
	}
	before, after := r.events()
	if err := r.history.Begin(d.revision); err != nil {
		return err
	}
	err := r.runHooks(ctx, d.revision, before, d.before)
	if err == nil {
		err = r.writeObjects(ctx, d)
	}
	if err == nil {
		err = r.runHooks(ctx, d.revision, after, d.after)
	}
	if err == nil {
		return r.history.Succeed(d.revision)
	}
	// Only a permanent error or a timeout fails the revision. Otherwise it stays pending, and the retry resumes it.
	if _, permanent := errors.AsType[*problem.Error](err); permanent || time.Now().After(r.Deadline) {
		_ = r.history.Fail(d.revision, text.Clip(r.Secrets.Redact(err.Error()), 500)) // If this write fails, the next run resumes the pending revision.
	}
	return err
}

// prepareRevision checks that every kind is served and that no object has another owner, and then creates the
// release's Namespace. The checks come first, so that a failure changes nothing.
func (r *releaseItem) prepare(ctx context.Context, d deployment) error {
	for _, o := range d.objects {
		if !o.served && !r.defines(o.ref) {
			// Whether the object is namespaced depends on its kind, so the attempt must start over.
			r.Kube.Rediscover()
			return explain(o.ref, kube.ErrUnknownKind)
		}
		live, err := r.Kube.Get(ctx, o.ref)
		if err == nil && live != nil {
			err = r.requireOwn(ctx, o, live)
		}
		if err != nil {
			return err
		}
	}
	own := namespaceRef(r.id.Namespace)
	if i := slices.IndexFunc(d.objects, func(o releaseObject) bool { return o.ref == own }); i >= 0 {
		return r.write(ctx, d.objects[i])
	}
	return r.Await(func() error { return r.ensureNamespace(ctx, own) })
}

// ensureNamespace creates the release's Namespace if it is missing. It returns a problem.NotYet while the Namespace
// is terminating, since no revision can be stored in it.
func (r *releaseItem) ensureNamespace(ctx context.Context, ref spec.ObjectRef) error {
	live, err := r.Kube.Get(ctx, ref)
	switch {
	case err != nil:
		return err
	case live != nil && live.GetDeletionTimestamp() != nil:
		return problem.Await("%s to be gone, so that it can be created again", kube.Lingering(ref, live))
	case live != nil:
		return nil
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ref.Name}}
	_, err = r.Kube.Typed().CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{FieldManager: kube.FieldManager})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// writeObjects creates and updates the revision's objects, deletes the dropped ones, and waits for both.
func (r *releaseItem) writeObjects(ctx context.Context, d deployment) error {
	var awaited []spec.ObjectRef
	for _, o := range d.objects {
		if err := r.write(ctx, o); err != nil {
			return err
		}
		// Helm does not wait for Jobs either, and one may need a later hook.
		if kube.KindOf(o.ref) != kube.JobKind {
			awaited = append(awaited, o.ref)
		}
	}
	going, err := r.toDelete(ctx, d.dropped, d.staying())
	if err != nil {
		return err
	}
	// Delete before waiting for readiness: an old object may hold a port or a volume that its successor needs.
	if err := r.deleteInStages(ctx, going); err != nil {
		return err
	}
	if err := r.awaitReady(ctx, r.Wait, awaited); err != nil {
		return err
	}
	// Write custom resources again: just after a CRD changes, the API server still prunes its new fields.
	for _, o := range d.objects {
		if !r.defines(o.ref) {
			continue
		}
		if err := r.write(ctx, o); err != nil {
			return err
		}
	}
	return nil
}
