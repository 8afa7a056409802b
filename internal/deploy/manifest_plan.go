package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func (m *manifestItem) buildPlan(ctx context.Context, b *planBuilder, old inventory.Record) (inventory.Record, error) {
	b.Kind = plan.ApplyManifest
	b.change.Title = "Apply manifest " + m.Name
	if err := m.resolveAndSort(); err != nil {
		return old, err
	}
	record, err := m.buildRecord(old)
	if err != nil {
		return old, err
	}
	succeeded, err := m.listSucceededJobs(ctx, old)
	if err != nil {
		return old, err
	}
	for _, o := range m.objects {
		claimed := o.ref
		if o.unknownKind != nil {
			// Its scope is unknown, so assume that it is namespaced.
			claimed.Namespace = cmp.Or(claimed.Namespace, m.Namespace)
		}
		b.objects = append(b.objects, claimed)
		if succeeded[o.ref.Key()] != "" {
			err = m.planSucceededJob(ctx, b, o)
		} else {
			err = m.planObject(ctx, b, o)
		}
		if err != nil {
			return old, m.Kube.ExplainTerminatingNamespace(ctx, o.ref, err)
		}
	}
	b.Dropped, err = m.filterOwned(ctx, record.Dropped)
	return record, err
}

func (m *manifestItem) describeObject(o *manifestObject) string {
	return fmt.Sprintf("%s in manifest %s", o.ref, m.Name)
}

func (m *manifestItem) planObject(ctx context.Context, b *planBuilder, o *manifestObject) error {
	version := o.desired.GroupVersionKind().Version
	if definition, own := m.definedKinds[kube.KindOf(o.ref)]; own && !slices.Contains(definition.Versions, version) {
		b.addBlocker("unknown-kind", m.describeObject(o),
			"give it an API version that is served", "the manifest's own CRD does not serve "+version)
	}
	if m.Kube == nil || o.unknownKind != nil {
		b.fields = append(b.fields, api.FieldChange{Path: o.ref.String(), To: "created"})
		switch {
		case m.Kube == nil:
		case kube.IsCustom(o.ref):
			b.addConditionalBlocker("unknown-kind", m.describeObject(o),
				"correct it, or add the item that defines the kind to dependsOn", o.unknownKind)
		default:
			b.addVersionBlocker("unknown-kind", m.describeObject(o), "correct its apiVersion or kind", o.unknownKind)
		}
		return nil
	}
	result, err := m.dryRunObject(ctx, o.ref, o.desired)
	if err != nil {
		return err
	}
	b.fields = append(b.fields, result.changedFields()...)
	if err := m.reportDryRunError(b, o, result); err != nil {
		return err
	}
	switch {
	case result.live == nil, result.live.GetDeletionTimestamp() != nil:
		return nil
	case result.recreate:
		return m.planReplacement(ctx, b, o, result)
	case result.dryRunErr == nil:
		return m.planUpdateDeletions(ctx, b, result.live, result.after)
	}
	return nil
}

func (m *manifestItem) planReplacement(
	ctx context.Context, b *planBuilder, o *manifestObject, result dryRunResult,
) error {
	b.change.Disruptive = true
	b.change.OneWay = true
	mounted, err := m.describeClaimUsers(ctx, result.live)
	if err != nil {
		return err
	}
	if mounted != "" {
		b.addBlocker("claim-in-use", m.describeObject(o), unmountFix, mounted)
	}
	deletions, err := m.Kube.Deletions(ctx, result.live)
	b.Replaces = append(b.Replaces, deletions...)
	return err
}

// reportDryRunError adds a finding for a dry run's error. It returns the error instead if the object is not at fault.
func (m *manifestItem) reportDryRunError(b *planBuilder, o *manifestObject, result dryRunResult) error {
	_, ownKind := m.definedKinds[kube.KindOf(o.ref)]
	name := m.describeObject(o)
	dryRunErr := result.dryRunErr
	updates := result.live != nil && !result.recreate
	switch {
	case dryRunErr == nil, apierrors.IsNotFound(dryRunErr), errors.Is(dryRunErr, kube.ErrUnknownKind):
	case kube.IsFieldConflict(dryRunErr):
		b.addBlocker("field-conflict", name,
			"take the field out of the manifest, or take it over with forceConflicts: true", dryRunErr)
	case updates && kube.IsImmutable(dryRunErr):
		b.addBlocker("immutable-field", name,
			"put the old value back, or have the object deleted and created with recreate: true", dryRunErr)
	case kube.IsWebhookDown(dryRunErr):
		b.addWarning("server-dry-run", name, "bring the webhook's backend up; the run will wait for it", dryRunErr)
	case !kube.IsRejected(dryRunErr):
		return dryRunErr
	case result.recreate && !kube.IsMissingDependency(dryRunErr):
		b.addBlocker("server-dry-run", name,
			"correct the object; the live one is not deleted until its replacement is valid", dryRunErr)
	case ownKind, !updates && kube.MayBeMissingDependency(dryRunErr):
		// The object may only be missing something that this same manifest creates.
	case !kube.IsCustom(o.ref) && kube.IsUnknownField(dryRunErr):
		b.addVersionBlocker("server-dry-run", name, "correct the object", dryRunErr)
	default:
		b.addConditionalBlocker("server-dry-run", name, "correct the object", dryRunErr)
	}
	return nil
}
