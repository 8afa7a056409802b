package helm

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	helmkube "helm.sh/helm/v3/pkg/kube"
	"helm.sh/helm/v3/pkg/releaseutil"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/kube"
)

// FieldManager is the helm CLI's field manager. eksflow uses it too, so that either can upgrade a release.
const FieldManager = "helm"

// The ownership metadata that Helm puts on each object of a release.
const (
	managedByLabel      = "app.kubernetes.io/managed-by"
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
)

// ID names a release.
type ID struct{ Namespace, Name string }

func (id ID) String() string { return "release " + id.Namespace + "/" + id.Name }

// OwnerOf returns the release that an object's annotations name, or the zero ID.
func OwnerOf(object *kube.Object) ID {
	annotations := object.GetAnnotations()
	return ID{Namespace: annotations[namespaceAnnotation], Name: annotations[nameAnnotation]}
}

// SetOwnership labels and annotates an object as the release's.
func (id ID) SetOwnership(object *kube.Object) {
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{managedByLabel: "Helm"}))
	annotate(object, labels.Set{nameAnnotation: id.Name, namespaceAnnotation: id.Namespace})
}

// OwnershipArgs returns the kubectl annotate arguments that give an object to the release.
func (id ID) OwnershipArgs() string {
	return fmt.Sprintf("%s=%s %s=%s", nameAnnotation, id.Name, namespaceAnnotation, id.Namespace)
}

func annotate(object *kube.Object, annotations labels.Set) {
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), annotations))
}

// HasKeepPolicy reports whether an object has helm.sh/resource-policy: keep.
func HasKeepPolicy(object *kube.Object) bool {
	policy := object.GetAnnotations()[helmkube.ResourcePolicyAnno]
	return strings.EqualFold(strings.TrimSpace(policy), helmkube.KeepPolicy)
}

// UninstallRank returns a kind's place in Helm's uninstall order. Unknown kinds come last.
func UninstallRank(kind string) int {
	return cmp.Or(slices.Index(releaseutil.UninstallOrder, kind)+1, len(releaseutil.UninstallOrder)+1)
}

func isCRD(object *kube.Object) bool { return object.GetKind() == "CustomResourceDefinition" }

// jsonObject is a decoded JSON object.
type jsonObject = map[string]any

// decodeManifest returns the objects in a rendered manifest, with Lists flattened. Its errors never quote the
// manifest, which may hold secrets.
func decodeManifest(manifest string) ([]*kube.Object, error) {
	if err := strict.CheckAnchors([]byte(manifest)); err != nil {
		return nil, err
	}
	documents := releaseutil.SplitManifests(manifest)
	keys := slices.Collect(maps.Keys(documents))
	sort.Sort(releaseutil.BySplitManifestsOrder(keys))
	var objects []*kube.Object
	for _, key := range keys {
		var content jsonObject
		if utilyaml.Unmarshal([]byte(documents[key]), &content) != nil {
			return nil, fmt.Errorf("%s is not a Kubernetes object", sourceOf(documents[key]))
		}
		members, err := flatten(content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", sourceOf(documents[key]), err)
		}
		objects = append(objects, members...)
	}
	return objects, nil
}

const sourcePrefix = "# Source: "

func sourceOf(document string) string {
	first, _, _ := strings.Cut(document, "\n")
	if source, found := strings.CutPrefix(first, sourcePrefix); found {
		return source
	}
	return "a document"
}

func flatten(content jsonObject) ([]*kube.Object, error) {
	if len(content) == 0 {
		return nil, nil
	}
	object := &kube.Object{Object: content}
	if _, has := content["items"]; !has && object.GetKind() != "List" || !strings.HasSuffix(object.GetKind(), "List") {
		return []*kube.Object{object}, normalize(object)
	}
	items, _ := content["items"].([]any)
	var objects []*kube.Object
	for _, item := range items {
		member, _ := item.(jsonObject)
		members, err := flatten(member)
		if err != nil {
			return nil, err
		}
		objects = append(objects, members...)
	}
	return objects, nil
}

// normalize validates an object, and converts it to the form in which the API server would return it.
func normalize(object *kube.Object) error {
	fillNulls(object)
	dropNulls(object.Object)
	kube.DropPlaceholders(object)
	delete(object.Object, "status")
	for _, field := range []string{"resourceVersion", "uid", "managedFields", "creationTimestamp", "generation"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	if object.GetAPIVersion() == "" || object.GetKind() == "" || object.GetName()+object.GetGenerateName() == "" {
		return errors.New("an object needs apiVersion, kind and metadata.name, each as text")
	}
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedStringMap(object.Object, "metadata", field); err != nil {
			return fmt.Errorf("%s %s has %s that are not text; put their values in quotes", object.GetKind(),
				object.GetName(), field)
		}
	}
	if object.GetAPIVersion() != "v1" || object.GetKind() != "Secret" {
		return nil
	}
	plain, _, err := unstructured.NestedStringMap(object.Object, "stringData")
	for key, value := range plain {
		encoded := base64.StdEncoding.EncodeToString([]byte(value))
		err = errors.Join(err, unstructured.SetNestedField(object.Object, encoded, "data", key))
	}
	if err != nil {
		return fmt.Errorf("the data of Secret %s is not text; put its values in quotes", object.GetName())
	}
	delete(object.Object, "stringData")
	return nil
}

// dropNulls removes the fields that a template left null.
func dropNulls(node any) {
	switch node := node.(type) {
	case []any:
		for _, member := range node {
			dropNulls(member)
		}
	case jsonObject:
		for key, value := range node {
			if value == nil {
				delete(node, key)
			}
			dropNulls(value)
		}
	}
}

// fillNulls turns nulls into empty strings in the maps where the API server does, so that their keys stay.
func fillNulls(object *kube.Object) {
	paths := [][]string{{"metadata", "labels"}, {"metadata", "annotations"}}
	if object.GetAPIVersion() == "v1" {
		paths = append(paths, []string{"data"}, []string{"stringData"})
	}
	for _, path := range paths {
		field, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
		texts, _ := field.(jsonObject)
		for key, value := range texts {
			if value == nil {
				texts[key] = ""
			}
		}
	}
}
