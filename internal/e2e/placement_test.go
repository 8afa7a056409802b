package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

func waiversOf(findings []api.Finding) (waivers []string) {
	for _, f := range findings {
		waivers = append(waivers, f.Waiver)
	}
	return waivers
}

// boundVolume returns a volume and its claim, for the nodes that have a label.
func boundVolume(name, source, key, value string) string {
	const size = "accessModes: [ReadWriteOnce], storageClassName: ''"
	return yamlStream(
		fmt.Sprintf(
			`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {%[2]s,
  capacity: {storage: 1Gi}, %[3]s,
 claimRef: {namespace: default, name: %[1]s},
 nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: %[4]s, operator: In, values: [%[5]s]}]}]}}}}`,
			name, size, source, key, value),
		fmt.Sprintf(
			`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %[1]s}, spec: {%[2]s, volumeName: %[1]s,
 resources: {requests: {storage: 1Gi}}}}`, name, size))
}

func TestPreflightChecksPlacementAndNodeLocalData(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{Version: "1.33", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 2}}})
	for _, test := range []struct {
		name string
		run  func(*harness)
	}{
		{"an upgrade blocks on local data, bare pods and labels set by hand", testUpgradePlacementChecks},
		{"an apply checks a group that it replaces, shrinks or taints", testApplyPlacementChecks},
		{"an apply that has yet to log in says what it will check", testApplyWithoutLoginDefersChecks},
		{
			"a selector that the apply changes first is checked again before the old group goes",
			testSelectorIsCheckedAgain,
		},
		{
			"an item before an upgrade excuses only what it may fix, and only until it has run",
			testBeforeUpgradeItemDefersChecks,
		},
		{"a rollback blocks on a bare pod", testRollbackFindsBarePod},
	} {
		if !t.Run(test.name, func(t *testing.T) { test.run(h.forSubtest(t)) }) {
			return
		}
	}
}

func (h *harness) nodeInZoneB() string {
	return h.kubectl("get", "nodes", "-l", "topology.kubernetes.io/zone="+region+"b", "-o",
		"jsonpath={.items[0].metadata.name}")
}

func testUpgradePlacementChecks(h *harness) {
	node := h.nodeInZoneB()
	const folder = "volumes: [{name: v, hostPath: {path: /data}}]"
	h.kubectl("label", "nodes", "--all", "disk=fast")
	h.kubectl("label", "nodes", "--all", "feature=avx", "--field-manager", "nfd-master")
	objects := boundVolume("local", "local: {path: /mnt/disk}", "kubernetes.io/hostname", node) + yamlStream(
		deploymentWith("by-hand", 1, "nodeSelector: {disk: fast}"),
		deploymentWith("discovered", 1, "nodeSelector: {feature: avx}"),
		deploymentWith("waiting", 1, "nodeSelector: {gpu: large}"),
		strings.Replace(deploymentWith("writer", 1, folder), "name: main,",
			"name: main, volumeMounts: [{name: v, mountPath: /v}],", 1),
		`{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {nodeName: `+node+
			`, containers: [{name: main, image: db}]}}`)
	h.kubectlApply(objects)
	for _, name := range []string{"by-hand", "discovered", "writer"} {
		h.waitForAvailable(name, 1)
	}

	var waive []string
	h.requireNoWrites(func() {
		p := h.upgrade("1.34", "--yes", "-o", "json").wantExit(3).decodeRun().Plan
		require.ElementsMatch(h.t, []string{
			"data-loss:PersistentVolume local", "data-loss:hostPath /data", "data-loss:Pod default/bare",
			"placement:Deployment default/by-hand",
		}, waiversOf(p.Blockers()))
		require.Equal(h.t, "Deployment default/discovered", p.NotChecked[0].Object)
		for _, waiver := range waiversOf(p.Blockers()) {
			waive = append(waive, "--waive="+waiver)
		}
	})
	printed := h.upgrade("1.34", append(waive[1:], "--dry-run")...).wantExit(3).stdout.String()
	require.Regexp(h.t, `(?s)^Plan [^\n]*\n\nBLOCKER data-loss.*Upgrade the control plane.*WAIVED placement`+
		`.*WARNING single-replica: 3 objects\n.*\nNot checked:\n.*anti-affinity`, printed)
	require.Equal(h.t, 1, strings.Count(printed, "it has one replica"))
	h.upgrade("1.34", append(waive, "--dry-run")...).wantExit(0)
	h.kubectl("delete", "deployments,pods,pvc,pv", "--all", "--wait=false", "--grace-period=0", "--force")
}

const selectsWeb = "nodeSelector: {eks.amazonaws.com/nodegroup: web}"

