package kubetest

import (
	"errors"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Invalid returns the error with which the API server rejects an object's spec.
func Invalid(rejected *unstructured.Unstructured, message string) error {
	cause := field.Forbidden(field.NewPath("spec"), message)
	return apierrors.NewInvalid(rejected.GroupVersionKind().GroupKind(), rejected.GetName(), field.ErrorList{cause})
}

// runAdmission returns an error if a write is rejected. live is nil for a create.
func (s *Server) runAdmission(live, written *object) error {
	if s.admit != nil {
		if err := s.admit(written); err != nil {
			return err
		}
	}
	switch {
	case !s.hasControllers:
		return nil
	case live == nil:
		return s.checkNamespace(written)
	}
	return checkImmutableFields(live, written)
}

func checkImmutableFields(live, written *object) error {
	changes := func(key string) bool { return !reflect.DeepEqual(live.Object[key], written.Object[key]) }
	if live.Object["immutable"] == true && changes("data") || live.GetKind() == claimKind && changes("spec") {
		return Invalid(written, "field is immutable")
	}
	return nil
}

func (s *Server) checkNamespace(created *object) error {
	switch namespace := s.objects[objectName(namespaceKind, "", created.GetNamespace())]; {
	case created.GetNamespace() == "":
	case namespace == nil:
		return apierrors.NewNotFound(corev1.Resource("namespaces"), created.GetNamespace())
	case namespace.GetDeletionTimestamp() != nil:
		err := apierrors.NewForbidden(schema.GroupResource{}, created.GetName(),
			errors.New("the namespace is being terminated"))
		err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
		return err
	}
	return nil
}
