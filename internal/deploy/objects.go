package deploy

import "github.com/eksflow/eksflow/workflows/api"

// These annotations are written in the same request as the object, so they are correct even if a run is killed.
const (
	// manifestAnnotation names the manifest that currently owns the object.
	manifestAnnotation = "eksflow.io/manifest"
	// createdAnnotation is on an object that eksflow created, and so may delete.
	createdAnnotation = "eksflow.io/created"
)

const crdKind = "CustomResourceDefinition"

func namespaceRef(name string) api.ObjectRef {
	return api.ObjectRef{APIVersion: "v1", Kind: "Namespace", Name: name}
}

func isNamespace(ref api.ObjectRef) bool { return ref.APIVersion == "v1" && ref.Kind == "Namespace" }
