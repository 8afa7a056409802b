package kubetest

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"
)

var resourcePath = regexp.MustCompile(
	`^(/api/v1|/apis/[^/]+/[^/]+)(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(?:/([^/]+))?$`)

// request is a request for a resource.
type request struct {
	resource
	namespace, name, subresource string
	query                        url.Values
	contentType                  string
	// body is JSON.
	body []byte
}

func (r request) isApply() bool { return r.contentType == string(types.ApplyPatchType) }

func (r request) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.plural}
}

// ServeHTTP answers a request to the Kubernetes API.
func (s *Server) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	reply, err := s.handle(req)
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	if _, ok := reply.(*apidiscoveryv2.APIGroupDiscoveryList); ok {
		w.Header().Set("Content-Type", discovery.AcceptV2)
	}
	if err != nil {
		failure, ok := errors.AsType[*apierrors.StatusError](err)
		if !ok {
			failure = apierrors.NewInternalError(err)
		}
		status := failure.Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.WriteHeader(int(status.Code))
		reply = status
	}
	if content, ok := reply.(runtime.Unstructured); ok {
		reply = content.UnstructuredContent() // Its MarshalJSON is slower, since the result is parsed again.
	}
	_ = json.NewEncoder(w).Encode(reply) // The client reports a broken reply.
}

func (s *Server) handle(req *http.Request) (any, error) {
	s.mu.Lock()
	intercept := s.intercept
	s.mu.Unlock()
	if intercept != nil {
		if err := intercept(req); err != nil {
			return nil, err
		}
	}
	body, err := readJSON(req)
	if err != nil {
		return nil, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if path := resourcePath.FindStringSubmatch(req.URL.Path); path != nil {
		served := s.servedResources()
		i := slices.IndexFunc(served, func(r resource) bool { return r.plural == path[3] && r.prefix() == path[1] })
		if i >= 0 {
			return s.handleResource(req.Method, request{
				resource: served[i], namespace: path[2], name: path[4], subresource: path[5],
				query: req.URL.Query(), contentType: req.Header.Get("Content-Type"), body: body,
			})
		}
	} else if document := s.discover(req.URL.Path); document != nil {
		return document, nil
	}
	return nil, apierrors.NewNotFound(schema.GroupResource{}, req.URL.Path)
}

// readJSON returns a request's body as JSON. Typed clients send protobuf.
func readJSON(req *http.Request) ([]byte, error) {
	body, err := io.ReadAll(req.Body)
	if err != nil || req.Header.Get("Content-Type") != runtime.ContentTypeProtobuf {
		return body, err
	}
	decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if err != nil {
		return nil, err
	}
	return json.Marshal(decoded)
}

func (s *Server) handleResource(method string, r request) (any, error) {
	live := s.objects[objectName(r.Kind, r.namespace, r.name)]
	switch {
	case method == http.MethodGet && r.name == "":
		return s.list(r)
	case method == http.MethodPost && r.name == "", live == nil && r.isApply():
		return s.write("create", r, nil, r.body)
	case live == nil:
		return nil, apierrors.NewNotFound(r.groupResource(), r.name)
	case r.subresource == "scale":
		replicas, _, err := unstructured.NestedInt64(live.Object, "spec", "replicas")
		kind := metav1.TypeMeta{APIVersion: "autoscaling/v1", Kind: "Scale"}
		return autoscalingv1.Scale{TypeMeta: kind, Spec: autoscalingv1.ScaleSpec{Replicas: int32(replicas)}}, err
	case r.subresource == "eviction":
		var eviction policyv1.Eviction
		if err := json.Unmarshal(r.body, &eviction); err != nil {
			return nil, err
		}
		return s.delete("evict", r, live, eviction.DeleteOptions)
	case method == http.MethodDelete:
		var options metav1.DeleteOptions
		if err := json.Unmarshal(r.body, &options); err != nil {
			return nil, err
		}
		return s.delete("delete", r, live, &options)
	case method == http.MethodPut:
		return s.write("update", r, live, r.body)
	case r.isApply() && s.hasControllers:
		return s.write("patch", r, live, r.body)
	case method == http.MethodPatch:
		patched, err := applyPatch(r, live)
		if err != nil {
			return nil, err
		}
		return s.write("patch", r, live, patched)
	}
	return live, nil
}

func (s *Server) list(r request) (any, error) {
	byLabel, err := labels.Parse(r.query.Get("labelSelector"))
	if err != nil {
		return nil, err
	}
	byField, err := fields.ParseSelector(r.query.Get("fieldSelector"))
	if err != nil {
		return nil, err
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(r.GroupVersion().WithKind(r.Kind + "List"))
	for _, name := range slices.Sorted(maps.Keys(s.objects)) {
		item := s.objects[name]
		values := fields.Set{}
		for _, requirement := range byField.Requirements() {
			values[requirement.Field], _, _ = unstructured.NestedString(item.Object,
				strings.Split(requirement.Field, ".")...)
		}
		if item.GetKind() == r.Kind && (r.namespace == "" || item.GetNamespace() == r.namespace) &&
			byLabel.Matches(labels.Set(item.GetLabels())) && byField.Matches(values) {
			list.Items = append(list.Items, *item)
		}
	}
	return list, nil
}
