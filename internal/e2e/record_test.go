//go:build ondemand

package e2e_test

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

// awaitingApproval runs a command that stops to ask, and returns its workflow ID.
func (r recorder) awaitingApproval(args ...string) string {
	r.t.Helper()
	id := r.eksflow(append(args, "-o", "json")...).exits(4).report().WorkflowID
	r.keep("awaiting-approval", id)
	return id
}

// approveAndHold returns while the operation is under way.
func (r recorder) approveAndHold(id, operation string) (*process, fault) {
	r.t.Helper()
	hold := r.hold(operation)
	run := r.eksflow("approve", "--workflow-id", id)
	hold.awaitHits(1)
	r.keep("mid-update", id)
	return run, hold
}

// ended keeps the run of a command that was given -o json.
func (r recorder) ended(state string, code int, command *process) string {
	r.t.Helper()
	id := command.exits(code).report().WorkflowID
	r.keep(state, id)
	return id
}

// keepConfigMaps saves those in kube-system whose names begin with prefix.
func (r recorder) keepConfigMaps(pkg, prefix string, name func(string) string) {
	r.t.Helper()
	list, err := r.kube().CoreV1().ConfigMaps(metav1.NamespaceSystem).List(r.ctx, metav1.ListOptions{})
	require.NoError(r.t, err)
	for _, object := range list.Items {
		if strings.HasPrefix(object.Name, prefix) {
			r.keepText(pkg, name(object.Name),
				r.kubectl("get", "configmap", object.Name, "-n", metav1.NamespaceSystem, "-o", "json"))
		}
	}
}

const recordedCluster = creatable + `accessConfig: {authenticationMode: API_AND_CONFIG_MAP}
accessEntries: [{principalArn: ROLE/admin, ` + asAdmin + `}]
awsAuth: {mapRoles: [{rolearn: ROLE/ci, username: ci, groups: [deployers]}]}
podIdentities: [{namespace: shop, serviceAccount: web, roleArn: ROLE/web}]
nodeGroups: [{name: web, nodeRole: ROLE/node, scalingConfig: {minSize: 1, maxSize: 1}}]
fargateProfiles: [{name: jobs, podExecutionRoleArn: ROLE/fargate, selectors: [{namespace: jobs}]}]
addons: [{name: kube-proxy}, {name: coredns}]
patches:
  - name: owner
    target: {apiVersion: apps/v1, kind: Deployment, namespace: kube-system, name: coredns}
    apply: {metadata: {labels: {owner: shop}}}
    restore: {metadata: {labels: {owner: null}}}
releases: [{name: web, namespace: shop, chart: ./web, dependsOn: [base]}]
`

func TestRecordApplyImportAndTeardown(t *testing.T) {
	r := recorder{withoutCluster(t), sandbox.temporal}
	r.fault(scenario.Fault{Kind: scenario.FailOperation, Operation: "CreateCluster", Times: 1})
	r.ended("failed", 1, r.apply(creatable, "-o", "json"))
	r.ended("of-a-failed-cluster", 0, r.teardown("-o", "json"))

	r.chart("web", "templates/settings.yaml", configMap("web", "1"))
	file := func(objects ...string) string {
		return r.spec(recordedCluster + "manifests: [{name: base, objects: [" + strings.Join(objects, ", ") + "]}]\n")
	}
	id := r.awaitingApproval("apply", "-f", file(configMap("kept", "1"), configMap("dropped", "1")))
	run, hold := r.approveAndHold(id, "CreateNodegroup")
	hold.remove()
	run.exits(0)
	r.keep("done", id)
	r.ended("changed", 0, r.eksflow("apply", "-f", file(configMap("kept", "2")), "--yes", "-o", "json"))
	r.keepConfigMaps("internal/deploy/inventory", "eksflow.", func(name string) string { return name + ".json" })

	silence := r.fault(scenario.Fault{Kind: scenario.HangReply, Operation: "ListAddons"})
	id = r.name + "-import"
	run = r.temporal("execute", api.ImportClusterType, id, "{"+r.clusterJSON()+"}")
	silence.awaitHits(1)
	r.keep("reading", id)
	silence.remove()
	run.exits(0)
	r.keep("done", id)

	teardown := []string{"teardown", r.name, "--confirm", r.name}
	id = r.awaitingApproval(teardown...)
	r.eksflow("cancel", "--workflow-id", id).exits(0)
	r.keep("cancelled", id)
	run, hold = r.approveAndHold(r.awaitingApproval(teardown...), "DeleteNodegroup")
	hold.remove()
	run.exits(0)
	r.keep("done", id)
}

func TestRecordUpgradeAndRollback(t *testing.T) {
	r := recorder{withCluster(t, small("1.32")), sandbox.temporal}
	r.ended("dry-run", 0, r.upgrade("1.34", "--dry-run", "-o", "json"))
	r.fault(scenario.Fault{Kind: scenario.FailOperation, Operation: "UpdateClusterVersion", Times: 1})
	r.ended("failed", 1, r.upgrade("1.34", "--yes", "-o", "json"))

	id := r.awaitingApproval("upgrade", r.name, "--to", "1.34", "--soak", "8s")
	run, hold := r.approveAndHold(id, "UpdateAddon")
	r.keepHistory("held", r.lastChild(id, "ClusterLock"))
	r.ended("locked-out", 5, r.upgrade("1.34", "--yes", "--lock-timeout", "1s", "-o", "json"))
	r.eksflow("pause", "--workflow-id", id).exits(0)
	hold.remove()
	run.exits(4).says("The run is paused")
	r.keep("paused", id)
	run = r.eksflow("resume", "--workflow-id", id)
	r.awaitStep(id, func(s *api.Step) bool { return strings.HasPrefix(s.Title, "Soak") })
	r.keep("soaking", id)
	r.keepConfigMaps("internal/health", "eksflow-baseline", func(string) string { return "baseline.json" })
	run.exits(0)
	r.keep("done", id)
	r.keepText("internal/cli/report", "upgrade.json",
		r.eksflow("report", "--workflow-id", id, "-o", "json").exits(0).stdout.String())

	rollback := r.awaitingApproval("rollback", r.name)
	r.keepHistory("released", r.lastChild(id, "ClusterLock"))
	run, hold = r.approveAndHold(rollback, "UpdateNodegroupVersion")
	hold.remove()
	run.exits(0)
	r.keep("done", rollback)
}

