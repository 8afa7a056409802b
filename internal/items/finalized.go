package items

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// RemoveFinalized deletes eksflow's custom resources that have finalizers, ahead
// of all else. The file may not say which item is their controller, and once that is gone they could never go.
func (w Work) RemoveFinalized(ctx context.Context) error {
	records, err := inventory.In(w.Kube).All(ctx)
	if err != nil {
		return err
	}
	byID := map[string]inventory.Record{}
	var summaries []plan.Recorded
	for _, record := range records {
		byID[record.ID], summaries = record, append(summaries, record.Summary())
	}
	for _, summary := range plan.InRemovalOrder(summaries) {
		if err := w.removeFinalizedOf(ctx, byID[summary.ID]); err != nil {
			return err
		}
	}
	return nil
}

func (w Work) removeFinalizedOf(ctx context.Context, record inventory.Record) error {
	refs, err := w.objectsOf(record)
	if err != nil {
		return err
	}
	var going []spec.ObjectRef
	for _, ref := range slices.DeleteFunc(refs, func(ref spec.ObjectRef) bool { return builtIn.MatchString(ref.APIVersion) }) {
		live, err := w.Kube.Get(ctx, ref)
		if err != nil {
			return err
		}
		if live == nil || len(live.GetFinalizers()) == 0 {
			continue
		}
		marks := live.GetAnnotations()
		if record.Release != nil && marks["helm.sh/resource-policy"] != "keep" || marks[manifestMark] == record.Name && marks[createdMark] != "" {
			if err := w.Kube.Delete(ctx, ref, live); err != nil {
				return explain(ref, err)
			}
			going = append(going, ref)
		}
	}
	return w.awaitGone(ctx, going)
}

func (w Work) objectsOf(record inventory.Record) ([]spec.ObjectRef, error) {
	if record.Release == nil || record.Release.Adopted {
		return slices.Concat(record.Dropped, record.Objects), nil
	}
	r := w.recordedRelease(record, nil)
	if err := r.read(); err != nil {
		return nil, err
	}
	_, objects, err := r.compare(nil)
	var refs []spec.ObjectRef
	for _, o := range objects {
		refs = append(refs, o.ref)
	}
	return refs, err
}
