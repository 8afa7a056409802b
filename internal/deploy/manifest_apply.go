package deploy

import (
	"context"
	"errors"

	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/workflows/api"
)

func (m *manifestItem) apply(ctx context.Context, old inventory.Record, saveRecord saveRecordFunc) error {
	m.Kube.ResetDiscovery()
	if err := m.resolveAndSort(); err != nil {
		return err
	}
	for _, o := range m.objects {
		if o.unknownKind != nil {
			return kube.ClassifyWrite(o.ref, o.unknownKind)
		}
	}
	record, err := m.buildRecord(old)
	if err != nil {
		return err
	}
	record.Dropped, err = m.filterOwned(ctx, record.Dropped)
	if err != nil {
		return err
	}
	record.SucceededJobs, err = m.listSucceededJobs(ctx, old)
	if err != nil {
		return err
	}
	if err := saveRecord(record); err != nil {
		return err
	}

	var jobs []*manifestObject
	var others []api.ObjectRef
	for _, o := range m.objects {
		desired := o.desired
		if o.jobDigest == "" {
			others = append(others, o.ref)
		} else {
			jobs = append(jobs, o)
			desired = withExtendedTTL(desired)
		}
		if record.SucceededJobs[o.ref.Key()] != "" {
			continue
		}
		err := m.Poll(func() error {
			err := m.applyObject(ctx, o.ref, desired)
			return kube.ClassifyWrite(o.ref, m.Kube.ExplainTerminatingNamespace(ctx, o.ref, err))
		})
		if err != nil {
			return err
		}
	}
	if err := m.waitForJobs(ctx, jobs, record, saveRecord); err != nil {
		return err
	}
	return m.waitForReady(ctx, m.Wait, others)
}

func (m *manifestItem) applyObject(ctx context.Context, ref api.ObjectRef, desired *kube.Object) error {
	result, err := m.dryRunObject(ctx, ref, desired)
	switch {
	case err != nil:
		return err
	case result.recreate:
		return m.deleteForReplacement(ctx, result)
	case errors.Is(result.dryRunErr, kube.ErrUnknownKind):
		m.Kube.ResetDiscovery()
		return result.dryRunErr
	case result.dryRunErr != nil || len(result.changedFields()) == 0:
		return result.dryRunErr
	}
	if err := m.checkUpdateDeletions(ctx, result.live, result.after); err != nil {
		return err
	}
	if result.takeover != nil {
		if err := m.Kube.TakeOverFields(ctx, result.takeover, ref); err != nil {
			return err
		}
	}
	_, err = m.Kube.Apply(ctx, ref, result.toApply, kube.WriteOptions{Force: m.ForceConflicts})
	return err
}
