package e2e_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// The oracle uses only the API server, and the command's exit code and output. It imports nothing of the product.

// liveObjects has a series' live objects, by the name that a plan would give each. One that is being
// deleted counts as gone.
type liveObjects map[string]*unstructured.Unstructured

func (m seriesModel) resources() map[string]schema.GroupVersionResource {
	return map[string]schema.GroupVersionResource{
		"Namespace":             {Version: "v1", Resource: "namespaces"},
		"ConfigMap":             {Version: "v1", Resource: "configmaps"},
		"PersistentVolumeClaim": {Version: "v1", Resource: "persistentvolumeclaims"},
		"Deployment":            {Group: "apps", Version: "v1", Resource: "deployments"},
		"CustomResourceDefinition": {
			Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
		},
		"Gear": {Group: m.group(), Version: "v1", Resource: "gears"},
	}
}

func modelObjectOf(object *unstructured.Unstructured) modelObject {
	return modelObject{kind: object.GetKind(), namespace: object.GetNamespace(), name: object.GetName()}
}

func (m seriesModel) snapshot(t *testing.T, client dynamic.Interface) liveObjects {
	inSeries, live := regexp.MustCompile(`\b`+m.prefix+`\b`), liveObjects{}
	for _, resource := range m.resources() {
		list, err := client.Resource(resource).List(t.Context(), metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		require.NoError(t, err)
		for _, object := range list.Items {
			o := modelObjectOf(&object)
			if inSeries.MatchString(o.String()) && o.namespace != "kube-system" && o.name != "kube-root-ca.crt" &&
				object.GetDeletionTimestamp() == nil {
				live[o.String()] = &object
			}
		}
	}
	// What is in a Namespace that is being deleted is as good as gone.
	maps.DeleteFunc(live, func(_ string, o *unstructured.Unstructured) bool {
		return o.GetNamespace() != "" && live["Namespace "+o.GetNamespace()] == nil
	})
	return live
}

// fieldsOf reads what model.yaml wrote.
func fieldsOf(object *unstructured.Unstructured) map[string]string {
	fields := object.GetLabels()
	switch object.GetKind() {
	case "ConfigMap":
		fields, _, _ = unstructured.NestedStringMap(object.Object, "data")
	case "Gear":
		fields, _, _ = unstructured.NestedStringMap(object.Object, "spec")
	case "Deployment":
		fields = map[string]string{}
		containers, _, _ := unstructured.NestedSlice(object.Object, "spec", "template", "spec", "containers")
		env, _, _ := unstructured.NestedSlice(containers[0].(map[string]any), "env")
		for _, variable := range env {
			fields[variable.(map[string]any)["name"].(string)] = variable.(map[string]any)["value"].(string)
		}
	}
	return fields
}

// applyResult is what the oracle knows of one apply.
type applyResult struct {
	file          seriesModel
	before, after liveObjects
	output        string
	code          int
	waived        []string
	// hadExtra has the objects whose extra field an earlier file set.
	hadExtra map[string]bool
}

// verify checks the apply. It returns how many objects were deleted, and how many of those held data.
func (a applyResult) verify(t *testing.T) (vanished, data int) {
	require.Contains(t, []int{0, 3}, a.code, "an apply of a sound file succeeds or is blocked")
	for name, old := range a.before {
		if now := a.after[name]; now != nil && now.GetUID() == old.GetUID() {
			continue
		}
		vanished++
		require.Zero(t, a.code, "%s vanished in a run that was blocked", name)
		require.Regexp(t, `(?m)- delete `+regexp.QuoteMeta(name)+`($|[, ])`, a.output,
			"%s vanished, and the plan did not name it", name)
		require.False(t, slices.ContainsFunc(a.file.objects, func(o modelObject) bool {
			return o.item != "" && o.String() == name
		}),
			"%s vanished, and the file has it", name)
		if a.heldData(modelObjectOf(old)) {
			data++
			require.Contains(t, a.waived, "data-loss:"+name, "%s held data, and vanished with no waiver", name)
		}
	}
	if a.code == 0 {
		a.requireFileIsLive(t)
	}
	return vanished, data
}

// heldData reports whether an object is a claim, or a Namespace or CRD whose deletion also deletes a claim or a
// manually created object.
func (a applyResult) heldData(o modelObject) bool {
	for _, object := range a.before {
		content := modelObjectOf(object)
		isData := content.kind == "PersistentVolumeClaim" || strings.HasPrefix(content.name, manualPrefix)
		deletedFirst := regexp.MustCompile(`(?m)- delete ` + regexp.QuoteMeta(content.String()) + `($| \[)`).
			MatchString(a.output)
		if isData && !deletedFirst && slices.ContainsFunc(a.file.containers(content), func(c modelObject) bool {
			return c.String() == o.String()
		}) {
			return true
		}
	}
	return o.kind == "PersistentVolumeClaim"
}

func (a applyResult) requireFileIsLive(t *testing.T) {
	for _, o := range a.file.objects {
		if o.item == "" {
			continue
		}
		require.Contains(t, a.after, o.String(), "the file has it")
		fields := fieldsOf(a.after[o.String()])
		require.Equal(t, o.color, fields["color"], "the color of %s", o)
		// A field that only another client set stays that client's.
		if o.extra || a.hadExtra[o.String()] {
			require.Equal(t, o.extra, fields["extra"] != "", "the extra field of %s", o)
		}
	}
}
