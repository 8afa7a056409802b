package sandbox_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/eksflow/eksflow/internal/sandbox"
	"github.com/eksflow/eksflow/internal/sandbox/control"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/proc"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const (
	childMarker = "EKSFLOW_SANDBOX_TEST_CHILD"
	roleARN     = "arn:aws:iam::123456789012:role/test"
	// sharedCluster is a cluster that tests read, or change only in ways that no other test sees.
	sharedCluster = "shared"
	waitTimeout   = time.Minute
	pollInterval  = 50 * time.Millisecond
)

var (
	testSandbox *runningSandbox
	subnets     = []string{"subnet-a", "subnet-b"}
)

type runningSandbox struct {
	*proc.Process
	*control.Client
	dir string
	env map[string]string
}

func TestMain(m *testing.M) {
	// The test binary doubles as the sandbox, so that it is a process of its own without a second build.
	if os.Getenv(childMarker) != "" {
		log.Fatal(sandbox.Run(context.Background(), sandbox.Options{
			Dir: "box", Tools: os.Getenv("EKSFLOW_TOOLS"), Progress: os.Stderr,
			Scenario: scenario.Scenario{
				Behavior: scenario.Behavior{
					ControlPlane: duration(0), NodeGroup: duration(0), Addon: duration(0), Config: duration(0),
					Fargate: duration(0),
				},
				Existing: scenario.Existing{Roles: []string{"test", "test2", "test-auto", "team/entry"}},
				Clusters: []scenario.Cluster{{
					Name: sharedCluster, Version: "1.33",
					NodeGroups: []scenario.NodeGroup{
						{Name: "web", Size: 1}, {Name: "old", Version: "1.30", AMIType: "AL2_x86_64"},
					},
				}},
			},
		}))
	}
	if err := runTests(m); err != nil {
		log.Fatal(err)
	}
}

func runTests(m *testing.M) error {
	dir, err := os.MkdirTemp("", "sandbox")
	if err != nil {
		return err
	}
	if testSandbox, err = startSandbox(dir); err != nil {
		return err
	}
	code := m.Run()
	// Killing the shared sandbox is the last test.
	if err := killAndCheckOrphans(testSandbox); err != nil {
		return err
	}
	if code != 0 {
		return fmt.Errorf("the sandbox's logs are in %s", dir)
	}
	return os.RemoveAll(dir)
}

func startSandbox(dir string) (*runningSandbox, error) {
	self, selfErr := os.Executable()
	tools, toolsErr := filepath.Abs(cmp.Or(os.Getenv("EKSFLOW_TOOLS"), "../../.tools"))
	if err := errors.Join(selfErr, toolsErr); err != nil {
		return nil, err
	}
	process, err := proc.Start(proc.Command{
		Path: self, Dir: dir, Env: []string{childMarker + "=1", "EKSFLOW_TOOLS=" + tools},
	})
	if err != nil {
		return nil, err
	}
	r := &runningSandbox{Process: process, dir: filepath.Join(dir, "box")}
	err = process.WaitForReady(context.Background(), func(context.Context) (err error) {
		r.env, err = control.ReadEnv(r.dir)
		return err
	})
	r.Client = control.New(r.env["AWS_ENDPOINT_URL"])
	return r, err
}

// killAndCheckOrphans kills the sandbox and fails if a child process survives. It finds children by their working
// folder in /proc. Only Linux has this guarantee.
func killAndCheckOrphans(r *runningSandbox) error {
	dir, err := filepath.EvalSymlinks(r.dir)
	children := func() (found []string) {
		links, _ := filepath.Glob("/proc/[0-9]*/cwd")
		for _, link := range links {
			if cwd, _ := os.Readlink(link); strings.HasPrefix(cwd, dir+"/") {
				found = append(found, link)
			}
		}
		return found
	}
	before := children()
	r.Kill()
	if err != nil || runtime.GOOS != "linux" {
		return err
	}
	if len(before) < 5 {
		return fmt.Errorf("want Temporal, moto and a control plane running, found %v", before)
	}
	err = wait.PollUntilContextTimeout(context.Background(), pollInterval, 10*time.Second, true,
		func(context.Context) (bool, error) {
			return len(children()) == 0, nil
		})
	if err != nil {
		return fmt.Errorf("processes outlived the sandbox: %v", children())
	}
	return nil
}

func duration(d time.Duration) *scenario.Duration { return &scenario.Duration{Duration: d} }

func configFor(key, secret, session string) aws.Config {
	return aws.Config{
		Region: testSandbox.env["AWS_REGION"], BaseEndpoint: new(testSandbox.env["AWS_ENDPOINT_URL"]),
		Credentials: credentials.NewStaticCredentialsProvider(key, secret, session),
		Retryer:     func() aws.Retryer { return aws.NopRetryer{} },
	}
}

