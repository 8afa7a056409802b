package deploy

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// revisionWork is the objects and hooks that deploying a revision involves.
type revisionWork struct {
	revision *helm.Revision
	// dropped are the objects that only earlier revisions have.
	objects, dropped    []releaseObject
	preHooks, postHooks []releaseHook
}

func (r *releaseItem) loadRevisionWork(revision *helm.Revision) (work revisionWork, err error) {
	work.revision = revision
	work.objects, work.dropped, err = r.compareRevisions(revision)
	if err != nil || revision.IsDeployed() {
		return work, err
	}
	before, after := r.hookEvents()
	work.preHooks, err = r.loadHooks(revision, before)
	if err != nil {
		return work, err
	}
	work.postHooks, err = r.loadHooks(revision, after)
	return work, err
}

// allObjects returns the objects of the revision and of its hooks.
func (work revisionWork) allObjects() []releaseObject {
	return slices.Concat(work.objects, objectsOfHooks(work.preHooks), objectsOfHooks(work.postHooks))
}

func (r *releaseItem) apply(ctx context.Context, old inventory.Record, saveRecord saveRecordFunc) error {
	if err := r.waitForOtherClients(); err != nil {
		return err
	}
	if err := r.mergeStoredValues(); err != nil {
		return err
	}
	if lost := r.checkLostValues(old); lost != nil {
		return problem.New(problem.Refused, "%s: %v; %s", r, lost, storedValuesFix)
	}
	if err := saveRecord(r.buildRecord(old)); err != nil {
		return err
	}
	return r.deploy(ctx, func(*helm.Revision) error { return nil })
}

// deploy brings the cluster to the desired revision. It calls begin once that is rendered, before it is stored.
func (r *releaseItem) deploy(ctx context.Context, begin func(*helm.Revision) error) error {
	if err := r.applyCRDs(ctx); err != nil {
		return err
	}
	revision, err := r.desiredRevision()
	if failure, ok := errors.AsType[renderError](err); ok {
		return problem.New(problem.Failed, "%s does not render: %v. Fix that, then run again", r, failure)
	} else if err != nil {
		return err
	}
	work, err := r.loadRevisionWork(revision)
	if err != nil {
		return err
	}
	if err := begin(revision); err != nil {
		return err
	}
	if revision.IsDeployed() {
		err = r.writeObjects(ctx, work)
	} else {
		err = r.deployRevision(ctx, work)
	}
	if err != nil || !revision.WrittenByEksflow() {
		return err
	}
	return r.history.SupersedeAndPrune()
}

// deployRevision runs a revision's hooks and writes its objects, resuming where an earlier attempt stopped. It never
// rolls back or uninstalls.
func (r *releaseItem) deployRevision(ctx context.Context, work revisionWork) error {
	if err := r.prepareRevision(ctx, work); err != nil {
		return err
	}
	before, after := r.hookEvents()
	if err := r.history.Begin(work.revision); err != nil {
		return err
	}
	err := r.runHooks(ctx, work.revision, before, work.preHooks)
	if err == nil {
		err = r.writeObjects(ctx, work)
	}
	if err == nil {
		err = r.runHooks(ctx, work.revision, after, work.postHooks)
	}
	if err == nil {
		return r.history.MarkDeployed(work.revision)
	}
	// Only a permanent error or a timeout fails the revision. Otherwise it stays pending, and the retry resumes it.
	if _, permanent := errors.AsType[*problem.Error](err); permanent || time.Now().After(r.Deadline) {
		// If this write fails, the next run resumes the pending revision.
		_ = r.history.MarkFailed(work.revision, text.Truncate(r.Secrets.Redact(err.Error()), 500))
	}
	return err
}

// prepareRevision checks that every kind is served and that no object has another owner, and then creates the
// release's Namespace. The checks come first, so that a failure changes nothing.
func (r *releaseItem) prepareRevision(ctx context.Context, work revisionWork) error {
	for _, o := range work.objects {
		if !o.served && !r.definesKindOf(o.ref) {
			// Whether the object is namespaced depends on its kind, so the attempt must start over.
			r.Kube.ResetDiscovery()
			return kube.ClassifyWrite(o.ref, kube.ErrUnknownKind)
		}
		live, err := r.Kube.Get(ctx, o.ref)
		if err == nil && live != nil {
			err = r.checkOwnership(ctx, o, live)
		}
		if err != nil {
			return err
		}
	}
	namespace := namespaceRef(r.id.Namespace)
	if i := slices.IndexFunc(work.objects, func(o releaseObject) bool { return o.ref == namespace }); i >= 0 {
		return r.writeObject(ctx, work.objects[i])
	}
	return r.Poll(func() error { return r.ensureNamespace(ctx, namespace) })
}

// ensureNamespace creates the release's Namespace if it is missing. It returns a problem.NotYet while the Namespace
// is terminating, since no revision can be stored in it.
func (r *releaseItem) ensureNamespace(ctx context.Context, ref api.ObjectRef) error {
	live, err := r.Kube.Get(ctx, ref)
	switch {
	case err != nil:
		return err
	case live != nil && live.GetDeletionTimestamp() != nil:
		return problem.Await("%s to be gone, so that it can be created again", kube.DescribeTerminating(ref, live))
	case live != nil:
		return nil
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ref.Name}}
	_, err = r.Kube.Typed().CoreV1().Namespaces().
		Create(ctx, namespace, metav1.CreateOptions{FieldManager: kube.FieldManager})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// writeObjects creates and updates the revision's objects, deletes the dropped ones, and waits for both.
func (r *releaseItem) writeObjects(ctx context.Context, work revisionWork) error {
	var awaited []api.ObjectRef
	for _, o := range work.objects {
		if err := r.writeObject(ctx, o); err != nil {
			return err
		}
		// Helm does not wait for Jobs either, and one may need a later hook.
		if kube.KindOf(o.ref) != kube.JobKind {
			awaited = append(awaited, o.ref)
		}
	}
	stages, err := r.listObjectsToDelete(ctx, work.dropped, work.allObjects())
	if err != nil {
		return err
	}
	// Delete before waiting for readiness: an old object may hold a port or a volume that its successor needs.
	if err := r.deleteInStages(ctx, stages); err != nil {
		return err
	}
	if err := r.waitForReady(ctx, r.Wait, awaited); err != nil {
		return err
	}
	// Write custom resources again: just after a CRD changes, the API server still prunes its new fields.
	for _, o := range work.objects {
		if !r.definesKindOf(o.ref) {
			continue
		}
		if err := r.writeObject(ctx, o); err != nil {
			return err
		}
	}
	return nil
}
