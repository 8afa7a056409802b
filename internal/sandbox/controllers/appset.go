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

// appSets is Argo CD's ApplicationSet controller. It undoes any edit to the Applications that it generates.
type appSets struct {
	*gitOps
}

func newAppSets(c Cluster) appSets { return appSets{newGitOps(c, argo)} }

func (a appSets) pass(ctx context.Context) error {
	return a.each(ctx, applicationSets, func(set *object) error {
		if deleting(set) {
			return a.setFinalizer(ctx, applicationSets, set, argo.finalizer, false)
		}
		apps, err := generateApplications(set)
		if err != nil {
			return err
		}
		policy := text(set, "spec", "syncPolicy", "applicationsSync")
		for _, app := range apps {
			mayUpdate := policy != "create-only" && policy != "create-delete"
			err = errors.Join(err, ignoreOutdated(a.put(ctx, set, app, mayUpdate)))
		}
		if policy == "create-only" || policy == "create-update" {
			return err
		}
		return errors.Join(err, a.deleteOthers(ctx, set, apps))
	})
}

func (a appSets) put(ctx context.Context, set, app *object, mayUpdate bool) error {
	if err := a.rollOut(ctx, set, app); err != nil {
		return err
	}
	api := a.Dynamic.Resource(argo.sources).Namespace(set.GetNamespace())
	live, err := api.Get(ctx, app.GetName(), metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if !missing && (err != nil || !mayUpdate || deleting(live)) {
		return err
	}
	next := app
	if !missing {
		next = overwrite(live, app)
		keepIgnored(set, live, next)
	}
	next.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(set, set.GroupVersionKind())})
	if !missing && reflect.DeepEqual(next, live) {
		return nil
	}
	// Read again, so that an edit which follows a change to the set is never undone from its earlier state.
	now, err := a.Dynamic.Resource(applicationSets).Namespace(set.GetNamespace()).Get(ctx, set.GetName(), metav1.GetOptions{})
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

// overwrite returns live with the fields that a set decides.
func overwrite(live, app *object) *object {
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

// keepIgnored gives next the live value of each field whose differences the set ignores.
func keepIgnored(set, live, next *object) {
	for _, rule := range items[ignoredDifference](set, "spec", "ignoreApplicationDifferences") {
		if rule.Name != "" && rule.Name != live.GetName() {
			continue
		}
		for _, pointer := range rule.JSONPointers {
			path := strings.Split(strings.TrimPrefix(pointer, "/"), "/")
			for i := range path {
				path[i] = strings.NewReplacer("~1", "/", "~0", "~").Replace(path[i])
			}
			unstructured.RemoveNestedField(next.Object, path...)
			if value := field(live, path...); value != nil {
				_ = unstructured.SetNestedField(next.Object, value, path...) // a path through a list keeps nothing
			}
		}
	}
}

// rollOut applies the strategy RollingSync: automated sync is off, and the set itself asks for a sync of an
// Application that lacks an object.
func (a appSets) rollOut(ctx context.Context, set, app *object) error {
	steps, _ := field(set, "spec", "strategy", "rollingSync", "steps").([]any)
	if text(set, "spec", "strategy", "type") != "RollingSync" || len(steps) == 0 {
		return nil
	}
	unstructured.RemoveNestedField(app.Object, "spec", "syncPolicy", "automated")
	return a.visit(app, func(api dynamic.ResourceInterface, o *object) error {
		_, err := api.Get(ctx, o.GetName(), metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			app.Object["operation"] = fields{
				"initiatedBy": fields{"username": "applicationset-controller", "automated": true}, "sync": fields{},
			}
		}
		return err
	})
}

func (a appSets) deleteOthers(ctx context.Context, set *object, wanted []*object) error {
	return a.each(ctx, argo.sources, func(app *object) error {
		generated := slices.ContainsFunc(wanted, func(o *object) bool { return o.GetName() == app.GetName() })
		if generated || deleting(app) || !metav1.IsControlledBy(app, set) {
			return nil
		}
		return a.Dynamic.Resource(argo.sources).Namespace(app.GetNamespace()).Delete(ctx, app.GetName(), metav1.DeleteOptions{})
	})
}
