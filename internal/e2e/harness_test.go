package e2e_test

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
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
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/eksflow/eksflow/internal/sandbox/control"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

var idCounter atomic.Int32

// harness is one test's share of the sandbox: a name, an IAM user, a task queue and a folder.
type harness struct {
	t    *testing.T
	ctx  context.Context
	name string
	// account is the shared one, unless the test has an empty account.
	account string
	// user is who the worker acts as, and the cluster's creator.
	user control.Identity
	// admin is another user of the account, whose calls the test's faults and counts ignore.
	admin control.Identity
	env   map[string]string
	dir   string
	// eks is a client of admin.
	eks    *eks.Client
	worker *process
	// hooks is set once a lifecycle has a hook's service.
	hooks *hookReceiver
}

// newHarness returns a harness with no cluster and no worker.
func newHarness(t *testing.T) *harness {
	t.Helper()
	return newHarnessIn(t, account, sharedAdmin())
}

// newEmptyAccount is like newHarness, in an account of its own that has no VPC, subnets or roles.
func newEmptyAccount(t *testing.T, behavior scenario.Behavior) *harness {
	t.Helper()
	id := fmt.Sprintf("7%011d", idCounter.Add(1))
	require.NoError(t, sandbox.control.AddEmptyAccount(t.Context(), scenario.Account{ID: id, Behavior: behavior}))
	admin, err := sandbox.control.AddUserIn(t.Context(), id, "sandbox")
	require.NoError(t, err)
	return newHarnessIn(t, id, admin)
}

// setupEmptyAccount marks the test as parallel, and returns a harness with an empty account and a worker.
func setupEmptyAccount(t *testing.T) *harness {
	t.Helper()
	t.Parallel()
	h := newEmptyAccount(t, scenario.Behavior{})
	h.startWorker()
	return h
}

func newHarnessIn(t *testing.T, account string, admin control.Identity) *harness {
	t.Helper()
	h := &harness{
		t: t, ctx: t.Context(), name: fmt.Sprintf("shop%d", idCounter.Add(1)), env: maps.Clone(sandbox.env),
		dir: t.TempDir(), account: account, admin: admin,
	}
	var err error
	h.user, err = sandbox.control.AddUserIn(h.ctx, account, h.name)
	require.NoError(t, err)
	maps.Copy(h.env, map[string]string{
		"AWS_ACCESS_KEY_ID": h.user.AccessKeyID, "AWS_SECRET_ACCESS_KEY": h.user.SecretAccessKey,
		"EKSFLOW_TASK_QUEUE": h.name,
		"GORACE":             raceOptions(t.Name()),
		"HOME":               h.dir,
		"PATH":               filepath.Dir(programPath("aws")) + string(os.PathListSeparator) + os.Getenv("PATH"),
	})
	h.eks = eks.NewFromConfig(h.awsConfig())
	t.Cleanup(func() { require.NoError(t, sandbox.control.RemoveCluster(context.Background(), h.name)) })
	return h
}

func sharedAdmin() control.Identity {
	return control.Identity{
		AccessKeyID: sandbox.env["AWS_ACCESS_KEY_ID"], SecretAccessKey: sandbox.env["AWS_SECRET_ACCESS_KEY"],
	}
}

// otherUserConfig returns the configuration of the shared account's administrator.
func otherUserConfig() aws.Config { return configOf(sharedAdmin()) }

// awsConfig returns the configuration of the administrator of the harness's account.
func (h *harness) awsConfig() aws.Config { return configOf(h.admin) }

func configOf(user control.Identity) aws.Config {
	return aws.Config{
		Region: region, BaseEndpoint: new(sandbox.env["AWS_ENDPOINT_URL"]),
		Credentials: credentials.NewStaticCredentialsProvider(user.AccessKeyID, user.SecretAccessKey, ""),
	}
}

// setupCluster marks the test as parallel, and returns a harness with a cluster and a worker.
func setupCluster(t *testing.T, cluster scenario.Cluster) *harness {
	t.Helper()
	t.Parallel()
	h := newHarness(t)
	h.addCluster(cluster)
	h.startWorker()
	return h
}

// runEarly runs a long test that mostly waits. The test starts at once and takes none of the -parallel slots, so the
// suite does not end with it running alone. It must not call t.Parallel.
func runEarly(t *testing.T, test func(*testing.T)) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		t.Run("early", test)
	}()
	t.Parallel()
	<-done
}

func (h *harness) addCluster(cluster scenario.Cluster) {
	h.t.Helper()
	cluster.Name, cluster.Creator = h.name, h.user.ARN
	require.NoError(h.t, sandbox.control.AddCluster(h.ctx, cluster))
}

// withEnv returns a copy of the harness with other environment variables. An empty value unsets one.
func (h *harness) withEnv(env map[string]string) *harness {
	other := *h
	other.env = maps.Clone(h.env)
	maps.Copy(other.env, env)
	return &other
}

// forSubtest returns a copy of the harness that reports to a subtest.
func (h *harness) forSubtest(t *testing.T) *harness {
	other := h.withEnv(nil)
	other.t = t
	return other
}

// start starts one of our programs or of the pinned tools.
func (h *harness) start(name string, args ...string) *process {
	h.t.Helper()
	return h.startCommand(exec.Command(programPath(name), args...))
}

// startCommand starts a command in the harness's environment, and kills it at the end of the test.
func (h *harness) startCommand(command *exec.Cmd) *process {
	h.t.Helper()
	for key, value := range h.env {
		if value != "" {
			command.Env = append(command.Env, key+"="+value)
		}
	}
	p, err := startProcess(command)
	require.NoError(h.t, err)
	p.t = h.t
	h.t.Cleanup(func() { p.stop(syscall.SIGKILL) })
	return p
}

