package deploy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/eksflow/eksflow/internal/deploy/manifest"
	"github.com/eksflow/eksflow/internal/kube"
)

// fakeAPI is a small, stateful Kubernetes API server. It has discovery, CRDs, dry runs, server-side apply with real
// field ownership, finalizers and Namespace deletion. A Job finishes as soon as it is created.
type fakeAPI struct {
	mu sync.Mutex
	// objects are keyed like "ConfigMap default/web".
	objects map[string]*kube.Object
	version int
	// writes has every write but those of inventory records and Helm revisions, like "create Job default/migrate".
	writes []string
	// jobResults has the condition that each new Job of a name gets. The default is Complete.
	jobResults map[string]string
	// admit, if set, may reject a create or an update.
	admit func(*kube.Object) error
}

type apiResource struct {
	apiVersion, plural, kind string
	namespaced               bool
}

func (f *fakeAPI) resources() []apiResource {
	resources := []apiResource{
		{"v1", "namespaces", "Namespace", false},
		{"v1", "configmaps", "ConfigMap", true},
		{"v1", "secrets", "Secret", true},
		{"v1", "pods", "Pod", true},
		{"v1", "persistentvolumeclaims", "PersistentVolumeClaim", true},
		{"apps/v1", "statefulsets", "StatefulSet", true},
		{"batch/v1", "jobs", "Job", true},
		{"apiextensions.k8s.io/v1", "customresourcedefinitions", crdKind, false},
	}
	for _, object := range f.objects {
		for _, crd := range kube.DefinitionsIn(object) {
			resources = append(resources, apiResource{
				crd.Group + "/" + crd.Versions[0], crd.Plural, crd.Kind, crd.Namespaced,
			})
		}
	}
	return resources
}

func keyOf(object *kube.Object) string { return manifest.RefOf(object).String() }

func (f *fakeAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	reply, err := f.handle(r)
	if err != nil {
		status := apierrors.NewBadRequest(err.Error()).ErrStatus
		if known, ok := errors.AsType[*apierrors.StatusError](err); ok {
			status = known.ErrStatus
		}
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.WriteHeader(int(status.Code))
		reply = status
	}
	_ = json.NewEncoder(w).Encode(reply)
}

var resourcePath = regexp.MustCompile(`^/(?:api/(v1)|apis/([^/]+/[^/]+))(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?$`)

func (f *fakeAPI) handle(r *http.Request) (any, error) {
	match := resourcePath.FindStringSubmatch(r.URL.Path)
	if match == nil {
		return f.discover(r.URL.Path), nil
	}
	notFound := apierrors.NewNotFound(schema.GroupResource{Resource: match[4]}, match[5])
	resources := f.resources()
	i := slices.IndexFunc(resources, func(resource apiResource) bool { return resource.plural == match[4] })
	if i < 0 {
		return nil, notFound
	}
	empty := &kube.Object{}
	empty.SetAPIVersion(resources[i].apiVersion)
	empty.SetKind(resources[i].kind)
	empty.SetNamespace(match[3])
	empty.SetName(match[5])

	live := f.objects[keyOf(empty)]
	isApply := r.Header.Get("Content-Type") == string(types.ApplyPatchType)
	switch {
	case r.Method == http.MethodGet && empty.GetName() == "":
		return f.list(empty, r.URL.Query().Get("labelSelector"))
	case live == nil && r.Method != http.MethodPost && !isApply:
		return nil, notFound
	case r.Method == http.MethodGet:
		return live, nil
	case r.Method == http.MethodDelete:
		f.logWrite("delete", live)
		f.delete(live)
		return live, nil
	}
	object, err := applyRequest(r, cmp.Or(live, empty))
	if err != nil {
		return nil, err
	}
	if err := f.validate(live, object); err != nil {
		return nil, err
	}
	switch {
	case live == nil && f.objects[keyOf(object)] != nil:
		return nil, apierrors.NewAlreadyExists(schema.GroupResource{Resource: match[4]}, object.GetName())
	case r.URL.Query().Has("dryRun"):
		return object, nil
	case live == nil:
		f.logWrite("create", object)
	default:
		f.logWrite("update", object)
	}
	f.store(object)
	return object, nil
}

