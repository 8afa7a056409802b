package controllers

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
)

var applicationSets = resource{Group: "argoproj.io", Version: "v1alpha1", Resource: "applicationsets"}

// applicationSetController is Argo CD's ApplicationSet controller. It reverts any edit to the Applications that it
// generates.
type applicationSetController struct {
	*gitOps
}

func newApplicationSetController(c Cluster) applicationSetController {
	return applicationSetController{newGitOps(c, argo)}
}

func (a applicationSetController) reconcile(ctx context.Context) error {
	return a.forEach(ctx, applicationSets, func(set *object) error {
		if isDeleting(set) {
			return a.setFinalizer(ctx, applicationSets, set, argo.finalizer, false)
		}
		apps, err := generateApplications(set)
		if err != nil {
			return err
		}
		policy := nestedString(set, "spec", "syncPolicy", "applicationsSync")
		for _, app := range apps {
			mayUpdate := policy != "create-only" && policy != "create-delete"
			err = errors.Join(err, ignoreStale(a.applyApplication(ctx, set, app, mayUpdate)))
		}
		if policy == "create-only" || policy == "create-update" {
			return err
		}
		return errors.Join(err, a.pruneApplications(ctx, set, apps))
	})
}

func (a applicationSetController) applyApplication(ctx context.Context, set, app *object, mayUpdate bool) error {
	if err := a.applyRollingSync(ctx, set, app); err != nil {
		return err
	}
	api := a.Dynamic.Resource(argo.sources).Namespace(set.GetNamespace())
	live, err := api.Get(ctx, app.GetName(), metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if !missing && (err != nil || !mayUpdate || isDeleting(live)) {
		return err
	}
	next := app
	if !missing {
		next = withGeneratedFields(live, app)
		keepIgnoredFields(set, live, next)
	}
	next.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(set, set.GroupVersionKind())})
	if !missing && reflect.DeepEqual(next, live) {
		return nil
	}
	// Read the set again, so that a stale copy never undoes an edit that was made after the set changed.
	now, err := a.Dynamic.Resource(applicationSets).Namespace(set.GetNamespace()).
		Get(ctx, set.GetName(), metav1.GetOptions{})
	if err != nil || now.GetResourceVersion() != set.GetResourceVersion() {
		return err
	}
	if missing {
		_, err = api.Create(ctx, next, metav1.CreateOptions{})
	} else {
		_, err = api.Update(ctx, next, metav1.UpdateOptions{})
	}
	return err
}

// withGeneratedFields returns a copy of live with the fields that the ApplicationSet controls taken from app.
func withGeneratedFields(live, app *object) *object {
	next := live.DeepCopy()
	for _, key := range []string{"spec", "operation"} {
		if value := app.Object[key]; value != nil {
			next.Object[key] = value
		}
	}
	next.SetLabels(app.GetLabels())
	next.SetAnnotations(app.GetAnnotations())
	next.SetFinalizers(app.GetFinalizers())
	return next
}

// ignoredDifference is an item of a set's ignoreApplicationDifferences.
type ignoredDifference struct {
	Name         string   `json:"name"`
	JSONPointers []string `json:"jsonPointers"`
}

// keepIgnoredFields copies from live to next each field whose differences the set ignores.
func keepIgnoredFields(set, live, next *object) {
	for _, rule := range nestedItems[ignoredDifference](set, "spec", "ignoreApplicationDifferences") {
		if rule.Name != "" && rule.Name != live.GetName() {
			continue
		}
		for _, pointer := range rule.JSONPointers {
			path := strings.Split(strings.TrimPrefix(pointer, "/"), "/")
			for i := range path {
				path[i] = strings.NewReplacer("~1", "/", "~0", "~").Replace(path[i])
			}
			unstructured.RemoveNestedField(next.Object, path...)
			if value := nestedField(live, path...); value != nil {
				_ = unstructured.SetNestedField(next.Object, value, path...) // a path through a list keeps nothing
			}
		}
	}
}

// applyRollingSync implements the RollingSync strategy: automated sync is off, and the set itself requests a sync of
// an Application that is missing an object.
func (a applicationSetController) applyRollingSync(ctx context.Context, set, app *object) error {
	steps, _ := nestedField(set, "spec", "strategy", "rollingSync", "steps").([]any)
	if nestedString(set, "spec", "strategy", "type") != "RollingSync" || len(steps) == 0 {
		return nil
	}
	unstructured.RemoveNestedField(app.Object, "spec", "syncPolicy", "automated")
	return a.forEachManifest(app, func(api dynamic.ResourceInterface, o *object) error {
		_, err := api.Get(ctx, o.GetName(), metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			app.Object["operation"] = fields{
				"initiatedBy": fields{"username": "applicationset-controller", "automated": true}, "sync": fields{},
			}
		}
		return err
	})
}

func (a applicationSetController) pruneApplications(ctx context.Context, set *object, wanted []*object) error {
	return a.forEach(ctx, argo.sources, func(app *object) error {
		generated := slices.ContainsFunc(wanted, func(o *object) bool { return o.GetName() == app.GetName() })
		if generated || isDeleting(app) || !metav1.IsControlledBy(app, set) {
			return nil
		}
		return a.Dynamic.Resource(argo.sources).Namespace(app.GetNamespace()).
			Delete(ctx, app.GetName(), metav1.DeleteOptions{})
	})
}
