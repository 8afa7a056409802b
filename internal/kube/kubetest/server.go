// Package kubetest is an in-memory Kubernetes API server for unit tests. Unlike client-go's fake clients, it is reached
// over HTTP, so that tests also run the transports that check the fence and the delete guard.
//
// It has discovery, selectors, preconditions, finalizers, evictions and dry runs. It has no controllers, garbage
// collector, admission or field management, and treats server-side apply as a merge patch that may create.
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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

type object = unstructured.Unstructured

// Server is a fake cluster. Its methods name an object as "Kind name" or "Kind namespace/name".
type Server struct {
	URL string
	// CA is the server's certificate, in PEM.
	CA []byte

	t         testing.TB
	mu        sync.Mutex
	resources []resource
	objects   map[string]*object
	version   int
	writes    []string
	intercept func(*http.Request) *apierrors.StatusError
}

// New starts a server that has the given objects, and stops it when the test ends.
func New(t testing.TB, manifests ...string) *Server {
	s := &Server{t: t, resources: builtInResources(), objects: map[string]*object{}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(s.serveHTTP))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	s.URL = server.URL
	s.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	s.Add(manifests...)
	return s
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

// Fail makes every request with a method and a path fail. It replaces any earlier Fail or Intercept.
func (s *Server) Fail(method, path string, err *apierrors.StatusError) {
	s.Intercept(func(req *http.Request) *apierrors.StatusError {
		if req.Method == method && req.URL.Path == path {
			return err
		}
		return nil
	})
}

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
