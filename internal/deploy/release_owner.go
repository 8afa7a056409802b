package deploy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

const ownerCheck = "object-owner"

// owns reports whether a live object is annotated as this release's, and no manifest has taken it over.
func (r *release) owns(live *kube.Object) bool {
	return helm.OwnerOf(live) == r.id && live.GetAnnotations()[manifestAnnotation] == ""
}

// foreignOwner is the owner of an object that a release may not take over. A zero release means an unknown owner.
type foreignOwner struct{ release helm.ID }

// findForeignOwner returns a live object's other owner. It returns nil if the object belongs to this release or to
// another of eksflow's items, or if another release left it behind. The planner checks that no other item of the file
// still has it.
func (r *release) findForeignOwner(ctx context.Context, o releaseObject, live *kube.Object) (*foreignOwner, error) {
	owner := helm.OwnerOf(live)
	switch {
	case owner == r.id, live.GetAnnotations()[manifestAnnotation] != "":
		return nil, nil
	case owner.Name == "" && len(o.previous) > 0 && !r.history.NeedsInstall():
		return nil, nil // Its annotations were lost, for example to kubectl replace.
	case owner.Name == "":
		return &foreignOwner{}, nil
	}
	record, err := inventory.NewStore(r.Kube).Get(ctx, inventory.ReleaseID(owner.Namespace, owner.Name))
	if err != nil || record.Release != nil && !record.Release.Adopted {
		return nil, err
	}
	if has, err := r.otherReleaseHas(ctx, owner, o.ref); !has {
		return nil, err
	}
	return &foreignOwner{owner}, nil
}

// otherReleaseHas reports whether another release may still have an object. If that release is stored in another
// namespace or in ConfigMaps, it is assumed to.
func (r *release) otherReleaseHas(ctx context.Context, id helm.ID, ref api.ObjectRef) (bool, error) {
	other := &release{Deployer: r.Deployer, id: id}
	if err := other.loadHistory(); err != nil {
		return false, err
	}
	if other.history.Last() == nil {
		return helm.IsInstalledAnywhere(ctx, r.Kube, id.Name)
	}
	_, objects, err := other.compareRevisions(nil)
	return slices.ContainsFunc(objects, func(o releaseObject) bool { return o.ref.Key() == ref.Key() }), err
}

// checkOwnership returns an error for an object with another owner, which may have appeared since the plan was made.
func (r *release) checkOwnership(ctx context.Context, o releaseObject, live *kube.Object) error {
	if slices.Contains(r.take, plan.RefOf(o.ref)) {
		return nil
	}
	owner, err := r.findForeignOwner(ctx, o, live)
	if owner == nil {
		return err
	}
	return problem.New(problem.Refused, "%s exists, and does not belong to %s. Run again for a new plan", o.ref, r)
}

// ownershipFix returns the advice for an object that is in the chart but that something else created.
func (r *release) ownershipFix(ref api.ObjectRef) string {
	namespace := ""
	if ref.Namespace != "" {
		namespace = " -n " + ref.Namespace
	}
	return fmt.Sprintf("take it out of the chart, or give it to the release with: kubectl annotate%s %s/%s %s",
		namespace, strings.ToLower(kube.KindOf(ref).String()), ref.Name, r.id.OwnershipArgs())
}