func (f *fakeAPI) discover(urlPath string) any {
	switch urlPath {
	case "/version":
		return version.Info{Major: "1", Minor: "34", GitVersion: "v1.34.0"}
	case "/api":
		return metav1.APIVersions{Versions: []string{"v1"}}
	}
	groups := map[string]metav1.APIGroup{}
	var list metav1.APIResourceList
	for _, resource := range f.resources() {
		if group, name := path.Split(resource.apiVersion); group != "" {
			served := metav1.GroupVersionForDiscovery{GroupVersion: resource.apiVersion, Version: name}
			groups[group] = metav1.APIGroup{
				Name: path.Clean(group), Versions: []metav1.GroupVersionForDiscovery{served}, PreferredVersion: served,
			}
		}
		if urlPath == "/api/"+resource.apiVersion || urlPath == "/apis/"+resource.apiVersion {
			list.GroupVersion = resource.apiVersion
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name: resource.plural, Kind: resource.kind, Namespaced: resource.namespaced,
				Verbs: []string{"list", "delete"},
			})
		}
	}
	if urlPath == "/apis" {
		return metav1.APIGroupList{Groups: slices.Collect(maps.Values(groups))}
	}
	return list
}

func (f *fakeAPI) list(like *kube.Object, labelSelector string) (any, error) {
	selector, err := labels.Parse(labelSelector)
	if err != nil {
		return nil, err
	}
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion(like.GetAPIVersion())
	list.SetKind(like.GetKind() + "List")
	for _, key := range slices.Sorted(maps.Keys(f.objects)) {
		object := f.objects[key]
		inScope := like.GetNamespace() == "" || like.GetNamespace() == object.GetNamespace()
		if inScope && object.GetKind() == like.GetKind() && selector.Matches(labels.Set(object.GetLabels())) {
			list.Items = append(list.Items, *object)
		}
	}
	return list, nil
}

func fieldManagerFor(object *kube.Object) *managedfields.FieldManager {
	return managedfieldstest.NewFakeFieldManager(managedfields.NewDeducedTypeConverter(), object.GroupVersionKind())
}

// applyRequest returns the object that a create, update or patch makes of live.
func applyRequest(r *http.Request, live *kube.Object) (*kube.Object, error) {
	body, err := requestedJSON(r, live)
	if err != nil {
		return nil, err
	}
	object := &kube.Object{}
	if err := object.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	object.SetNamespace(live.GetNamespace())
	manager := cmp.Or(r.URL.Query().Get("fieldManager"), "unknown")
	var result runtime.Object
	if r.Header.Get("Content-Type") == string(types.ApplyPatchType) {
		result, err = fieldManagerFor(live).
			Apply(live.DeepCopy(), object, manager, r.URL.Query().Get("force") == "true")
	} else {
		result, err = fieldManagerFor(live).Update(live.DeepCopy(), object, manager)
	}
	if err != nil {
		return nil, err
	}
	return result.(*kube.Object), nil
}

// requestedJSON returns a request's object as JSON, after applying its patch to live.
func requestedJSON(r *http.Request, live *kube.Object) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	current, err := live.MarshalJSON()
	if err != nil {
		return nil, err
	}
	switch r.Header.Get("Content-Type") {
	case string(types.MergePatchType):
		return jsonpatch.MergePatch(current, body)
	case string(types.JSONPatchType):
		patch, err := jsonpatch.DecodePatch(body)
		if err != nil {
			return nil, err
		}
		return patch.Apply(current)
	case runtime.ContentTypeProtobuf:
		typed, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
		if err != nil {
			return nil, err
		}
		return json.Marshal(typed)
	}
	return body, nil
}

func invalid(object *kube.Object, message string) error {
	cause := field.Forbidden(field.NewPath("spec"), message)
	return apierrors.NewInvalid(object.GroupVersionKind().GroupKind(), object.GetName(), field.ErrorList{cause})
}

