package e2e_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/eksflow/eksflow/internal/sandbox/control"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

var serial atomic.Int32

// world is one test's share of the sandbox.
type world struct {
	t    *testing.T
	ctx  context.Context
	name string
	// user is who the worker acts as, and the cluster's creator.
	user control.Identity
	env  map[string]string
	dir  string
	// eks acts as somebody else, whom the test's faults and counts leave out.
	eks    *eks.Client
	worker *process
}

// newWorld has no cluster and no worker yet.
func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{
		t: t, ctx: t.Context(), name: fmt.Sprintf("shop%d", serial.Add(1)), env: maps.Clone(sandbox.env),
		dir: t.TempDir(),
	}
	var err error
	w.user, err = sandbox.control.AddUser(w.ctx, w.name)
	require.NoError(t, err)
	maps.Copy(w.env, map[string]string{
		"AWS_ACCESS_KEY_ID": w.user.AccessKeyID, "AWS_SECRET_ACCESS_KEY": w.user.SecretAccessKey,
		"EKSFLOW_TASK_QUEUE": w.name,
		"HOME":               w.dir,
		"PATH":               filepath.Dir(program("aws")) + string(os.PathListSeparator) + os.Getenv("PATH"),
	})
	w.eks = eks.NewFromConfig(otherAWSUser())
	t.Cleanup(func() { require.NoError(t, sandbox.control.RemoveCluster(context.Background(), w.name)) })
	return w
}

func otherAWSUser() aws.Config {
	return aws.Config{
		Region: region, BaseEndpoint: new(sandbox.env["AWS_ENDPOINT_URL"]),
		Credentials: credentials.NewStaticCredentialsProvider(sandbox.env["AWS_ACCESS_KEY_ID"],
			sandbox.env["AWS_SECRET_ACCESS_KEY"], ""),
	}
}

// withCluster runs the test in parallel, with a cluster and a worker.
func withCluster(t *testing.T, cluster scenario.Cluster) *world {
	t.Helper()
	t.Parallel()
	w := newWorld(t)
	w.addCluster(cluster)
	w.startWorker()
	return w
}

func (w *world) addCluster(cluster scenario.Cluster) {
	w.t.Helper()
	cluster.Name, cluster.Creator = w.name, w.user.ARN
	require.NoError(w.t, sandbox.control.AddCluster(w.ctx, cluster))
}

// small is the least that has every stage of an upgrade.
func small(version string) scenario.Cluster {
	return scenario.Cluster{
		Version:    version,
		NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1}},
		Addons:     []scenario.Addon{{Name: "kube-proxy"}},
	}
}

// with is the same world under other environment variables. An empty value unsets one.
func (w *world) with(env map[string]string) *world {
	other := *w
	other.env = maps.Clone(w.env)
	maps.Copy(other.env, env)
	return &other
}

// in is the same world for a subtest.
func (w *world) in(t *testing.T) *world {
	other := w.with(nil)
	other.t = t
	return other
}

func (w *world) start(name string, args ...string) *process {
	w.t.Helper()
	var env []string
	for key, value := range w.env {
		if value != "" {
			env = append(env, key+"="+value)
		}
	}
	p, err := launch(env, program(name), args...)
	require.NoError(w.t, err)
	p.t = w.t
	w.t.Cleanup(func() { p.stop(syscall.SIGKILL) })
	return p
}

func (w *world) startWorker(args ...string) *process {
	w.t.Helper()
	worker := w.start("eksflow-worker", append([]string{"--aws-rate", "100"}, args...)...).says(`"Ready"`)
	w.t.Cleanup(func() {
		if output := worker.output(); w.t.Failed() {
			w.t.Logf("the worker's log ends:\n%s", output[max(len(output)-3000, 0):])
		}
	})
	w.worker = worker
	return worker
}

// eksflow has no AWS credentials, since the starter needs none.
func (w *world) eksflow(args ...string) *process {
	w.t.Helper()
	// A gate would otherwise take half a minute.
	if len(args) > 1 && slices.Contains([]string{"upgrade", "rollback", "apply"}, args[0]) &&
		!slices.Contains(args, "--steady") {
		args = slices.Insert(slices.Clone(args), 1, "--steady", "0s")
	}
	return w.with(map[string]string{"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}).start("eksflow", args...)
}

func (w *world) upgrade(version string, args ...string) *process {
	w.t.Helper()
	return w.eksflow(append([]string{"upgrade", w.name, "--to", version}, args...)...)
}

// temporal starts a workflow as a user of the temporal CLI would. verb is start or execute.
func (w *world) temporal(verb, workflowType, id, input string) *process {
	w.t.Helper()
	return w.start("temporal", "workflow", verb, "--type", workflowType, "--task-queue", w.env["EKSFLOW_TASK_QUEUE"],
		"--workflow-id", id, "--input", input, "-o", "json")
}

// clusterJSON is the cluster field of a request.
func (w *world) clusterJSON() string {
	return fmt.Sprintf(`"cluster":{"name":%q,"region":%q}`, w.name, region)
}

// query asks the workflow itself, with none of the starter's additions.
func (w *world) query(workflowID string) (status api.Status) {
	w.t.Helper()
	answer, err := sandbox.temporal.QueryWorkflow(w.ctx, workflowID, "", api.StatusQuery)
	require.NoError(w.t, err)
	require.NoError(w.t, answer.Get(&status))
	return status
}

// kube is the sandbox's back door, which no fault or journal sees.
func (w *world) kube() kubernetes.Interface {
	w.t.Helper()
	kubeconfig, err := sandbox.control.Kubeconfig(w.ctx, w.name)
	require.NoError(w.t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	require.NoError(w.t, err)
	config.QPS = -1
	return kubernetes.NewForConfigOrDie(config)
}

// kubectl also goes through the back door.
func (w *world) kubectl(args ...string) string {
	w.t.Helper()
	return w.start("kubectl", append([]string{"--kubeconfig", w.backDoor()}, args...)...).exits(0).stdout.String()
}

func (w *world) backDoor() string {
	w.t.Helper()
	kubeconfig, err := sandbox.control.Kubeconfig(w.ctx, w.name)
	require.NoError(w.t, err)
	// A new file each time, since a program that was just started may be reading the last.
	return w.file(fmt.Sprint("backdoor-", serial.Add(1)), string(kubeconfig))
}

// file writes into the test's folder, and returns the path.
func (w *world) file(name, content string) string {
	w.t.Helper()
	path := filepath.Join(w.dir, name)
	require.NoError(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(w.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

type fault struct {
	w  *world
	id string
}

// fault hits this world's worker unless it names a cluster.
func (w *world) fault(f scenario.Fault) fault {
	w.t.Helper()
	if f.Cluster == "" {
		f.Principal = w.user.ARN
	}
	id, err := sandbox.control.AddFault(w.ctx, f)
	require.NoError(w.t, err)
	return fault{w, id}
}

// hold keeps the background work of an AWS operation from going on.
func (w *world) hold(operation string) fault {
	return w.fault(scenario.Fault{Kind: scenario.HoldOperation, Cluster: w.name, Operation: operation})
}

func (f fault) hits() int {
	f.w.t.Helper()
	hits, err := sandbox.control.FaultHits(f.w.ctx, f.id)
	require.NoError(f.w.t, err)
	return hits
}

func (f fault) awaitHits(n int) {
	f.w.t.Helper()
	eventually(f.w.t, "a fault to be hit", func() bool { return f.hits() >= n })
}

func (f fault) remove() {
	f.w.t.Helper()
	require.NoError(f.w.t, sandbox.control.RemoveFault(f.w.ctx, f.id))
}
