package items

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/helm"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

const checkOwner = "object-owner"

// marks is true if a live object is marked as this release's, and no manifest has taken it since.
func (r *release) marks(live *kube.Object) bool {
	return helm.OwnerOf(live) == r.id && live.GetAnnotations()[manifestMark] == ""
}

// foreignOwner is whoever has an object that a release may not simply take. With no release, it is unknown.
type foreignOwner struct{ release helm.ID }

// foreignOwnerOf returns nil if the object is the release's, or eksflow's, or was left behind by another release.
// The planner sees to it that no other item of the file still has it.
func (r *release) foreignOwnerOf(ctx context.Context, o releaseObject, live *kube.Object) (*foreignOwner, error) {
	owner := helm.OwnerOf(live)
	switch {
	case owner == r.id, live.GetAnnotations()[manifestMark] != "":
		return nil, nil
	case owner.Name == "" && len(o.earlier) > 0 && !r.history.NeedsInstall():
		return nil, nil // Its annotations were lost, as by kubectl replace.
	case owner.Name == "":
		return &foreignOwner{}, nil
	}
	record, err := inventory.In(r.Kube).Get(ctx, inventory.ReleaseID(owner.Namespace, owner.Name))
	if err != nil || record.Release != nil && !record.Release.Adopted {
		return nil, err
	}
	if has, err := r.stillHas(ctx, owner, o.ref); !has {
		return nil, err
	}
	return &foreignOwner{owner}, nil
}

// stillHas is true unless another release is known to have given up an object.
func (r *release) stillHas(ctx context.Context, id helm.ID, ref spec.ObjectRef) (bool, error) {
	other := &release{Work: r.Work, id: id}
	if err := other.read(); err != nil {
		return false, err
	}
	if other.history.Last() == nil {
		return helm.StoredAnywhere(ctx, r.Kube, id.Name)
	}
	_, objects, err := other.compare(nil)
	return slices.ContainsFunc(objects, func(o releaseObject) bool { return o.ref.Key() == ref.Key() }), err
}

// requireOwn refuses somebody else's object, which may have appeared since the plan was made.
func (r *release) requireOwn(ctx context.Context, o releaseObject, live *kube.Object) error {
	if slices.Contains(r.take, plan.RefOf(o.ref)) {
		return nil
	}
	owner, err := r.foreignOwnerOf(ctx, o, live)
	if owner == nil {
		return err
	}
	return problem.New(problem.Refused, "%s exists, and does not belong to %s. Run again for a new plan", o.ref, r)
}

// handOver is the fix for an object that a chart has, and that something else made.
func (r *release) handOver(ref spec.ObjectRef) string {
	namespace := ""
	if ref.Namespace != "" {
		namespace = " -n " + ref.Namespace
	}
	return fmt.Sprintf("take it out of the chart, or give it to the release with: kubectl annotate%s %s/%s %s",
		namespace, strings.ToLower(kube.KindOf(ref).String()), ref.Name, r.id.MarkArguments())
}
