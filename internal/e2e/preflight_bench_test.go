package e2e_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/preflight"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	benchReleases, benchRevisions, benchReplicas, benchNodes = 200, 5, 25, 60
	// benchChild names the cluster to a copy of this binary, whose memory is then the preflight's alone.
	benchChild = "EKSFLOW_BENCH_PREFLIGHT"
)

type preflightCost struct {
	Took     time.Duration
	PeakMB   float64
	Findings []api.Finding
}

// BenchmarkPreflight runs every check of 1.31 to 1.34 on 5,000 pods and 200 releases, through a real API server.
func BenchmarkPreflight(b *testing.B) {
	if _, err := peakMB(); err != nil {
		b.Skip("peak memory is read from Linux's /proc")
	}
	const name = "large"
	require.NoError(b, sandbox.control.AddCluster(b.Context(), scenario.Cluster{
		Name: name, Version: "1.31", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: benchNodes}},
	}))
	b.Cleanup(func() { require.NoError(b, sandbox.control.RemoveCluster(context.Background(), name)) })
	benchFill(b, name)

	self, err := os.Executable()
	require.NoError(b, err)
	// The child collects garbage as a worker does, and not with the suite's setting.
	env := []string{benchChild + "=" + name, "GOGC=100"}
	for key, value := range sandbox.env {
		env = append(env, key+"="+value)
	}
	var worst preflightCost
	for b.Loop() {
		command := exec.Command(self)
		command.Env = env
		child, err := startProcess(command)
		require.NoError(b, err)
		<-child.done
		var cost preflightCost
		require.NoError(b, json.Unmarshal([]byte(child.stdout.String()), &cost), child.output())
		var stops []string
		for _, finding := range (&api.Plan{Findings: cost.Findings}).Blockers() {
			stops = append(stops, finding.Waiver)
		}
		require.Equal(b,
			[]string{"disruption-budget:PodDisruptionBudget team-19/app-199", "removed-api:release team-19/app-199"},
			stops, cost.Findings)
		worst.Took, worst.PeakMB = max(worst.Took, cost.Took), max(worst.PeakMB, cost.PeakMB)
	}
	b.ReportMetric(worst.Took.Seconds(), "worst-s")
	b.ReportMetric(worst.PeakMB, "peak-MB")
	require.Less(b, worst.Took, 10*time.Second)
	require.Less(b, worst.PeakMB, 300.0)
}

