// Package kubetest is an in-memory Kubernetes API server for unit tests. Unlike client-go's fake clients, it is reached
// over HTTP, so that tests also run the transports that check the fence and the delete guard.
//
// It has discovery, selectors, preconditions, finalizers, evictions and dry runs, and no garbage collector. A server
// from New changes nothing by itself, so a test can set up any state. One from NewWithControllers behaves more like a
// cluster, for tests that install and remove things.
package kubetest

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

type object = unstructured.Unstructured

// Server is a fake cluster. Its methods name an object as "Kind name" or "Kind namespace/name".
type Server struct {
	URL string
	// CA is a certificate in PEM, for clients that require one. The server uses plain HTTP, which is much faster.
	CA []byte

	t         testing.TB
	mu        sync.Mutex
	resources []resource
	objects   map[string]*object
	version   int
	writes    []string
	intercept func(*http.Request) *apierrors.StatusError
	admit     func(*object) error

	hasControllers bool
	// jobResults has the condition that each new Job of a name gets.
	jobResults map[string]string
}

var unusedCA = sync.OnceValue(func() []byte {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
})

// New starts a server that has the given objects, and stops it when the test ends. It treats server-side apply as a
// merge patch that may create.
func New(t testing.TB, manifests ...string) *Server {
	s := &Server{CA: unusedCA(), t: t, resources: builtInResources(), objects: map[string]*object{}}
	s.Add(manifests...)
	s.start()
	return s
}

// NewWithControllers starts a server that has only the Namespaces default and kube-system. Unlike New's, it tracks
// field ownership, rejects changes to immutable fields and creates in a missing or terminating Namespace, serves the
// kinds of its CRDs, empties deleted Namespaces, binds claims, and finishes each Job as soon as it is created. It
// serves few built-in kinds, and Add serves more.
func NewWithControllers(t testing.TB) *Server {
	s := &Server{
		CA: unusedCA(), t: t, resources: basicResources(), objects: map[string]*object{},
		hasControllers: true, jobResults: map[string]string{},
	}
	s.Add("{kind: Namespace, metadata: {name: default}}", "{kind: Namespace, metadata: {name: kube-system}}")
	s.start()
	return s
}

func (s *Server) start() {
	server := httptest.NewServer(s)
	s.t.Cleanup(server.Close)
	s.URL = server.URL
}

// Parse decodes an object from YAML.
func Parse(t testing.TB, manifest string) *unstructured.Unstructured {
	t.Helper()
	parsed := &object{}
	require.NoError(t, yaml.Unmarshal([]byte(manifest), parsed), manifest)
	return parsed
}

// Add stores objects given in YAML, replacing any of the same name. An object's UID defaults to its name, and its API
// version to that of the served kind. A kind that is not served yet is served from then on.
func (s *Server) Add(manifests ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, manifest := range manifests {
		added := Parse(s.t, manifest)
		i := slices.IndexFunc(s.resources, func(r resource) bool { return r.Kind == added.GetKind() })
		switch {
		case i < 0:
			require.NotEmpty(s.t, added.GetAPIVersion(), manifest)
			s.resources = append(s.resources,
				newResource(added.GetAPIVersion(), added.GetKind(), added.GetNamespace() != ""))
		case added.GetAPIVersion() == "":
			added.SetGroupVersionKind(s.resources[i].GroupVersionKind)
		}
		if added.GetUID() == "" {
			added.SetUID(types.UID(added.GetName()))
		}
		s.store(added)
	}
}

// Patch applies a merge patch given in YAML, as a controller or another user would.
func (s *Server) Patch(name, patch string) {
	s.t.Helper()
	body, err := yaml.YAMLToJSON([]byte(patch))
	require.NoError(s.t, err)
	s.mu.Lock()
	defer s.mu.Unlock()
	require.Contains(s.t, s.objects, name)
	before, err := json.Marshal(s.objects[name])
	require.NoError(s.t, err)
	after, err := jsonpatch.MergePatch(before, body)
	require.NoError(s.t, err)
	s.store(Parse(s.t, string(after)))
}