func (h *harness) startWorker(args ...string) *process {
	h.t.Helper()
	worker := h.start("eksflow-worker", append([]string{"--aws-rate", "100"}, args...)...).wantOutput(`"Ready"`)
	h.t.Cleanup(func() {
		if output := worker.output(); h.t.Failed() {
			h.t.Logf("the worker's log ends:\n%s", output[max(len(output)-3000, 0):])
		}
	})
	h.worker = worker
	return worker
}

// eksflow starts the CLI. It gets no AWS credentials, since it needs none.
func (h *harness) eksflow(args ...string) *process {
	h.t.Helper()
	// A gate would otherwise take half a minute.
	if len(args) > 1 && slices.Contains([]string{"upgrade", "rollback", "apply"}, args[0]) &&
		!slices.Contains(args, "--steady") {
		args = slices.Insert(slices.Clone(args), 1, "--steady", "0s")
	}
	return h.withEnv(map[string]string{"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}).start("eksflow", args...)
}

func (h *harness) upgrade(version string, args ...string) *process {
	h.t.Helper()
	return h.eksflow(append([]string{"upgrade", h.name, "--to", version}, args...)...)
}

// temporal starts a workflow as a user of the temporal CLI would. verb is start or execute.
func (h *harness) temporal(verb, workflowType, id, input string) *process {
	h.t.Helper()
	return h.start("temporal", "workflow", verb, "--type", workflowType, "--task-queue", h.env["EKSFLOW_TASK_QUEUE"],
		"--workflow-id", id, "--input", input, "-o", "json")
}

// clusterJSON returns the cluster field of a request.
func (h *harness) clusterJSON() string {
	return fmt.Sprintf(`"cluster":{"name":%q,"region":%q}`, h.name, region)
}

// queryStatus queries the workflow directly, without what the CLI adds.
func (h *harness) queryStatus(workflowID string) (status api.Status) {
	h.t.Helper()
	answer, err := sandbox.temporal.QueryWorkflow(h.ctx, workflowID, "", api.StatusQuery)
	require.NoError(h.t, err)
	require.NoError(h.t, answer.Get(&status))
	return status
}

// adminClient returns a client that connects directly to the API server, so no fault or journal sees it.
func (h *harness) adminClient() kubernetes.Interface {
	h.t.Helper()
	return kubernetes.NewForConfigOrDie(h.adminConfig())
}

func (h *harness) adminConfig() *rest.Config {
	h.t.Helper()
	kubeconfig, err := sandbox.control.Kubeconfig(h.ctx, h.name)
	require.NoError(h.t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	require.NoError(h.t, err)
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	return config
}

// kubectl runs kubectl as the sandbox's administrator, and returns its output.
func (h *harness) kubectl(args ...string) string {
	h.t.Helper()
	return h.start("kubectl", append([]string{"--kubeconfig", h.adminKubeconfig()}, args...)...).
		wantExit(0).stdout.String()
}

func (h *harness) adminKubeconfig() string {
	h.t.Helper()
	kubeconfig, err := sandbox.control.Kubeconfig(h.ctx, h.name)
	require.NoError(h.t, err)
	// A new file each time, since a program that was just started may be reading the last.
	return h.writeFile(fmt.Sprint("backdoor-", idCounter.Add(1)), string(kubeconfig))
}

// writeFile writes a file in the test's folder, and returns its path.
func (h *harness) writeFile(name, content string) string {
	h.t.Helper()
	path := filepath.Join(h.dir, name)
	require.NoError(h.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(h.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

type injectedFault struct {
	h  *harness
	id string
}

// addFault injects a fault. It applies to this harness's user, unless it names a cluster.
func (h *harness) addFault(f scenario.Fault) injectedFault {
	h.t.Helper()
	if f.Cluster == "" {
		f.Principal = h.user.ARN
	}
	id, err := sandbox.control.AddFault(h.ctx, f)
	require.NoError(h.t, err)
	return injectedFault{h, id}
}

// holdOperation pauses the background work of an AWS operation until the fault is removed.
func (h *harness) holdOperation(operation string) injectedFault {
	return h.addFault(scenario.Fault{Kind: scenario.HoldOperation, Cluster: h.name, Operation: operation})
}

func (f injectedFault) hits() int {
	f.h.t.Helper()
	hits, err := sandbox.control.FaultHits(f.h.ctx, f.id)
	require.NoError(f.h.t, err)
	return hits
}

func (f injectedFault) waitForHits(n int) {
	f.h.t.Helper()
	eventually(f.h.t, "a fault to be hit", func() bool { return f.hits() >= n })
}

func (f injectedFault) remove() {
	f.h.t.Helper()
	require.NoError(f.h.t, sandbox.control.RemoveFault(f.h.ctx, f.id))
}

func must[T any](value T, err error) func(*harness) T {
	return func(h *harness) T {
		h.t.Helper()
		require.NoError(h.t, err)
		return value
	}
}

// setupWorker marks the test as parallel, and returns a harness with a worker and no cluster.
func setupWorker(t *testing.T) *harness {
	t.Helper()
	t.Parallel()
	h := newHarness(t)
	h.startWorker()
	return h
}

func (h *harness) readFile(path string) string {
	h.t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(h.t, err)
	return string(data)
}

func (h *harness) rollback(args ...string) *process {
	h.t.Helper()
	return h.eksflow(append([]string{"rollback", h.name}, args...)...)
}

func (h *harness) teardown(args ...string) *process {
	h.t.Helper()
	return h.eksflow(
		append([]string{"teardown", h.name, "--confirm", h.name, "--account", h.account, "--yes"}, args...)...)
}

func unusedPort(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

func repositoryFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(sandbox.root, name))
	require.NoError(t, err)
	return string(data)
}
