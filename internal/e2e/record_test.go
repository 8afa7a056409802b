//go:build ondemand

package e2e_test

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

// saveAwaitingApproval runs a command that stops for approval, saves its history and returns its workflow ID.
func (r recorder) saveAwaitingApproval(args ...string) string {
	r.t.Helper()
	id := r.eksflow(append(args, "-o", "json")...).wantExit(4).decodeRun().WorkflowID
	r.saveRun("awaiting-approval", id)
	return id
}

// approveAndHold approves a run, and saves its history while the operation is held.
func (r recorder) approveAndHold(id, operation string) (*process, injectedFault) {
	r.t.Helper()
	hold := r.holdOperation(operation)
	run := r.eksflow("approve", "--workflow-id", id)
	hold.waitForHits(1)
	r.saveRun("mid-update", id)
	return run, hold
}

// saveFinishedRun waits for a command that was given -o json, and saves its run's history.
func (r recorder) saveFinishedRun(state string, code int, command *process) string {
	r.t.Helper()
	id := command.wantExit(code).decodeRun().WorkflowID
	r.saveRun(state, id)
	return id
}

// saveReading saves the history of a workflow that only reads: while an operation hangs, and once it is done.
func (r recorder) saveReading(workflowType, operation, input string) {
	r.t.Helper()
	silence := r.addFault(scenario.Fault{Kind: scenario.HangReply, Operation: operation})
	id := r.name + "-" + strings.ToLower(workflowType)
	run := r.temporal("execute", workflowType, id, input)
	silence.waitForHits(1)
	r.saveRun("reading", id)
	silence.remove()
	run.wantExit(0)
	r.saveRun("done", id)
}

// saveConfigMaps saves those in kube-system whose names begin with prefix.
func (r recorder) saveConfigMaps(pkg, prefix string, name func(string) string) {
	r.t.Helper()
	list, err := r.adminClient().CoreV1().ConfigMaps(metav1.NamespaceSystem).List(r.ctx, metav1.ListOptions{})
	require.NoError(r.t, err)
	for _, object := range list.Items {
		if strings.HasPrefix(object.Name, prefix) {
			r.saveText(pkg, name(object.Name),
				r.kubectl("get", "configmap", object.Name, "-n", metav1.NamespaceSystem, "-o", "json"))
		}
	}
}