// The child must not reach TestMain, which would start a second sandbox.
func init() {
	if name := os.Getenv(benchChild); name != "" {
		cost, err := measurePreflight(context.Background(), name)
		if err == nil {
			err = json.NewEncoder(os.Stdout).Encode(cost)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

func measurePreflight(ctx context.Context, name string) (cost preflightCost, err error) {
	// A refresh counts as fresh within its second, so an earlier round's could pass for this one's.
	time.Sleep(time.Second)
	began := time.Now()
	pool, err := aws.NewPool(ctx, aws.DefaultRate, aws.NoMeter{})
	if err != nil {
		return cost, err
	}
	session, err := pool.Session(ctx, api.ClusterRef{Name: name, Region: region}, "")
	if err != nil {
		return cost, err
	}
	cost.Findings, err = preflight.Run(ctx, preflight.Request{
		Cluster: &observe.Cluster{Name: name, AWS: session}, StartedAt: began,
		Scope: plan.PreflightScope{
			From: 31, To: 34, Groups: []string{"web"}, NodeKinds: []plan.NodeKind{plan.KarpenterNode},
		},
	})
	if err != nil {
		return cost, err
	}
	cost.Took = time.Since(began)
	cost.PeakMB, err = peakMB()
	return cost, err
}

func peakMB() (float64, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	return kib * 1024 / 1e6, err
}

// benchFill gives each release a Deployment and a budget. The last has two blockers, which prove that all were read.
func benchFill(b *testing.B, name string) {
	kubeconfig, err := sandbox.control.Kubeconfig(b.Context(), name)
	require.NoError(b, err)
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	require.NoError(b, err)
	config.QPS = -1
	client := kubernetes.NewForConfigOrDie(config)

	var group errgroup.Group
	group.SetLimit(4)
	for i := range benchReleases {
		namespace := fmt.Sprint("team-", i/10)
		if i%10 == 0 {
			_, err := client.CoreV1().Namespaces().Create(b.Context(),
				&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
			require.NoError(b, err)
		}
		group.Go(func() error {
			return benchRelease(b.Context(), client, namespace, fmt.Sprint("app-", i), i == benchReleases-1)
		})
	}
	require.NoError(b, group.Wait())

	for deadline, ready := time.Now().Add(15*time.Minute),
		0; ready < benchReleases*benchReplicas; time.Sleep(5 * time.Second) {
		require.True(b, time.Now().Before(deadline), "only %d pods are Ready", ready)
		deployments, err := client.AppsV1().Deployments("").List(b.Context(), metav1.ListOptions{
			LabelSelector: "app.kubernetes.io/managed-by=Helm",
		})
		require.NoError(b, err)
		ready = 0
		for _, deployment := range deployments.Items {
			ready += int(deployment.Status.ReadyReplicas)
		}
	}
}

const benchDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata:
  name: %[1]s
  labels: &labels {app.kubernetes.io/name: %[1]s, app.kubernetes.io/instance: %[1]s, app.kubernetes.io/version: 1.2.3,
    app.kubernetes.io/managed-by: Helm, helm.sh/chart: app-1.2.3}
spec:
  replicas: %[2]d
  selector: {matchLabels: {app.kubernetes.io/name: %[1]s}}
  template:
    metadata:
      labels: *labels
      annotations: {checksum/config: %[3]s, prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      volumes: [{name: config, configMap: {name: %[1]s}}, {name: tmp, emptyDir: {}}]
      containers:
        - &app
          name: app
          image: 123456789012.dkr.ecr.us-west-2.amazonaws.com/%[1]s:1.2.3
          args: [--config=/etc/app/config.yaml, --log-format=json]
          ports: [{name: http, containerPort: 8080}]
          env: [%[4]s]
          resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {memory: 256Mi}}
          readinessProbe: {httpGet: {path: /ready, port: 8080}}
          livenessProbe: {httpGet: {path: /live, port: 8080}}
          securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: config, mountPath: /etc/app}, {name: tmp, mountPath: /tmp}]
        - {<<: *app, name: proxy, ports: [{name: metrics, containerPort: 9090}]}
`

func benchRelease(ctx context.Context, client kubernetes.Interface, namespace, name string, blocked bool) error {
	var env strings.Builder
	for i := range 12 {
		fmt.Fprintf(&env, "{name: SETTING_%d, value: %s},", i, benchWord())
	}
	source := fmt.Sprintf(benchDeployment, name, benchReplicas, benchWord(), env.String())
	var deployment appsv1.Deployment
	if err := yaml.Unmarshal([]byte(source), &deployment); err != nil {
		return err
	}
	if _, err := client.AppsV1().Deployments(namespace).Create(ctx, &deployment, metav1.CreateOptions{}); err != nil {
		return err
	}

	// About 50 KB, in 25 documents.
	manifest := "---" + source
	for i := range 24 {
		manifest += fmt.Sprintf("---\n# Source: app/templates/config.yaml\napiVersion: v1\nkind: ConfigMap\n"+
			"metadata:\n  name: %s-%d\ndata:\n", name, i)
		for j := range 36 {
			manifest += fmt.Sprintf("  feature.setting-%d: https://%s.example.com\n", j, benchWord())
		}
	}
	budget := policyv1.PodDisruptionBudgetSpec{
		Selector: deployment.Spec.Selector, MaxUnavailable: new(intstr.FromInt32(1)),
	}
	if blocked {
		budget.MaxUnavailable.IntVal = 0
		manifest += "---\napiVersion: flowcontrol.apiserver.k8s.io/v1beta3\nkind: FlowSchema\nmetadata: {name: app}\n"
	}
	_, err := client.PolicyV1().PodDisruptionBudgets(namespace).Create(ctx,
		&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: budget}, metav1.CreateOptions{})

	for revision := 1; revision <= benchRevisions && err == nil; revision++ {
		status := "superseded"
		if revision == benchRevisions {
			status = "deployed"
		}
		_, err = client.CoreV1().Secrets(namespace).Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Name: fmt.Sprintf("sh.helm.release.v1.%s.v%d", name, revision),
				Labels: map[string]string{
					"owner": "helm", "name": name, "status": status, "version": strconv.Itoa(revision),
				},
			},
			Type: "helm.sh/release.v1", Data: map[string][]byte{"release": benchRecord(manifest)},
		}, metav1.CreateOptions{})
	}
	return err
}

// benchRecord is a release as Helm stores it, with templates as large as the manifest.
func benchRecord(manifest string) []byte {
	var zipped bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	// Neither fails on a buffer.
	_, _ = fmt.Fprintf(zip, `{"chart":{"templates":[{"name":"templates/all.yaml","data":%q}]},"manifest":%q}`,
		base64.StdEncoding.EncodeToString([]byte(manifest)), manifest)
	_ = zip.Close()
	return base64.StdEncoding.AppendEncode(nil, zipped.Bytes())
}

// benchWord keeps the records from compressing better than real ones.
func benchWord() string { return fmt.Sprintf("x%016x", rand.Uint64()) }
