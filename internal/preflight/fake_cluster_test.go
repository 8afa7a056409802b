package preflight

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/workflows/api"
)

const clusterARN = "arn:aws:eks:us-west-2:111122223333:cluster/shop"

// fakeCluster serves the AWS and Kubernetes APIs of cluster shop, for the real clients.
type fakeCluster struct {
	t         *testing.T
	apiServer *httptest.Server

	// objects has the Kubernetes objects by resource. Tests set it, and the next three, before they connect.
	objects map[string][]json.RawMessage
	// single has the objects that can be read one by one, by their path under /api/v1.
	single map[string][]byte
	// denied has the Kubernetes requests ("list pods") and IAM actions that the worker may not make.
	denied       []string
	hasKarpenter bool

	mu sync.Mutex
	// reads counts the requests for each resource, Kubernetes's or EKS's.
	reads map[string]int
}

func newFakeCluster(t *testing.T) *fakeCluster {
	return &fakeCluster{
		t: t, objects: map[string][]json.RawMessage{}, single: map[string][]byte{}, reads: map[string]int{},
	}
}

func (f *fakeCluster) add(resource, object string) {
	data, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(object, "\t", " ")))
	require.NoError(f.t, err)
	f.objects[resource] = append(f.objects[resource], data)
}

func (f *fakeCluster) serve(path, object string) {
	data, err := yaml.YAMLToJSON([]byte(object))
	require.NoError(f.t, err)
	f.single["/api/v1"+path] = data
}

func (f *fakeCluster) connect() *observe.Cluster {
	f.apiServer = httptest.NewTLSServer(http.HandlerFunc(f.serveKubernetes))
	f.t.Cleanup(f.apiServer.Close)
	awsServer := httptest.NewServer(http.HandlerFunc(f.serveAWS))
	f.t.Cleanup(awsServer.Close)
	for key, value := range map[string]string{
		"AWS_ENDPOINT_URL": awsServer.URL, "AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy",
		"AWS_PROFILE":     "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_EC2_METADATA_DISABLED": "true",
	} {
		f.t.Setenv(key, value)
	}
	pool, err := aws.NewPool(f.t.Context(), 1000, aws.NoMeter{})
	require.NoError(f.t, err)
	session, err := pool.Session(f.t.Context(), api.ClusterRef{Name: "shop", Region: "us-west-2"}, "")
	require.NoError(f.t, err)
	cluster := &observe.Cluster{Name: "shop", AWS: session}
	f.t.Cleanup(cluster.Close)
	return cluster
}

func (f *fakeCluster) countRead(resource string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reads[resource]++
}

func (f *fakeCluster) readsOf(resource string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.reads[resource]
}

func writeJSON(w http.ResponseWriter, status int, format string, args ...any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, format, args...)
}

func (f *fakeCluster) serveKubernetes(w http.ResponseWriter, r *http.Request) {
	const status = `{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"reason":%q,"message":%q}`
	resource := path.Base(r.URL.Path)
	f.countRead(resource)
	isGet := strings.Contains(r.URL.Path, "/namespaces/kube-system/")
	switch {
	case resource == "selfsubjectaccessreviews":
		f.reviewAccess(w, r)
	case slices.Contains(f.denied, "list "+resource):
		writeJSON(w, http.StatusForbidden, status, http.StatusForbidden, "Forbidden",
			`User "worker" cannot list `+resource)
	case f.single[r.URL.Path] != nil:
		writeJSON(w, http.StatusOK, "%s", f.single[r.URL.Path])
	case isGet, resource == "karpenter.sh" && !f.hasKarpenter:
		writeJSON(w, http.StatusNotFound, status, http.StatusNotFound, "NotFound", "not found")
	default:
		items, _ := json.Marshal(append([]json.RawMessage{}, f.objects[resource]...))
		writeJSON(w, http.StatusOK, `{%s"items":%s}`, listType(r), items)
	}
}

// listType returns the type fields that the metadata and dynamic clients require. Typed clients need none.
func listType(r *http.Request) string {
	switch {
	case strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata"):
		return `"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadataList",`
	case strings.Contains(r.URL.Path, "karpenter"), strings.Contains(r.URL.Path, "apiregistration"):
		return `"apiVersion":"example.com/v1","kind":"CustomList",`
	}
	return ""
}

func (f *fakeCluster) reviewAccess(w http.ResponseWriter, r *http.Request) {
	var review authorizationv1.SelfSubjectAccessReview
	body, _ := io.ReadAll(r.Body)
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, &review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	request := access{ResourceAttributes: *review.Spec.ResourceAttributes}
	writeJSON(w, http.StatusCreated, `{"status":{"allowed":%t}}`, !slices.Contains(f.denied, request.String()))
}

func (f *fakeCluster) serveAWS(w http.ResponseWriter, r *http.Request) {
	const reply = "<%[1]sResponse><%[1]sResult>%[2]s</%[1]sResult></%[1]sResponse>"
	switch operation := r.FormValue("Action"); {
	case operation == "":
		f.serveEKS(w, r)
	case operation == "GetCallerIdentity":
		_, _ = fmt.Fprintf(w, reply, operation,
			"<Account>111122223333</Account><Arn>arn:aws:iam::111122223333:user/worker</Arn>")
	case operation == "SimulatePrincipalPolicy" && !slices.Contains(f.denied, "iam:"+operation):
		action, decision := r.FormValue("ActionNames.member.1"), "allowed"
		if slices.Contains(f.denied, action) {
			decision = "implicitDeny"
		}
		_, _ = fmt.Fprintf(w, reply, operation,
			"<EvaluationResults><member><EvalActionName>"+action+"</EvalActionName>"+
				"<EvalDecision>"+decision+"</EvalDecision></member></EvaluationResults>")
	default:
		http.Error(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>No.</Message></Error></ErrorResponse>",
			http.StatusForbidden)
	}
}

func (f *fakeCluster) serveEKS(w http.ResponseWriter, r *http.Request) {
	resource := path.Base(r.URL.Path)
	f.countRead(resource)
	switch resource {
	case "shop":
		ca, _ := json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: f.apiServer.Certificate().Raw}))
		writeJSON(w, http.StatusOK,
			`{"cluster":{"name":"shop","arn":%q,"endpoint":%q,"certificateAuthority":{"data":%s}}}`,
			clusterARN, f.apiServer.URL, ca)
	case "insights-refresh":
		writeJSON(w, http.StatusOK, `{"status":"COMPLETED","startedAt":%d}`, time.Now().Unix())
	default:
		writeJSON(w, http.StatusOK, "{}")
	}
}