func (f *fakeAPI) validate(live, object *kube.Object) error {
	if f.admit != nil {
		if err := f.admit(object); err != nil {
			return err
		}
	}
	if live != nil {
		if version := object.GetResourceVersion(); version != "" && version != live.GetResourceVersion() {
			return apierrors.NewConflict(schema.GroupResource{}, object.GetName(),
				errors.New("the object has been modified"))
		}
		frozenData := live.Object["immutable"] == true && !reflect.DeepEqual(live.Object["data"], object.Object["data"])
		frozenSpec := live.GetKind() == "PersistentVolumeClaim" &&
			!reflect.DeepEqual(live.Object["spec"], object.Object["spec"])
		if frozenData || frozenSpec {
			return invalid(object, "field is immutable")
		}
		return nil
	}
	switch namespace := f.objects["Namespace "+object.GetNamespace()]; {
	case object.GetNamespace() == "":
	case namespace == nil:
		return apierrors.NewNotFound(corev1.Resource("namespaces"), object.GetNamespace())
	case namespace.GetDeletionTimestamp() != nil:
		err := apierrors.NewForbidden(schema.GroupResource{}, object.GetName(),
			errors.New("the namespace is being terminated"))
		err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
		return err
	}
	return nil
}

func isBookkeeping(object *kube.Object) bool {
	return object.GetLabels()["owner"] == "helm" || object.GetLabels()["eksflow.io/inventory"] != ""
}

func (f *fakeAPI) logWrite(verb string, object *kube.Object) {
	if !isBookkeeping(object) {
		f.writes = append(f.writes, verb+" "+keyOf(object))
	}
}

func setCondition(object *kube.Object, conditionType, message string) {
	condition := map[string]any{"type": conditionType, "status": "True", "message": message}
	object.Object["status"] = map[string]any{"conditions": []any{condition}}
}

func (f *fakeAPI) store(object *kube.Object) {
	f.version++
	object.SetResourceVersion(strconv.Itoa(f.version))
	if f.objects[keyOf(object)] == nil {
		object.SetUID(types.UID(fmt.Sprint("uid-", f.version)))
		switch object.GetKind() {
		case crdKind:
			setCondition(object, "Established", "")
		case "Job":
			setCondition(object, cmp.Or(f.jobResults[object.GetName()], "Complete"), "BackoffLimitExceeded")
		case "PersistentVolumeClaim":
			object.Object["status"] = map[string]any{"phase": "Bound"}
		}
	}
	f.objects[keyOf(object)] = object
	f.collectGarbage()
}

func (f *fakeAPI) delete(object *kube.Object) {
	object.SetDeletionTimestamp(new(metav1.Now()))
	for _, content := range f.objects {
		if object.GetKind() == "Namespace" && content.GetNamespace() == object.GetName() {
			content.SetDeletionTimestamp(new(metav1.Now()))
		}
	}
	f.collectGarbage()
}

// collectGarbage removes finished Jobs whose TTL is zero, and deleted objects that nothing holds.
func (f *fakeAPI) collectGarbage() {
	held := map[string][]string{}
	for key, object := range f.objects {
		ttl, hasTTL := ttlOf(object)
		expired := hasTTL && ttl == 0 && kube.FinalPhase(object) != ""
		finalized := object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0
		if expired || finalized && object.GetKind() != "Namespace" {
			delete(f.objects, key)
		} else if object.GetNamespace() != "" {
			held[object.GetNamespace()] = append(held[object.GetNamespace()], object.GetFinalizers()...)
		}
	}
	for key, object := range f.objects {
		if object.GetKind() != "Namespace" || object.GetDeletionTimestamp() == nil {
			continue
		}
		if finalizers := held[object.GetName()]; len(finalizers) > 0 {
			setCondition(object, "NamespaceFinalizersRemaining",
				"Some content has finalizers remaining: "+strings.Join(finalizers, ", "))
		} else if len(object.GetFinalizers()) == 0 {
			delete(f.objects, key)
		}
	}
}