const recordedCluster = newClusterFields + `accessConfig: {authenticationMode: API_AND_CONFIG_MAP}
accessEntries: [{principalArn: ROLE/admin, ` + adminPolicy + `}]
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
	r := recorder{setupWorker(t), sandbox.temporal}
	r.addFault(scenario.Fault{Kind: scenario.FailOperation, Operation: "CreateCluster", Times: 1})
	r.saveFinishedRun("failed", 1, r.apply(newClusterFields, "-o", "json"))
	r.saveFinishedRun("of-a-failed-cluster", 0, r.teardown("-o", "json"))

	r.writeChart("web", "templates/settings.yaml", configMap("web", "1"))
	file := func(objects ...string) string {
		return r.writeClusterFile(recordedCluster + "manifests: [{name: base, objects: [" +
			strings.Join(objects, ", ") + "]}]\n")
	}
	id := r.saveAwaitingApproval("apply", "-f", file(configMap("kept", "1"), configMap("dropped", "1")))
	run, hold := r.approveAndHold(id, "CreateNodegroup")
	hold.remove()
	run.wantExit(0)
	r.saveRun("done", id)
	r.saveFinishedRun("changed", 0, r.eksflow("apply", "-f", file(configMap("kept", "2")), "--yes", "-o", "json"))
	r.saveConfigMaps("internal/deploy/inventory", "eksflow.", func(name string) string { return name + ".json" })

	r.saveReading(api.ImportClusterType, "ListAddons", "{"+r.clusterJSON()+"}")
	r.saveReading(api.ReadVersionsType, "ListAddons", "{"+r.clusterJSON()+"}")
	r.saveReading(api.ListClustersType, "ListClusters", `{"regions":["us-west-2"]}`)

	teardown := []string{"teardown", r.name, "--confirm", r.name}
	id = r.saveAwaitingApproval(teardown...)
	r.eksflow("cancel", "--workflow-id", id).wantExit(0)
	r.saveRun("cancelled", id)
	run, hold = r.approveAndHold(r.saveAwaitingApproval(teardown...), "DeleteNodegroup")
	hold.remove()
	run.wantExit(0)
	r.saveRun("done", id)
}

func TestRecordUpgradeAndRollback(t *testing.T) {
	r := recorder{setupCluster(t, smallCluster("1.32")), sandbox.temporal}
	r.saveFinishedRun("dry-run", 0, r.upgrade("1.34", "--dry-run", "-o", "json"))
	r.addFault(scenario.Fault{Kind: scenario.FailOperation, Operation: "UpdateClusterVersion", Times: 1})
	r.saveFinishedRun("failed", 1, r.upgrade("1.34", "--yes", "-o", "json"))

	id := r.saveAwaitingApproval("upgrade", r.name, "--to", "1.34", "--soak", "8s")
	run, hold := r.approveAndHold(id, "UpdateAddon")
	r.saveHistory("held", r.lastChild(id, clusterLockType))
	r.saveFinishedRun("locked-out", 5, r.upgrade("1.34", "--yes", "--lock-timeout", "1s", "-o", "json"))
	r.eksflow("pause", "--workflow-id", id).wantExit(0)
	hold.remove()
	run.wantExit(4).wantOutput("The run is paused")
	r.saveRun("paused", id)
	run = r.eksflow("resume", "--workflow-id", id)
	r.waitForStep(id, func(s *api.Step) bool { return strings.HasPrefix(s.Title, "Soak") })
	r.saveRun("soaking", id)
	r.saveConfigMaps("internal/health", "eksflow-baseline", func(string) string { return "baseline.json" })
	run.wantExit(0)
	r.saveRun("done", id)
	r.saveText("internal/cli/report", "upgrade.json",
		r.eksflow("report", "--workflow-id", id, "-o", "json").wantExit(0).stdout.String())

	rollback := r.saveAwaitingApproval("rollback", r.name)
	r.saveHistory("released", r.lastChild(id, clusterLockType))
	run, hold = r.approveAndHold(rollback, "UpdateNodegroupVersion")
	hold.remove()
	run.wantExit(0)
	r.saveRun("done", rollback)
}

func TestRecordRollOfSelfManagedNodes(t *testing.T) {
	t.Parallel()
	r := recorder{newHarness(t), sandbox.temporal}
	own := r.name + "-own"
	r.addCluster(scenario.Cluster{
		Version: "1.33", AutoScalingGroups: []scenario.AutoScalingGroup{{Name: own, Size: 2}},
		FargateProfiles: []scenario.FargateProfile{{Name: "apps", Namespaces: []string{"default"}}},
		Manifests:       deployment("app", "app", 1),
	})
	r.startWorker()
	r.waitForAvailable("app", 1)

	absent := r.holdOperation("JoinNode")
	id := r.saveFinishedRun("blocked", 4,
		r.upgrade("1.34", "--yes", "--roll-self-managed", "--timeout", "stall=4s", "-o", "json"))
	r.saveText("internal/cli/report", "blocked.json",
		r.eksflow("report", "--workflow-id", id, "-o", "json").wantExit(0).stdout.String())
	for _, tag := range r.scalingGroup(own).Tags {
		if *tag.Key == observe.SurgeTag {
			r.saveText("internal/nodes", "surge.tag", *tag.Key+"\n"+*tag.Value+"\n")
		}
	}
	r.eksflow("cancel", "--workflow-id", id).wantExit(0)
	r.saveRun("cancelled", id)
	absent.remove()
	r.saveFinishedRun("self-managed", 0, r.upgrade("1.34", "--yes", "--roll-self-managed", "-o", "json"))
}

// The activities are stand-ins here, since it takes some hundred waves to make a history long.
func TestRecordPartsOfALongRun(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		run, part string
		nodes     int
	}{{api.UpgradeClusterType, "ReplaceWaves", 175}, {api.ApplyClusterType, "DrainWaves", 340}} {
		r := recorder{newHarness(t), sandbox.temporal}
		saveLast := func(_ context.Context, wave int) error {
			if wave == test.nodes {
				r.saveHistory("draining", r.lastChild(r.name, test.part))
			}
			return nil
		}
		r.startInstantNodes(&instantNodes{groups: 1, perGroup: test.nodes, onDrain: saveLast})
		r.runOnInstantNodes(test.run, api.OutcomeDone)
		r.saveHistory("done", r.lastChild(r.name, test.part))
		if test.run == api.UpgradeClusterType {
			r.saveRun("with-a-part", r.name)
		}
	}
}

func TestRecordFleet(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.privateTemporal("--dynamic-config-value", "limit.historyCount.suggestContinueAsNew=25")()
	server, err := client.Dial(client.Options{
		HostPort: h.env["TEMPORAL_ADDRESS"], Logger: discardLogger,
	})
	require.NoError(t, err)
	defer server.Close()
	r := recorder{h, server}
	cluster := clusterWithOldGroups("web")
	cluster.Manifests = deployment("hopeless", "broken", 1)
	r.addCluster(cluster)
	prod := r.addSiblingCluster(clusterWithOldGroups("web"))
	r.startWorker()
	var isDown atomic.Bool
	stages := fmt.Sprintf("- {name: canary, soak: 8s, clusters: [{%s, healthChecks: [{name: site, url: %q}]}]}\n"+
		"- {name: prod, approval: true, clusters: [{%s}]}\n",
		r.fleetMember(), startHealthEndpoint(t, isDown.Load), prod.fleetMember())

	id := r.saveFinishedRun("awaiting-approval", 4, r.fleet(stages, "-o", "json"))
	run, hold := r.approveAndHold(id, "UpdateNodegroupVersion")
	hold.remove()
	run.wantOutput("soak for 8s")
	r.saveRun("soaking", id)
	run.wantExit(4).wantOutput("Stage prod: get approval")
	r.saveRun("awaiting-stage", id)
	r.saveConfigMaps("internal/health/monitor", "eksflow-rollout-", func(string) string {
		return "rollout." + r.name + ".json"
	})
	r.saveHistory("done", r.lastChild(id, api.CheckClusterType))
	r.eksflow("approve", "--workflow-id", id).wantExit(0)
	chain := r.continuedRuns(id)
	require.Greater(t, len(chain), 1, "the fleet must continue as new")
	r.saveHistory("done", chain[0])
	for i, events := range slices.Backward(chain[1:]) {
		r.saveHistory(fmt.Sprint("continued-", len(chain)-1-i), events)
	}
	r.saveHistory("in-fleet", r.lastChild(id, api.UpgradeClusterType))
	r.saveText("internal/cli/report", "fleet.json",
		r.eksflow("report", "--workflow-id", id, "-o", "json").wantExit(0).stdout.String())

	isDown.Store(true)
	id = r.saveFinishedRun("failed", 1, r.fleet(stages, "--yes", "--timeout", "health=2s", "-o", "json"))
	r.saveHistory("failed", r.lastChild(id, api.CheckClusterType))

	var probes atomic.Int32
	failingURL := startHealthEndpoint(t, func() bool { return probes.Add(1) > 0 })
	id = r.fleet(fmt.Sprintf("- {name: canary, clusters: [{%s, healthChecks: [{name: site, url: %q}]}]}\n",
		r.fleetMember(),
		failingURL), "--yes", "--detach", "-o", "json").wantExit(0).decodeRun().WorkflowID
	eventually(t, "the check to begin", func() bool { return probes.Load() > 0 })
	r.saveHistory("checking", r.lastChild(id, api.CheckClusterType))
	r.eksflow("cancel", "--workflow-id", id).wantExit(0)
	r.saveRun("cancelled", id)
}

func TestRecordLocalState(t *testing.T) {
	l := newLocalInstall(t)
	l.install("temporal")
	l.install("eksflow-worker")
	l.run("upgrade", l.name, "--to", "1.34", "--dry-run", "--local").wantOutput("there is no EKS cluster")
	state := l.readFile(filepath.Join(filepath.Dir(l.pidFile("server")), "state.json"))
	state = regexp.MustCompile(`"socket":"[^"]+"`).ReplaceAllString(state,
		`"socket":"/home/me/.local/state/eksflow/local/temporal.sock"`)
	recorder{harness: l.harness}.saveText("internal/cli/local", "state.json", state)
}
