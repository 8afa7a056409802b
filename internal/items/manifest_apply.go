package items

import (
	"context"
	"errors"

	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/spec"
)

func (m *manifestItem) apply(ctx context.Context, old inventory.Record, register saveRecordFunc) error {
	m.Kube.Rediscover()
	if err := m.locate(); err != nil {
		return err
	}
	for _, o := range m.objects {
		if o.unknown != nil {
			return explain(o.ref, o.unknown)
		}
	}
	record, err := m.record(old)
	if err != nil {
		return err
	}
	record.Dropped, err = m.stillOurs(ctx, record.Dropped)
	if err != nil {
		return err
	}
	record.Ran, err = m.jobsThatRan(ctx, old)
	if err != nil {
		return err
	}
	if err := register(record); err != nil {
		return err
	}

	var jobs []*manifestObject
	var others []spec.ObjectRef
	for _, o := range m.objects {
		wanted := o.wanted
		if o.run == "" {
			others = append(others, o.ref)
		} else {
			jobs = append(jobs, o)
			wanted = held(wanted)
		}
		if record.Ran[o.ref.Key()] != "" {
			continue
		}
		err := m.Await(func() error {
			err := m.applyObject(ctx, o.ref, wanted)
			return explain(o.ref, m.explainTerminatingNamespace(ctx, o.ref, err))
		})
		if err != nil {
			return err
		}
	}
	if err := m.awaitJobs(ctx, jobs, record, register); err != nil {
		return err
	}
	return m.awaitReady(ctx, m.Wait, others)
}

func (m *manifestItem) applyObject(ctx context.Context, ref spec.ObjectRef, wanted *kube.Object) error {
	t, err := m.try(ctx, ref, wanted)
	switch {
	case err != nil:
		return err
	case t.replaces:
		return m.clearForReplacement(ctx, t)
	case errors.Is(t.refusal, kube.ErrUnknownKind):
		m.Kube.Rediscover()
		return t.refusal
	case t.refusal != nil || len(t.fields()) == 0:
		return t.refusal
	}
	if err := m.checkUpdate(ctx, t.live, t.after); err != nil {
		return err
	}
	if t.takeover != nil {
		if err := m.Kube.TakeOver(ctx, t.takeover, ref); err != nil {
			return err
		}
	}
	_, err = m.Kube.Apply(ctx, ref, t.marked, kube.WriteOptions{Force: m.ForceConflicts})
	return err
}
