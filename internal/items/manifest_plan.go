package items

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
)

func (m *manifestItem) survey(ctx context.Context, r *report, old inventory.Record) (inventory.Record, error) {
	r.Kind = plan.ApplyManifest
	r.change.Title = "Apply manifest " + m.Name
	if err := m.locate(); err != nil {
		return old, err
	}
	record, err := m.record(old)
	if err != nil {
		return old, err
	}
	ran, err := m.jobsThatRan(ctx, old)
	if err != nil {
		return old, err
	}
	for _, o := range m.objects {
		claimed := o.ref
		if o.unknown != nil {
			claimed.Namespace = cmp.Or(claimed.Namespace, m.Namespace) // Its scope is unknown too.
		}
		r.objects = append(r.objects, claimed)
		if ran[o.ref.Key()] != "" {
			err = m.surveyRanJob(ctx, r, o)
		} else {
			err = m.surveyObject(ctx, r, o)
		}
		if err != nil {
			return old, m.explainTerminatingNamespace(ctx, o.ref, err)
		}
	}
	r.Dropped, err = m.stillOurs(ctx, record.Dropped)
	return record, err
}

func (m *manifestItem) nameOf(o *manifestObject) string {
	return fmt.Sprintf("%s in manifest %s", o.ref, m.Name)
}

func (m *manifestItem) surveyObject(ctx context.Context, r *report, o *manifestObject) error {
	version := o.wanted.GroupVersionKind().Version
	if definition, own := m.defined[kube.KindOf(o.ref)]; own && !slices.Contains(definition.Versions, version) {
		r.block("unknown-kind", m.nameOf(o), "give it an API version that is served", "the manifest's own CRD does not serve "+version)
	}
	if m.Kube == nil || o.unknown != nil {
		r.fields = append(r.fields, plan.Field{Path: o.ref.String(), To: "created"})
		switch {
		case m.Kube == nil:
		case kube.IsCustom(o.ref):
			r.doubt("unknown-kind", m.nameOf(o), "correct it, or add the item that defines the kind to dependsOn", o.unknown)
		default:
			r.versionDoubt("unknown-kind", m.nameOf(o), "correct its apiVersion or kind", o.unknown)
		}
		return nil
	}
	t, err := m.try(ctx, o.ref, o.wanted)
	if err != nil {
		return err
	}
	r.fields = append(r.fields, t.fields()...)
	if err := m.judge(r, o, t); err != nil {
		return err
	}
	switch {
	case t.live == nil, t.live.GetDeletionTimestamp() != nil:
		return nil
	case t.replaces:
		return m.surveyReplacement(ctx, r, o, t)
	case t.refusal == nil:
		return m.surveyUpdate(ctx, r, t.live, t.after)
	}
	return nil
}

func (m *manifestItem) surveyReplacement(ctx context.Context, r *report, o *manifestObject, t objectTrial) error {
	r.change.Disruptive = true
	r.change.OneWay = true
	mounted, err := m.mountedBy(ctx, t.live)
	if err != nil {
		return err
	}
	if mounted != "" {
		r.block("claim-in-use", m.nameOf(o), unmountFix, mounted)
	}
	deletions, err := m.Kube.Deletions(ctx, t.live)
	r.Replaces = append(r.Replaces, deletions...)
	return err
}

var unknownField = regexp.MustCompile(`field not declared in schema|unknown field`)

// reportDryRunError adds a finding for a dry run's error. It returns the error instead if the object is not at fault.
func (m *manifestItem) judge(r *report, o *manifestObject, t objectTrial) error {
	_, ownKind := m.defined[kube.KindOf(o.ref)]
	name := m.nameOf(o)
	refusal := t.refusal
	updates := t.live != nil && !t.replaces
	switch {
	case refusal == nil, apierrors.IsNotFound(refusal), errors.Is(refusal, kube.ErrUnknownKind):
	case apierrors.HasStatusCause(refusal, metav1.CauseTypeFieldManagerConflict):
		r.block("field-conflict", name, "take the field out of the manifest, or take it over with forceConflicts: true", refusal)
	case updates && isImmutable(refusal):
		r.block("immutable-field", name, "put the old value back, or have the object deleted and created with recreate: true", refusal)
	case kube.WebhookDown(refusal):
		r.warn("server-dry-run", name, "bring the webhook's backend up; the run will wait for it", refusal)
	case !kube.Invalid(refusal):
		return refusal
	case t.replaces && !lacksSomething(refusal):
		r.block("server-dry-run", name, "correct the object; the live one is not deleted until its replacement is valid", refusal)
	case ownKind, !updates && apierrors.IsForbidden(refusal) && !kube.PolicyDenied(refusal):
		// The object may only be missing something that this same manifest creates.
	case !kube.IsCustom(o.ref) && unknownField.MatchString(refusal.Error()):
		r.versionDoubt("server-dry-run", name, "correct the object", refusal)
	default:
		r.doubt("server-dry-run", name, "correct the object", refusal)
	}
	return nil
}
