package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/workflows/api"
)

// Objects decodes documents, expands Lists, and checks that each object can be applied.
func Objects(documents []json.RawMessage) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for i, document := range documents {
		var object unstructured.Unstructured
		if utiljson.Unmarshal(document, &object.Object) != nil {
			return nil, fmt.Errorf("document %d is not a Kubernetes object", i+1)
		}
		members := []*unstructured.Unstructured{&object}
		if object.IsList() {
			list, err := object.ToList()
			if err != nil {
				return nil, fmt.Errorf("document %d: %w", i+1, err)
			}
			members = nil
			for j := range list.Items {
				members = append(members, &list.Items[j])
			}
		}
		for _, member := range members {
			if err := validateObject(member); err != nil {
				return nil, fmt.Errorf("document %d: %w", i+1, err)
			}
		}
		objects = append(objects, members...)
	}
	if len(objects) > spec.MaxObjects {
		return nil, ErrTooMany
	}
	return objects, nil
}

func validateObject(object *unstructured.Unstructured) error {
	ref := RefOf(object)
	if ref.APIVersion == "" || ref.Kind == "" || ref.Name == "" {
		return errors.New("an object needs apiVersion, kind and metadata.name, each as text")
	}
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(object.Object, "metadata", field); err != nil {
			return fmt.Errorf("%s has %s that are not text; put their values in quotes", ref, field)
		}
	}
	data, err := json.Marshal(object.Object)
	if err != nil {
		return err
	}
	if !ref.IsSecret() && secrets.HasReference(string(data)) {
		return fmt.Errorf("%s has a secret reference, which only a Secret may hold; write $${ for plain text", ref)
	}
	if err := secrets.ValidateReferencesInJSON(data); err != nil {
		return fmt.Errorf("%s %w", ref, err)
	}
	return nil
}

// RefOf returns an object's API version, kind, namespace and name.
func RefOf(object *unstructured.Unstructured) api.ObjectRef {
	return api.ObjectRef{
		APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: object.GetNamespace(),
		Name: object.GetName(),
	}
}

// HasLiteralSecret reports whether a Secret in the documents holds a literal value, which must not enter an
// unencrypted history.
func HasLiteralSecret(documents []json.RawMessage) bool {
	return slices.ContainsFunc(documents, secrets.HasLiteralInObject)
}
