package preflight

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/workflows/api"
)

var apiServiceResource = schema.GroupVersionResource{
	Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices",
}

// apiService has the fields of an APIService that the check reads. client-go has no type for it.
type apiService struct {
	Spec struct {
		// Service is nil for an API that the API server serves itself.
		Service *struct {
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
		} `json:"service"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

var apiServiceCheck = check{
	name: "api-service", applies: movesControlPlane, permissions: "to list apiservices",
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		client, err := s.kube()
		if err != nil {
			return nil, err
		}
		var findings []api.Finding
		err = client.EachOfResource(ctx, apiServiceResource, func(object *kube.Object) {
			findings = append(findings, checkAPIService(object)...)
		})
		return findings, err
	},
}

func checkAPIService(object *kube.Object) []api.Finding {
	name := "APIService " + object.GetName()
	var service apiService
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &service); err != nil {
		return []api.Finding{
			newFinding(api.SeverityCouldNotCheck, name,
				"check that it is Available, and waive this", "it cannot be read: %v", err),
		}
	}
	available := cmp.Or(meta.FindStatusCondition(service.Status.Conditions, "Available"), &metav1.Condition{})
	if service.Spec.Service == nil || available.Status == metav1.ConditionTrue {
		return nil
	}
	return []api.Finding{newFinding(api.SeverityBlocker, name,
		"start the pods behind its Service, or delete the APIService if they were uninstalled",
		"it is not Available (%s) from Service %s/%s, which breaks API discovery and namespace deletion",
		cmp.Or(available.Reason, "no status yet"), service.Spec.Service.Namespace, service.Spec.Service.Name)}
}
