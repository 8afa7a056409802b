package items

import (
	"context"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// chartCRD is one of a chart's crds/, which Helm itself would never update.
type chartCRD struct {
	ref    spec.ObjectRef
	object *kube.Object
	exists bool
	// fields are what applying it would change.
	fields []plan.Field
}

func (r *releaseItem) crds(ctx context.Context) ([]chartCRD, error) {
	if r.CRDs == spec.SkipCRDs {
		return nil, nil
	}
	var crds []chartCRD
	for _, file := range r.facts.CRDs {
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
			crd.fields = []plan.Field{{Path: crd.ref.String(), To: "created"}}
			if err := r.compare(ctx, &crd); err != nil {
				return nil, err
			}
			crds = append(crds, crd)
		}
	}
	return crds, nil
}

func (r *releaseItem) compare(ctx context.Context, crd *chartCRD) error {
	if r.Kube == nil {
		return nil
	}
	live, err := r.Kube.Get(ctx, crd.ref)
	if err != nil || live == nil {
		return err
	}
	crd.exists = true
	after, err := r.Kube.Apply(ctx, crd.ref, crd.object, kube.WriteOptions{DryRun: true, Force: true})
	switch {
	case err == nil:
		crd.fields = changes(crd.ref, live, after)
	case r.CRDs == spec.UpdateCRDs || !kube.Invalid(err):
		return explain(crd.ref, err)
	}
	return nil
}

func (r *releaseItem) surveyCRDs(ctx context.Context, report *report) error {
	crds, err := r.crds(ctx)
	for _, crd := range crds {
		if !crd.exists || r.CRDs == spec.UpdateCRDs {
			report.fields = append(report.fields, crd.fields...)
		} else if len(crd.fields) > 0 {
			report.warn("crd-policy", crd.ref.String(), "set crds: update on "+r.String()+", or crds: skip if something else looks after it",
				"the chart's copy differs from the cluster's, and the policy create leaves it as it is")
		}
	}
	return err
}

func (r *releaseItem) applyCRDs(ctx context.Context) error {
	crds, err := r.crds(ctx)
	if err != nil {
		return err
	}
	var refs []spec.ObjectRef
	for _, crd := range crds {
		refs = append(refs, crd.ref)
		if len(crd.fields) > 0 && (!crd.exists || r.CRDs == spec.UpdateCRDs) {
			if _, err := r.Kube.Apply(ctx, crd.ref, crd.object, kube.WriteOptions{Force: true}); err != nil {
				return explain(crd.ref, err)
			}
		}
	}
	if err := r.awaitReady(ctx, nil, refs); err != nil {
		return err
	}
	r.Kube.Rediscover()
	return nil
}
