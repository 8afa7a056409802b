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

// tool is how Argo CD, Flux and its operator differ. A source is an Application, a Kustomization or a ResourceSet.
type tool struct {
	sources   resource
	finalizer string
	// namespace is the path of the field with the default namespace.
	namespace     []string
	syncs, prunes func(source *object) bool
	// ignores says whether the controller leaves a source alone, even one that is being deleted.
	ignores func(source *object) bool
	mark    func(source, o *object)
}

var argo = tool{
	sources:   resource{Group: "argoproj.io", Version: "v1alpha1", Resource: "applications"},
	finalizer: "resources-finalizer.argocd.argoproj.io", namespace: []string{"spec", "destination", "namespace"},
	syncs: func(app *object) bool {
		automated, ok := field(app, "spec", "syncPolicy", "automated").(fields)
		return ok && automated["enabled"] != false || field(app, "operation") != nil
	},
	prunes: always,
	ignores: func(app *object) bool {
		skip, _ := strconv.ParseBool(app.GetAnnotations()["argocd.argoproj.io/skip-reconcile"])
		return skip
	},
	mark: func(app, o *object) {
		id := fmt.Sprintf("%s:%s/%s:%s/%s", app.GetName(), o.GroupVersionKind().Group, o.GetKind(), o.GetNamespace(), o.GetName())
		o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{"argocd.argoproj.io/tracking-id": id}))
	},
}

var flux = tool{
	sources:   resource{Group: "kustomize.toolkit.fluxcd.io", Version: "v1", Resource: "kustomizations"},
	finalizer: "finalizers.fluxcd.io", namespace: []string{"spec", "targetNamespace"}, ignores: never,
	syncs:  func(k *object) bool { return field(k, "spec", "suspend") != true },
	prunes: func(k *object) bool { return field(k, "spec", "suspend") != true && field(k, "spec", "prune") != false },
	mark: func(k, o *object) {
		o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{
			"kustomize.toolkit.fluxcd.io/name": k.GetName(), "kustomize.toolkit.fluxcd.io/namespace": k.GetNamespace(),
		}))
	},
}

var fluxOperator = tool{
	sources:   resource{Group: "fluxcd.controlplane.io", Version: "v1", Resource: "resourcesets"},
	finalizer: "fluxcd.controlplane.io/finalizer", namespace: []string{"metadata", "namespace"},
	syncs: reconcileEnabled, prunes: reconcileEnabled, ignores: never,
	mark: func(set, o *object) {
		o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{
			"resourceset.fluxcd.controlplane.io/name":      set.GetName(),
			"resourceset.fluxcd.controlplane.io/namespace": set.GetNamespace(),
		}))
	},
}

func reconcileEnabled(set *object) bool {
	return !strings.EqualFold(set.GetAnnotations()["fluxcd.controlplane.io/reconcile"], "disabled")
}

func never(*object) bool { return false }

// gitOps brings back the objects that a source's annotation lists, in place of a repository.
type gitOps struct {
	Cluster
	tool
	mapper    meta.ResettableRESTMapper
	deletions deletions
}

func newGitOps(c Cluster, t tool) *gitOps {
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.Client.Discovery()))
	return &gitOps{Cluster: c, tool: t, mapper: mapper, deletions: deletions{}}
}

func (g *gitOps) pass(ctx context.Context) error {
	return g.each(ctx, g.sources, func(source *object) error {
		switch {
		case g.ignores(source):
		case !deleting(source) && g.syncs(source):
			return g.sync(ctx, source)
		case deleting(source) && hasFinalizer(source, g.finalizer) && g.deletions.track(source) >= g.Delay():
			return g.finalize(ctx, source)
		}
		return nil
	})
}

func (g *gitOps) sync(ctx context.Context, source *object) error {
	err := g.visit(source, func(api dynamic.ResourceInterface, o *object) error { return g.restore(ctx, source, api, o) })
	if err != nil || field(source, "operation") == nil {
		return err
	}
	// Argo CD clears a requested sync once it is done.
	return g.patch(ctx, g.sources, source, fields{"operation": nil})
}

func (g *gitOps) visit(source *object, act func(dynamic.ResourceInterface, *object) error) error {
	objects, err := workloads.Parse(source.GetAnnotations()["sandbox.eksflow.io/manifests"])
	for _, o := range objects {
		kind := o.GroupVersionKind()
		mapping, mapErr := g.mapper.RESTMapping(kind.GroupKind(), kind.Version)
		if meta.IsNoMatchError(mapErr) {
			g.mapper.Reset() // its CRD may yet come
			continue
		} else if mapErr != nil {
			return mapErr
		}
		if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
			o.SetNamespace(cmp.Or(o.GetNamespace(), text(source, g.namespace...), metav1.NamespaceDefault))
		}
		err = errors.Join(err, ignoreOutdated(act(g.Dynamic.Resource(mapping.Resource).Namespace(o.GetNamespace()), o)))
	}
	return err
}

func (g *gitOps) restore(ctx context.Context, source *object, api dynamic.ResourceInterface, o *object) error {
	if _, err := api.Get(ctx, o.GetName(), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	// Read again, so that what was deleted after a suspension never returns.
	source, err := g.Dynamic.Resource(g.sources).Namespace(source.GetNamespace()).Get(ctx, source.GetName(), metav1.GetOptions{})
	if err != nil || deleting(source) || g.ignores(source) || !g.syncs(source) {
		return err
	}
	g.mark(source, o)
	_, err = api.Create(ctx, o, metav1.CreateOptions{})
	return err
}

// finalize lets a source go once its objects have.
func (g *gitOps) finalize(ctx context.Context, source *object) error {
	if g.prunes(source) {
		found := false
		err := g.visit(source, func(api dynamic.ResourceInterface, o *object) error {
			err := api.Delete(ctx, o.GetName(), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
			found = found || !apierrors.IsNotFound(err)
			return err
		})
		if found || err != nil {
			return err
		}
	}
	return g.setFinalizer(ctx, g.sources, source, g.finalizer, false)
}