func testApplyPlacementChecks(h *harness) {
	h.kubectlApply(boundVolume("zonal", "csi: {driver: ebs.csi.aws.com, volumeHandle: vol-1}",
		"topology.kubernetes.io/zone", region+"b") +
		yamlStream(deploymentWith("shop", 2, selectsWeb), pdb("shop", 2),
			deploymentWith("db", 1, "volumes: [{name: v, persistentVolumeClaim: {claimName: zonal}}]")))
	h.waitForAvailable("shop", 2)
	h.waitForAvailable("db", 1)
	blockers := func(fields string) []api.Finding {
		return h.apply("nodeGroups: [{name: web, "+fields+"}]", "-o", "json").wantExit(3).decodeRun().Plan.Blockers()
	}
	const shop, db, shopBudget = "placement:Deployment default/shop", "placement:Deployment default/db",
		"disruption-budget:PodDisruptionBudget default/shop"
	h.requireNoWrites(func() {
		require.ElementsMatch(h.t, []string{shop, shopBudget}, waiversOf(blockers("instanceTypes: [m7i.xlarge]")))
		oneZone := blockers("subnets: [" + h.nodeGroup("web").Subnets[0] + "]")
		require.Contains(h.t, h.finding(oneZone, "placement", "default/db").Message, "no node for its volume zonal")
		empty := blockers("instanceTypes: [m7i.xlarge], scalingConfig: {minSize: 0, desiredSize: 0}")
		require.Contains(h.t, h.finding(empty, "placement", "default/db").Message, "size zero")
		require.Subset(h.t, waiversOf(blockers("scalingConfig: {minSize: 0, desiredSize: 0}")),
			[]string{shop, db, shopBudget})
		require.Subset(h.t, waiversOf(blockers("taints: [{key: gpu, effect: NO_EXECUTE}]")),
			[]string{shop, db, shopBudget})
	})
	h.kubectl("delete", "deployment/db", "pdb/shop", "--wait=false")
}

func testApplyWithoutLoginDefersChecks(h *harness) {
	stranger := newHarness(h.t)
	stranger.startWorker()
	stranger = stranger.withEnv(nil)
	stranger.name = h.name
	stranger.apply(`version: 1.34
accessEntries: [{principalArn: SELF, accessPolicies: [{accessScope: {type: cluster},
  policyArn: "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"}]}]`, "--dry-run").
		wantExit(0).wantOutput("Not checked:", "disruption-budget", "once it has given itself access to Kubernetes")
	require.NotEmpty(h.t, stranger.awsCalls("ListInsights"), "the checks that need only AWS are made")
}

func testSelectorIsCheckedAgain(h *harness) {
	file := func(pod string) string {
		return "nodeGroups: [{name: web, instanceTypes: [m7i.xlarge], labels: {tier: web}}]\n" +
			"manifests: [{name: shop, forceConflicts: true, objects: [" + pod + "]}]"
	}
	// The manifest changes the Deployment, but not what is wrong with it.
	h.apply(file(deploymentWith("shop", 3, selectsWeb)), "--timeout", "health=3s").wantExit(4).
		wantOutput("TO CHECK AGAIN placement: Deployment default/shop",
			"blocked at: Check again that pods can leave their nodes")
	require.Len(h.t, h.nodeGroups(), 2)
	require.NotContains(h.t, h.kubectl("get", "nodes"), "SchedulingDisabled")

	// The waiver does not permit an outage.
	h.eksflow("resume", h.name, "--waive", "placement:Deployment default/shop").wantExit(4).
		wantOutput("Deployment default/shop", "which has no node")
	require.Contains(h.t, h.nodeGroups(), "web")
	h.eksflow("cancel", h.name).wantExit(0)

	h.apply(file(deploymentWith("shop", 1, "nodeSelector: {tier: web}"))).wantExit(0).wantOutput("matches its file")
	require.Len(h.t, h.nodeGroups(), 1)
	require.NotContains(h.t, h.nodeGroups(), "web")
	h.waitForAvailable("shop", 1)
}

func testBeforeUpgradeItemDefersChecks(h *harness) {
	h.kubectlApply(pdb("shop", 1))
	file := func(object string) string {
		return "version: 1.34\nmanifests: [{name: early, beforeUpgrade: true, forceConflicts: true, objects: [" +
			object + "]}]"
	}
	h.requireNoWrites(func() {
		h.apply(file(configMap("early", "a"))).wantExit(3).wantOutput("PodDisruptionBudget default/shop")
	})

	run := h.apply(file(pdb("shop", 2)), "-o", "json").wantExit(4).decodeRun()
	require.Equal(h.t, "disruption-budget:PodDisruptionBudget default/shop", run.Blocked.Findings[0].Waiver)
	require.Empty(h.t, h.awsCalls("UpdateClusterVersion"))
	h.eksflow("cancel", h.name).wantExit(0)

	fixed := h.apply(file(pdb("shop", 0)), "-o", "json").wantExit(0).decodeRun().Plan
	h.requireVersion("1.34")
	require.Equal(h.t, "Apply manifest early",
		h.finding(fixed.Findings, "disruption-budget", "default/shop").MayBeFixedBy)
}

func testRollbackFindsBarePod(h *harness) {
	h.kubectlApply(`{apiVersion: v1, kind: Pod, metadata: {name: lone}, spec: {nodeName: ` + h.nodeInZoneB() +
		`, containers: [{name: main, image: db}]}}`)
	h.requireNoWrites(func() { h.rollback("--yes").wantExit(3).wantOutput("--waive 'data-loss:Pod default/lone'") })
}