func adminConfig() aws.Config {
	return configFor(testSandbox.env["AWS_ACCESS_KEY_ID"], testSandbox.env["AWS_SECRET_ACCESS_KEY"], "")
}

func eksClient() *eks.Client { return eks.NewFromConfig(adminConfig()) }

func newUser(t *testing.T, name string) (arn string, config aws.Config) {
	t.Helper()
	user, err := testSandbox.AddUser(t.Context(), name)
	require.NoError(t, err)
	return user.ARN, configFor(user.AccessKeyID, user.SecretAccessKey, "")
}

func assumeRole(t *testing.T, role string) aws.Config {
	t.Helper()
	out, err := sts.NewFromConfig(adminConfig()).
		AssumeRole(t.Context(), &sts.AssumeRoleInput{RoleArn: &role, RoleSessionName: new("test")})
	require.NoError(t, err)
	return configFor(*out.Credentials.AccessKeyId, *out.Credentials.SecretAccessKey, *out.Credentials.SessionToken)
}

func loginToken(t *testing.T, config aws.Config, cluster, expires string) string {
	t.Helper()
	signed, err := sts.NewPresignClient(sts.NewFromConfig(config)).PresignGetCallerIdentity(t.Context(), nil,
		sts.WithPresignClientFromClientOptions(sts.WithAPIOptions(
			smithyhttp.SetHeaderValue("x-k8s-aws-id", cluster), smithyhttp.SetHeaderValue("X-Amz-Expires", expires))))
	require.NoError(t, err)
	return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(signed.URL))
}

func describeCluster(t *testing.T, cluster string) *types.Cluster {
	t.Helper()
	out, err := eksClient().DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: &cluster})
	require.NoError(t, err)
	return out.Cluster
}

// login connects to a cluster's public endpoint.
func login(t *testing.T, cluster, bearer string) kubernetes.Interface {
	t.Helper()
	c := describeCluster(t, cluster)
	ca, err := base64.StdEncoding.DecodeString(*c.CertificateAuthority.Data)
	require.NoError(t, err)
	return kubernetes.NewForConfigOrDie(&rest.Config{
		Host: *c.Endpoint, BearerToken: bearer, QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAData: ca},
	})
}

func adminKubeClient(t *testing.T, cluster string) kubernetes.Interface {
	t.Helper()
	text, err := testSandbox.Kubeconfig(t.Context(), cluster)
	require.NoError(t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig(text)
	require.NoError(t, err)
	config.QPS = -1
	return kubernetes.NewForConfigOrDie(config)
}

func addCluster(t *testing.T, cluster scenario.Cluster) {
	t.Helper()
	require.NoError(t, testSandbox.AddCluster(t.Context(), cluster))
	removeOnCleanup(t, cluster.Name)
}

func removeOnCleanup(t *testing.T, cluster string) {
	t.Cleanup(func() { require.NoError(t, testSandbox.RemoveCluster(context.Background(), cluster)) })
}

func addFault(t *testing.T, f scenario.Fault) (id string, remove func()) {
	t.Helper()
	id, err := testSandbox.AddFault(t.Context(), f)
	require.NoError(t, err)
	remove = func() { require.NoError(t, testSandbox.RemoveFault(context.Background(), id)) }
	t.Cleanup(remove)
	return id, remove
}

func waitFor(t *testing.T, what string, done func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), pollInterval, waitTimeout, true,
		func(context.Context) (bool, error) {
			return done(), nil
		})
	require.NoError(t, err, "timed out waiting for %s", what)
}

func waitForUpdate(t *testing.T, in eks.DescribeUpdateInput) (update *types.Update) {
	t.Helper()
	waitFor(t, "the update", func() bool {
		out, err := eksClient().DescribeUpdate(t.Context(), &in)
		require.NoError(t, err)
		update = out.Update
		return update.Status != types.UpdateStatusInProgress
	})
	return update
}

func requireAPIError(t *testing.T, err error, code, text string) {
	t.Helper()
	var apiErr smithy.APIError
	require.ErrorAs(t, err, &apiErr)
	require.Equal(t, code, apiErr.ErrorCode(), apiErr.ErrorMessage())
	require.Contains(t, apiErr.ErrorMessage(), text)
}

func readJournal[T any](t *testing.T, file string, keep func(T) bool) []T {
	t.Helper()
	all, err := journal.Read[T](filepath.Join(testSandbox.dir, file))
	require.NoError(t, err)
	return slices.DeleteFunc(all, func(record T) bool { return !keep(record) })
}

// must unwraps the result of a call, as in must(call())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}
