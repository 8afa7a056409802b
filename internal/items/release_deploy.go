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

// deployment is the work that a revision still needs.
type deployment struct {
	revision *helm.Revision
	// dropped are the objects that only earlier revisions have.
	objects, dropped []releaseObject
	before, after    []releaseHook
}

func (r *releaseItem) deploymentOf(revision *helm.Revision) (d deployment, err error) {
	d.revision = revision
	if d.objects, d.dropped, err = r.compare(revision); err != nil || revision.Deployed() {
		return d, err
	}
	before, after := r.events()
	if d.before, err = r.hooksOf(revision, before); err != nil {
		return d, err
	}
	d.after, err = r.hooksOf(revision, after)
	return d, err
}

// staying are the objects of the revision and of its hooks.
func (d deployment) staying() []releaseObject {
	return slices.Concat(d.objects, objectsOfHooks(d.before), objectsOfHooks(d.after))
}

func (r *releaseItem) apply(ctx context.Context, old inventory.Record, register func(inventory.Record) error) error {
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

// deploy carries a revision through, from wherever an earlier attempt left it. It never rolls back or uninstalls.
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
	// After any other error the revision stays pending, for the retry to go on with.
	if _, permanent := errors.AsType[*problem.Error](err); permanent || time.Now().After(r.Deadline) {
		_ = r.history.Fail(d.revision, text.Clip(r.Secrets.Redact(err.Error()), 500)) // A pending one is taken up as well.
	}
	return err
}

// prepare makes the namespace, after checking all that can stop a revision before it has changed anything.
func (r *releaseItem) prepare(ctx context.Context, d deployment) error {
	for _, o := range d.objects {
		if !o.served && !r.defines(o.ref) {
			// Its namespace depends on its kind, so the attempt starts over.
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
	own := r.namespace()
	if i := slices.IndexFunc(d.objects, func(o releaseObject) bool { return o.ref == own }); i >= 0 {
		return r.write(ctx, d.objects[i])
	}
	namespaces := r.Kube.Typed().CoreV1().Namespaces()
	_, err := namespaces.Get(ctx, own.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: own.Name}}
		_, err = namespaces.Create(ctx, namespace, metav1.CreateOptions{FieldManager: kube.FieldManager})
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// writeObjects creates and changes the revision's objects, deletes the dropped ones, and waits for both.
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
	// An old object may hold a port or a volume that its successor needs, so it does not wait for that to be ready.
	if err := r.deleteInStages(ctx, going); err != nil {
		return err
	}
	if err := r.awaitReady(ctx, r.Wait, awaited); err != nil {
		return err
	}
	// For a moment after a CRD has changed, the server still drops the fields that it has gained.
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
