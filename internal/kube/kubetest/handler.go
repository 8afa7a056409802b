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

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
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
	"k8s.io/apimachinery/pkg/util/strategicpatch"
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

func (r request) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.plural}
}

func (s *Server) serveHTTP(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	reply, err := s.handle(req)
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
		i := slices.IndexFunc(s.resources, func(r resource) bool {
			return r.prefix() == path[1] && r.plural == path[3]
		})
		if i >= 0 {
			return s.handleResource(req.Method, request{
				resource: s.resources[i], namespace: path[2], name: path[4], subresource: path[5],
				query: req.URL.Query(), contentType: req.Header.Get("Content-Type"), body: body,
			})
		}
	} else if document, ok := s.discoveryDocuments()[req.URL.Path]; ok {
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
	case method == http.MethodPost && r.name == "", live == nil && r.contentType == string(types.ApplyPatchType):
		return s.write("create", r, r.body)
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
		return s.write("update", r, r.body)
	case method == http.MethodPatch:
		patched, err := applyPatch(r, live)
		if err != nil {
			return nil, err
		}
		return s.write("patch", r, patched)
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

func applyPatch(r request, live *object) ([]byte, error) {
	before, err := live.MarshalJSON()
	if err != nil {
		return nil, err
	}
	if r.contentType != string(types.StrategicMergePatchType) {
		return jsonpatch.MergePatch(before, r.body)
	}
	typed, err := scheme.Scheme.New(r.GroupVersionKind)
	if err != nil {
		return nil, err
	}
	return strategicpatch.StrategicMergePatch(before, r.body, typed)
}

// write stores a new version of an object. Stored objects are never changed in place, so replies may share them.
func (s *Server) write(verb string, r request, body []byte) (any, error) {
	written := &object{}
	if err := written.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	written.SetNamespace(r.namespace)
	live := s.objects[nameOf(written)]
	switch {
	case live == nil:
		written.SetUID(types.UID(written.GetName()))
	case verb == "create":
		return nil, apierrors.NewAlreadyExists(r.groupResource(), written.GetName())
	case written.GetResourceVersion() != live.GetResourceVersion(), written.GetUID() != live.GetUID():
		return nil, apierrors.NewConflict(r.groupResource(), r.name, errors.New("the object has been modified"))
	}
	if !r.query.Has("dryRun") {
		s.commit(verb, written)
	}
	return written, nil
}

func (s *Server) delete(verb string, r request, live *object, options *metav1.DeleteOptions) (any, error) {
	if options != nil && options.Preconditions != nil && options.Preconditions.UID != nil &&
		*options.Preconditions.UID != live.GetUID() {
		return nil, apierrors.NewConflict(r.groupResource(), r.name,
			errors.New("the UID in the precondition does not match"))
	}
	deleted := live.DeepCopy()
	deleted.SetDeletionTimestamp(new(metav1.Now()))
	s.commit(verb, deleted)
	return deleted, nil
}

// commit stores a client's write. A deleted object goes once it has no finalizers.
func (s *Server) commit(verb string, written *object) {
	s.writes = append(s.writes, verb+" "+nameOf(written))
	s.store(written)
	if written.GetDeletionTimestamp() != nil && len(written.GetFinalizers()) == 0 {
		delete(s.objects, nameOf(written))
	}
}
