// Package steptest provides a fake cluster, with AWS and Kubernetes on loopback ports, for unit tests of code that
// takes a step.Attempt.
package steptest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// Cluster is a fake EKS cluster named shop. Its Kubernetes API stores objects, and runs no controllers.
type Cluster struct {
	AWS *awstest.Server

	t       testing.TB
	session *aws.Session

	mu sync.Mutex
	// objects holds JSON by resource and name, such as "nodes/a". Namespaces are ignored.
	objects map[string][]byte
}

// New starts a cluster that was created at Unix time 2000, and is on version 1.33.
func New(t testing.TB) *Cluster {
	c := &Cluster{AWS: awstest.New(t), t: t, objects: map[string][]byte{}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(c.serve))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	c.AWS.Respond("GET /clusters/shop", fmt.Sprintf(
		`{"cluster":{"name":"shop","arn":"shop","createdAt":2000,"status":"ACTIVE","version":"1.33","endpoint":%q,`+
			`"certificateAuthority":{"data":%q}}}`,
		server.URL, base64.StdEncoding.EncodeToString(ca)))
	c.session = c.AWS.Session()
	return c
}

// Attempt returns an attempt whose deadline has passed, so that Wait polls exactly once and never sleeps.
func (c *Cluster) Attempt() *step.Attempt {
	attempt := &step.Attempt{
		Cluster:     observe.Cluster{Name: "shop", AWS: c.session},
		Ref:         api.ClusterRef{Name: "shop", Region: "us-west-2"},
		ScheduledAt: time.Now().Add(-time.Second),
		Secrets:     secrets.NewResolver(nil),
		Log:         slog.New(slog.DiscardHandler),
	}
	c.t.Cleanup(attempt.Close)
	return attempt
}

// Put stores an object under a key such as "nodes/a". A nil object deletes it.
func (c *Cluster) Put(key string, object any) {
	data, err := json.Marshal(object)
	require.NoError(c.t, err)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.objects[key] = data
	if object == nil {
		delete(c.objects, key)
	}
}

// Get returns the object with a key, or nil.
func Get[T any](c *Cluster, key string) *T {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.objects[key] == nil {
		return nil
	}
	object := new(T)
	require.NoError(c.t, json.Unmarshal(c.objects[key], object))
	return object
}

// discovery has the API's discovery documents, by path. They list only the kinds that tests look up by name.
var discovery = map[string]string{
	"/api":  `{"versions":[]}`,
	"/apis": `{"groups":[{"name":"apps","versions":[{"groupVersion":"apps/v1","version":"v1"}]}]}`,
	"/apis/apps/v1": `{"groupVersion":"apps/v1","resources":[
		{"name":"daemonsets","kind":"DaemonSet","namespaced":true},
		{"name":"deployments","kind":"Deployment","namespaced":true}]}`,
}

var objectPath = regexp.MustCompile(`^/(?:api/v1|apis/[^/]+/[^/]+)/(?:namespaces/[^/]+/)?([a-z]+)(?:/([^/]+))?$`)

func (c *Cluster) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if document, found := discovery[r.URL.Path]; found {
		_, _ = io.WriteString(w, document)
		return
	}
	match := objectPath.FindStringSubmatch(r.URL.Path)
	if match == nil {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	if r.URL.Query().Get("watch") == "true" {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		return
	}
	result, err := c.handle(r, match[1], match[2])
	if err != nil {
		c.t.Errorf("%s %s: %v", r.Method, r.URL, err)
	}
	if result == nil {
		w.WriteHeader(http.StatusNotFound)
	}
	_, _ = w.Write(result)
}

func (c *Cluster) handle(r *http.Request, resource, name string) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	key := resource + "/" + name
	switch {
	case r.Method == http.MethodGet && name == "":
		return c.list(resource, r.URL.Query())
	case r.Method == http.MethodGet:
		return c.objects[key], nil
	case resource == "nodes" && r.Method == http.MethodPatch:
		c.objects[key], err = strategicpatch.StrategicMergePatch(c.objects[key], body, corev1.Node{})
		return c.objects[key], err
	}
	decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	object, ok := decoded.(metav1.Object)
	if !ok {
		return nil, errors.Join(errors.New("the body is not an object"), err)
	}
	object.SetResourceVersion("1")
	key = resource + "/" + object.GetName()
	c.objects[key], err = json.Marshal(object)
	return c.objects[key], err
}

func (c *Cluster) list(resource string, query url.Values) ([]byte, error) {
	selector, err := labels.Parse(query.Get("labelSelector"))
	if err != nil {
		return nil, err
	}
	node, byNode := strings.CutPrefix(query.Get("fieldSelector"), "spec.nodeName=")
	var matching [][]byte
	for _, key := range slices.Sorted(maps.Keys(c.objects)) {
		var object struct {
			Metadata metav1.ObjectMeta
			Spec     struct{ NodeName string }
		}
		if err := json.Unmarshal(c.objects[key], &object); err != nil {
			return nil, err
		}
		if path.Dir(key) == resource && selector.Matches(labels.Set(object.Metadata.Labels)) &&
			(!byNode || object.Spec.NodeName == node) {
			matching = append(matching, c.objects[key])
		}
	}
	return fmt.Appendf(nil, `{"metadata":{"resourceVersion":"1"},"items":[%s]}`, bytes.Join(matching, []byte(","))), nil
}

// Node returns a Ready node of a Kubernetes version such as 1.33, on the instance i-NAME.
func Node(name, version string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}},
		Spec:       corev1.NodeSpec{ProviderID: "aws:///zone/i-" + name},
		Status: corev1.NodeStatus{
			NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: "v" + version + ".0"},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

// RequireWaiting fails the test unless err is a problem.NotYet that contains a text.
func RequireWaiting(t testing.TB, err error, contains string) {
	t.Helper()
	var notYet *problem.NotYet
	require.ErrorAs(t, err, &notYet)
	require.Contains(t, notYet.Awaited, contains)
}