// Create stores objects given in YAML, whose fields a manager then owns.
func (s *Server) Create(manager string, manifests ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, manifest := range manifests {
		created, err := trackUpdate(nil, Parse(s.t, manifest), manager)
		require.NoError(s.t, err)
		s.save(created)
	}
}

// Edit changes an object as a field manager would. The function must not call the Server's methods.
func (s *Server) Edit(manager, name string, change func(*unstructured.Unstructured)) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	require.Contains(s.t, s.objects, name)
	changed := s.objects[name].DeepCopy()
	change(changed)
	changed, err := trackUpdate(s.objects[name], changed, manager)
	require.NoError(s.t, err)
	s.save(changed)
}

// Delete deletes an object as another client would, so it stays for as long as it has finalizers.
func (s *Server) Delete(name string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	require.Contains(s.t, s.objects, name)
	s.save(markDeleted(s.objects[name]))
}

// Remove deletes objects at once, whatever their finalizers.
func (s *Server) Remove(names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		delete(s.objects, name)
	}
}

// Get returns a copy of an object, or nil if there is none.
func (s *Server) Get(name string) *unstructured.Unstructured {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects[name].DeepCopy()
}

// Field returns a field of an object that must exist. It is nil if the field is absent.
func (s *Server) Field(name string, path ...string) any {
	s.t.Helper()
	found := s.Get(name)
	require.NotNil(s.t, found, name)
	value, _, err := unstructured.NestedFieldNoCopy(found.Object, path...)
	require.NoError(s.t, err)
	return value
}

// Names returns the names of all objects, sorted.
func (s *Server) Names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.objects))
}

// Writes returns the writes that clients have made, in order, such as "delete Pod shop/web". The verbs are create,
// update, patch, delete and evict.
func (s *Server) Writes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.writes)
}

// Intercept calls a function before each request, which fails with the error that it returns, if any. The function may
// call the Server's methods. Nil removes it.
func (s *Server) Intercept(intercept func(*http.Request) *apierrors.StatusError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

// Admit calls a function with the object of each create, update and patch, which fails with the error that it returns,
// if any. A new object has no UID yet. The function must not call the Server's methods. Nil removes it.
func (s *Server) Admit(admit func(*unstructured.Unstructured) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.admit = admit
}

// Fail makes every request with a method and a path fail. It replaces any earlier Fail or Intercept.
func (s *Server) Fail(method, path string, err *apierrors.StatusError) {
	s.Intercept(func(req *http.Request) *apierrors.StatusError {
		if req.Method == method && req.URL.Path == path {
			return err
		}
		return nil
	})
}

// save stores an object and lets the controllers react. A deleted object goes once nothing holds it.
func (s *Server) save(saved *object) {
	if s.hasControllers && s.objects[nameOf(saved)] == nil {
		s.initialize(saved)
	}
	s.store(saved)
	switch {
	case s.hasControllers:
		s.reconcile()
	case isFinalized(saved):
		delete(s.objects, nameOf(saved))
	}
}

func markDeleted(live *object) *object {
	deleted := live.DeepCopy()
	deleted.SetDeletionTimestamp(new(metav1.Now()))
	return deleted
}

func isFinalized(o *object) bool {
	return o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) == 0
}

// store stores a new version of an object. Stored objects are never changed in place, so replies may share them.
func (s *Server) store(stored *object) {
	s.version++
	stored.SetResourceVersion(strconv.Itoa(s.version))
	s.objects[nameOf(stored)] = stored
}

func nameOf(o *object) string { return objectName(o.GetKind(), o.GetNamespace(), o.GetName()) }

func objectName(kind, namespace, name string) string {
	if namespace == "" {
		return kind + " " + name
	}
	return fmt.Sprintf("%s %s/%s", kind, namespace, name)
}