func TestRecordRollOfSelfManagedNodes(t *testing.T) {
	t.Parallel()
	r := recorder{newWorld(t), sandbox.temporal}
	own := r.name + "-own"
	r.addCluster(scenario.Cluster{
		Version: "1.33", AutoScalingGroups: []scenario.AutoScalingGroup{{Name: own, Size: 2}},
		FargateProfiles: []scenario.FargateProfile{{Name: "apps", Namespaces: []string{"default"}}},
		Manifests:       deployment("app", "app", 1),
	})
	r.startWorker()
	r.awaitAvailable("app", 1)

	absent := r.hold("JoinNode")
	id := r.ended("blocked", 4,
		r.upgrade("1.34", "--yes", "--roll-self-managed", "--timeout", "stall=4s", "-o", "json"))
	r.keepText("internal/cli/report", "blocked.json",
		r.eksflow("report", "--workflow-id", id, "-o", "json").exits(0).stdout.String())
	for _, tag := range r.scalingGroup(own).Tags {
		if *tag.Key == observe.SurgeTag {
			r.keepText("internal/nodes", "surge.tag", *tag.Key+"\n"+*tag.Value+"\n")
		}
	}
	r.eksflow("cancel", "--workflow-id", id).exits(0)
	r.keep("cancelled", id)
	absent.remove()
	r.ended("self-managed", 0, r.upgrade("1.34", "--yes", "--roll-self-managed", "-o", "json"))
}

func TestRecordFleet(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ownTemporal("--dynamic-config-value", "limit.historyCount.suggestContinueAsNew=25")()
	server, err := client.Dial(client.Options{
		HostPort: w.env["TEMPORAL_ADDRESS"], Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
	})
	require.NoError(t, err)
	defer server.Close()
	r := recorder{w, server}
	cluster := behind("web")
	cluster.Manifests = deployment("hopeless", "broken", 1)
	r.addCluster(cluster)
	prod := r.sibling(behind("web"))
	r.startWorker()
	var sick atomic.Bool
	stages := fmt.Sprintf("- {name: canary, soak: 8s, clusters: [{%s, healthChecks: [{name: site, url: %q}]}]}\n"+
		"- {name: prod, approval: true, clusters: [{%s}]}\n",
		r.member(), probed(t, sick.Load), prod.member())

	id := r.ended("awaiting-approval", 4, r.fleet(stages, "-o", "json"))
	run, hold := r.approveAndHold(id, "UpdateNodegroupVersion")
	hold.remove()
	run.says("soak for 8s")
	r.keep("soaking", id)
	run.exits(4).says("Stage prod: get approval")
	r.keep("awaiting-stage", id)
	r.keepConfigMaps("internal/health/monitor", "eksflow-rollout-", func(string) string {
		return "rollout." + r.name + ".json"
	})
	r.keepHistory("done", r.lastChild(id, api.CheckClusterType))
	r.eksflow("approve", "--workflow-id", id).exits(0)
	chain := r.chain(id)
	require.Greater(t, len(chain), 1, "the fleet must continue as new")
	r.keepHistory("done", chain[0])
	for i, h := range slices.Backward(chain[1:]) {
		r.keepHistory(fmt.Sprint("continued-", len(chain)-1-i), h)
	}
	r.keepHistory("in-fleet", r.lastChild(id, api.UpgradeClusterType))
	r.keepText("internal/cli/report", "fleet.json",
		r.eksflow("report", "--workflow-id", id, "-o", "json").exits(0).stdout.String())

	sick.Store(true)
	id = r.ended("failed", 1, r.fleet(stages, "--yes", "--timeout", "health=2s", "-o", "json"))
	r.keepHistory("failed", r.lastChild(id, api.CheckClusterType))

	var probes atomic.Int32
	unwell := probed(t, func() bool { return probes.Add(1) > 0 })
	id = r.fleet(fmt.Sprintf("- {name: canary, clusters: [{%s, healthChecks: [{name: site, url: %q}]}]}\n", r.member(),
		unwell), "--yes", "--detach", "-o", "json").exits(0).report().WorkflowID
	eventually(t, "the check to begin", func() bool { return probes.Load() > 0 })
	r.keepHistory("checking", r.lastChild(id, api.CheckClusterType))
	r.eksflow("cancel", "--workflow-id", id).exits(0)
	r.keep("cancelled", id)
}

func TestRecordLocalState(t *testing.T) {
	l := newLaptop(t)
	l.install("temporal")
	l.install("eksflow-worker")
	l.run("upgrade", l.name, "--to", "1.34", "--dry-run", "--local").says("there is no EKS cluster")
	state := l.contentOf(filepath.Join(filepath.Dir(l.pidFile("server")), "state.json"))
	state = regexp.MustCompile(`"socket":"[^"]+"`).ReplaceAllString(state,
		`"socket":"/home/me/.local/state/eksflow/local/temporal.sock"`)
	recorder{world: l.world}.keepText("internal/cli/local", "state.json", state)
}
