package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"github.com/eksflow/eksflow/internal/sandbox/workloads"
)

// gitOpsTool holds what differs between Argo CD, Flux and the Flux Operator. A source is an Application, a
// Kustomization or a ResourceSet.
type gitOpsTool struct {
	sources   resource
	finalizer string
	// namespace is the path of the field with the default namespace.
	namespace     []string
	syncs, prunes func(source *object) bool
	// ignores reports whether the controller skips a source, even one that is being deleted.
	ignores             func(source *object) bool
	setTrackingMetadata func(source, o *object)
}

var argo = gitOpsTool{
	sources:   resource{Group: "argoproj.io", Version: "v1alpha1", Resource: "applications"},
	finalizer: "resources-finalizer.argocd.argoproj.io", namespace: []string{"spec", "destination", "namespace"},
	syncs: func(app *object) bool {
		automated, ok := nestedField(app, "spec", "syncPolicy", "automated").(fields)
		return ok && automated["enabled"] != false || nestedField(app, "operation") != nil
	},
	prunes: always,
	ignores: func(app *object) bool {
		skip, _ := strconv.ParseBool(app.GetAnnotations()["argocd.argoproj.io/skip-reconcile"])
		return skip
	},
	setTrackingMetadata: func(app, o *object) {
		id := fmt.Sprintf("%s:%s/%s:%s/%s", app.GetName(), o.GroupVersionKind().Group, o.GetKind(),
			o.GetNamespace(), o.GetName())
		o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{"argocd.argoproj.io/tracking-id": id}))
	},
}

var flux = gitOpsTool{
	sources:   resource{Group: "kustomize.toolkit.fluxcd.io", Version: "v1", Resource: "kustomizations"},
	finalizer: "finalizers.fluxcd.io", namespace: []string{"spec", "targetNamespace"}, ignores: never,
	syncs: func(k *object) bool { return nestedField(k, "spec", "suspend") != true },
	prunes: func(k *object) bool {
		return nestedField(k, "spec", "suspend") != true && nestedField(k, "spec", "prune") != false
	},
	setTrackingMetadata: func(k, o *object) {
		o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{
			"kustomize.toolkit.fluxcd.io/name": k.GetName(), "kustomize.toolkit.fluxcd.io/namespace": k.GetNamespace(),
		}))
	},
}

var fluxOperator = gitOpsTool{
	sources:   resource{Group: "fluxcd.controlplane.io", Version: "v1", Resource: "resourcesets"},
	finalizer: "fluxcd.controlplane.io/finalizer", namespace: []string{"metadata", "namespace"},
	syncs: isReconcileEnabled, prunes: isReconcileEnabled, ignores: never,
	setTrackingMetadata: func(set, o *object) {
		o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{
			"resourceset.fluxcd.controlplane.io/name":      set.GetName(),
			"resourceset.fluxcd.controlplane.io/namespace": set.GetNamespace(),
		}))
	},
}

func isReconcileEnabled(set *object) bool {
	return !strings.EqualFold(set.GetAnnotations()["fluxcd.controlplane.io/reconcile"], "disabled")
}

func never(*object) bool { return false }

// gitOps recreates the objects that a source's annotation lists. The annotation takes the place of a Git repository.
type gitOps struct {
	Cluster
	gitOpsTool
	mapper    meta.ResettableRESTMapper
	deletions deletionTimes
}

func newGitOps(c Cluster, t gitOpsTool) *gitOps {
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.Client.Discovery()))
	return &gitOps{Cluster: c, gitOpsTool: t, mapper: mapper, deletions: deletionTimes{}}
}

func (g *gitOps) reconcile(ctx context.Context) error {
	return g.forEach(ctx, g.sources, func(source *object) error {
		switch {
		case g.ignores(source):
		case !isDeleting(source) && g.syncs(source):
			return g.sync(ctx, source)
		case isDeleting(source) && hasFinalizer(source, g.finalizer) && g.deletions.track(source) >= g.Delay():
			return g.finalize(ctx, source)
		}
		return nil
	})
}

func (g *gitOps) sync(ctx context.Context, source *object) error {
	err := g.forEachManifest(source, func(api dynamic.ResourceInterface, o *object) error {
		return g.createIfMissing(ctx, source, api, o)
	})
	if err != nil || nestedField(source, "operation") == nil {
		return err
	}
	// Argo CD clears a requested sync once it is done.
	return g.patch(ctx, g.sources, source, fields{"operation": nil})
}

func (g *gitOps) forEachManifest(source *object, act func(dynamic.ResourceInterface, *object) error) error {
	objects, err := workloads.Parse(source.GetAnnotations()["sandbox.eksflow.io/manifests"])
	for _, o := range objects {
		kind := o.GroupVersionKind()
		mapping, mapErr := g.mapper.RESTMapping(kind.GroupKind(), kind.Version)
		if meta.IsNoMatchError(mapErr) {
			g.mapper.Reset() // its CRD may be installed later
			continue
		} else if mapErr != nil {
			return mapErr
		}
		if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
			o.SetNamespace(cmp.Or(o.GetNamespace(), nestedString(source, g.namespace...), metav1.NamespaceDefault))
		}
		err = errors.Join(err, ignoreStale(act(g.Dynamic.Resource(mapping.Resource).Namespace(o.GetNamespace()), o)))
	}
	return err
}

func (g *gitOps) createIfMissing(ctx context.Context, source *object, api dynamic.ResourceInterface, o *object) error {
	if _, err := api.Get(ctx, o.GetName(), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	// Read the source again, so that an object deleted after a suspension is never recreated.
	source, err := g.Dynamic.Resource(g.sources).Namespace(source.GetNamespace()).
		Get(ctx, source.GetName(), metav1.GetOptions{})
	if err != nil || isDeleting(source) || g.ignores(source) || !g.syncs(source) {
		return err
	}
	g.setTrackingMetadata(source, o)
	_, err = api.Create(ctx, o, metav1.CreateOptions{})
	return err
}

// finalize prunes a source's objects if it is set to, and removes its finalizer once they are gone.
func (g *gitOps) finalize(ctx context.Context, source *object) error {
	if g.prunes(source) {
		found := false
		err := g.forEachManifest(source, func(api dynamic.ResourceInterface, o *object) error {
			err := api.Delete(ctx, o.GetName(), metav1.DeleteOptions{
				PropagationPolicy: new(metav1.DeletePropagationBackground),
			})
			found = found || !apierrors.IsNotFound(err)
			return err
		})
		if found || err != nil {
			return err
		}
	}
	return g.setFinalizer(ctx, g.sources, source, g.finalizer, false)
}
