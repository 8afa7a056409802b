// Package backends serves the calls that an API server makes to pods: admission and conversion reviews, and aggregated
// APIs. The sandbox runs no containers, so one server simulates every pod.
package backends

import (
	"encoding/json"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// Handler returns a handler that admits and converts every object, and serves any API group as empty.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /", serveReview)
	mux.HandleFunc("GET /apis/{group}/{version}", serveDiscovery)
	mux.HandleFunc("GET /apis/{group}/{version}/{resource}", serveList)
	mux.HandleFunc("GET /apis/{group}/{version}/namespaces/{namespace}/{resource}", serveList)
	mux.HandleFunc("GET /", http.NotFound)
	return mux
}

// review holds the fields of an AdmissionReview or ConversionReview that the response depends on.
type review struct {
	metav1.TypeMeta
	Request struct {
		UID               types.UID                    `json:"uid"`
		DesiredAPIVersion string                       `json:"desiredAPIVersion"`
		Objects           []*unstructured.Unstructured `json:"objects"`
	} `json:"request"`
}

type conversionResponse struct {
	UID     types.UID                    `json:"uid"`
	Objects []*unstructured.Unstructured `json:"convertedObjects"`
	Result  metav1.Status                `json:"result"`
}

func serveReview(w http.ResponseWriter, r *http.Request) {
	var in review
	if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if in.Kind != "ConversionReview" {
		response := &admissionv1.AdmissionResponse{UID: in.Request.UID, Allowed: true}
		writeJSON(w, admissionv1.AdmissionReview{TypeMeta: in.TypeMeta, Response: response})
		return
	}
	for _, object := range in.Request.Objects {
		object.SetAPIVersion(in.Request.DesiredAPIVersion)
	}
	writeJSON(w, struct {
		metav1.TypeMeta
		Response conversionResponse `json:"response"`
	}{in.TypeMeta, conversionResponse{in.Request.UID, in.Request.Objects, metav1.Status{Status: metav1.StatusSuccess}}})
}

// resources is what metrics-server and KEDA list in discovery. Other groups list nothing.
var resources = map[string][]metav1.APIResource{
	"metrics.k8s.io": {
		{Name: "nodes", Kind: "NodeMetrics", Verbs: []string{"get", "list"}},
		{Name: "pods", Kind: "PodMetrics", Namespaced: true, Verbs: []string{"get", "list"}},
	},
	"external.metrics.k8s.io": {
		{Name: "externalmetrics", Kind: "ExternalMetricValueList", Namespaced: true, Verbs: []string{"get"}},
	},
}

func groupVersion(r *http.Request) string { return r.PathValue("group") + "/" + r.PathValue("version") }

func serveDiscovery(w http.ResponseWriter, r *http.Request) {
	writeJSON(w, metav1.APIResourceList{
		TypeMeta:     metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"},
		GroupVersion: groupVersion(r), APIResources: resources[r.PathValue("group")],
	})
}

func serveList(w http.ResponseWriter, r *http.Request) {
	for _, resource := range resources[r.PathValue("group")] {
		if resource.Name == r.PathValue("resource") {
			writeJSON(w, metav1.PartialObjectMetadataList{
				TypeMeta: metav1.TypeMeta{APIVersion: groupVersion(r), Kind: resource.Kind + "List"},
				Items:    []metav1.PartialObjectMetadata{},
			})
			return
		}
	}
	http.NotFound(w, r)
}

func writeJSON(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has disconnected
}
