package deploy

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/eksflow/eksflow/internal/deploy/manifest"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// chartCRD is a CRD from a chart's crds/ folder, which Helm itself never updates.
type chartCRD struct {
	ref    api.ObjectRef
	object *kube.Object
	exists bool
	// fields are what applying it would change.
	fields []api.FieldChange
	// live and after are set if it is to be updated.
	live, after *kube.Object
}

// loadCRDs returns the CRDs in crds/, each compared with the cluster's, and adds them to the objects to keep.
func (r *releaseItem) loadCRDs(ctx context.Context) ([]chartCRD, error) {
	if r.CRDs == api.SkipCRDs {
		return nil, nil
	}
	var crds []chartCRD
	for _, file := range r.chartInfo.CRDs {
		documents, err := manifest.Split(file)
		var objects []*kube.Object
		if err == nil {
			objects, err = manifest.Objects(documents)
		}
		if err != nil {
			return nil, problem.New(problem.BadInput, "%s: a file in crds/: %v", r, err)
		}
		for _, object := range objects {
			crd := chartCRD{ref: manifest.RefOf(object), object: object}
			crd.fields = []api.FieldChange{{Path: crd.ref.String(), To: "created"}}
			if err := r.compareCRD(ctx, &crd); err != nil {
				return nil, err
			}
			crds = append(crds, crd)
			// An earlier version of the chart may have had it as a template.
			r.keep = append(r.keep, plan.RefOf(crd.ref))
		}
	}
	return crds, nil
}

func (r *releaseItem) compareCRD(ctx context.Context, crd *chartCRD) error {
	if r.Kube == nil {
		return nil
	}
	live, err := r.Kube.Get(ctx, crd.ref)
	if err != nil || live == nil {
		return err
	}
	crd.exists = true
	// Skip the dry run if the spec matches: it is slow for a large CRD, and under this policy can only give a warning.
	if r.CRDs != api.UpdateCRDs && equality.Semantic.DeepDerivative(crd.object.Object["spec"], live.Object["spec"]) {
		crd.object = nil
		crd.fields = nil
		return nil
	}
	after, err := r.Kube.Apply(ctx, crd.ref, crd.object, kube.WriteOptions{DryRun: true, Force: true})
	switch {
	case err == nil:
		crd.fields = diffObject(crd.ref, live, after)
		if r.CRDs == api.UpdateCRDs {
			crd.live = live
			crd.after = after
		}
	case r.CRDs == api.UpdateCRDs || !kube.IsRejected(err):
		return kube.ClassifyWrite(crd.ref, err)
	}
	return nil
}

// shouldApplyCRD reports whether the release's CRD policy applies the chart's copy.
func (r *releaseItem) shouldApplyCRD(crd chartCRD) bool {
	return len(crd.fields) > 0 && (!crd.exists || r.CRDs == api.UpdateCRDs)
}

func (r *releaseItem) planCRDs(ctx context.Context, b *planBuilder) error {
	crds, err := r.loadCRDs(ctx)
	if err != nil {
		return err
	}
	for _, crd := range crds {
		switch {
		case r.shouldApplyCRD(crd):
			b.fields = append(b.fields, crd.fields...)
			r.definedKinds = append(r.definedKinds, kube.DefinitionsIn(crd.object)...)
			r.changedKinds = append(r.changedKinds, kube.DefinitionsIn(crd.object)...)
		case len(crd.fields) > 0:
			b.addWarning("crd-policy", crd.ref.String(),
				"set crds: update on "+r.String()+", or crds: skip if something else manages it",
				"the chart's copy differs from the cluster's, and the policy create leaves it as it is")
		}
		if !crd.exists && r.Kube != nil {
			_, dryRunErr := r.Kube.Apply(ctx, crd.ref, crd.object, kube.WriteOptions{DryRun: true})
			if err := r.reportDryRunError(b, releaseObject{ref: crd.ref}, dryRunErr, false); err != nil {
				return err
			}
		}
		if crd.live != nil {
			lost, err := r.Kube.UpdateDeletions(ctx, crd.live, crd.after)
			if err != nil {
				return err
			}
			b.deletes = append(b.deletes, lost...)
		}
	}
	return nil
}

func (r *releaseItem) applyCRDs(ctx context.Context) error {
	crds, err := r.loadCRDs(ctx)
	if err != nil || len(crds) == 0 {
		return err
	}
	var refs []api.ObjectRef
	for _, crd := range crds {
		refs = append(refs, crd.ref)
		if !r.shouldApplyCRD(crd) {
			continue
		}
		if err := r.checkUpdateDeletions(ctx, crd.live, crd.after); err != nil {
			return err
		}
		if _, err := r.Kube.Apply(ctx, crd.ref, crd.object, kube.WriteOptions{Force: true}); err != nil {
			return kube.ClassifyWrite(crd.ref, err)
		}
		r.definedKinds = append(r.definedKinds, kube.DefinitionsIn(crd.object)...)
	}
	if err := r.waitForReady(ctx, nil, refs); err != nil {
		return err
	}
	r.Kube.ResetDiscovery()
	return nil
}
