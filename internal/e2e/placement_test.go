package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

// deploymentWith has more fields in its pods' spec.
func deploymentWith(name string, replicas int, fields string) string {
	return strings.Replace(deployment(name, name, replicas), "spec: {containers:", "spec: {"+fields+", containers:", 1)
}

func waiversOf(findings []api.Finding) (waivers []string) {
	for _, f := range findings {
		waivers = append(waivers, f.Waiver)
	}
	return waivers
}

// boundVolume is a volume and its claim, for the nodes that have a label.
func boundVolume(name, source, key, value string) string {
	const size = "accessModes: [ReadWriteOnce], storageClassName: ''"
	return documents(
		fmt.Sprintf(
			`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {%[2]s, capacity: {storage: 1Gi}, %[3]s,
 claimRef: {namespace: default, name: %[1]s},
 nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: %[4]s, operator: In, values: [%[5]s]}]}]}}}}`,
			name, size, source, key, value),
		fmt.Sprintf(
			`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %[1]s}, spec: {%[2]s, volumeName: %[1]s,
 resources: {requests: {storage: 1Gi}}}}`, name, size))
}

func TestPreflightKnowsWherePodsCanGoAndWhatGoesWithANode(t *testing.T) {
	w := withCluster(t, scenario.Cluster{Version: "1.33", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 2}}})
	for _, test := range []struct {
		name string
		run  func(*world)
	}{
		{"an upgrade blocks on local data, bare pods and labels set by hand", upgradeFindsWhatNewNodesLack},
		{"an apply checks a group that it replaces, shrinks or taints", applyChecksItsNodeChanges},
		{"an apply that has yet to log in says what it will check", applyWithoutLoginDefersChecks},
		{"a selector that the apply changes first is checked again before the old group goes", selectorIsCheckedAgain},
		{
			"an item before an upgrade excuses only what it may cure, and only until it has run",
			itemBeforeUpgradeExcusesLittle,
		},
		{"a rollback blocks on a bare pod", rollbackFindsBarePod},
	} {
		if !t.Run(test.name, func(t *testing.T) { test.run(w.in(t)) }) {
			return
		}
	}
}

func (w *world) nodeInZoneB() string {
	return w.kubectl("get", "nodes", "-l", "topology.kubernetes.io/zone="+region+"b", "-o",
		"jsonpath={.items[0].metadata.name}")
}

func upgradeFindsWhatNewNodesLack(w *world) {
	node := w.nodeInZoneB()
	const folder = "volumes: [{name: v, hostPath: {path: /data}}]"
	w.kubectl("label", "nodes", "--all", "disk=fast")
	w.kubectl("label", "nodes", "--all", "feature=avx", "--field-manager", "nfd-master")
	objects := boundVolume("local", "local: {path: /mnt/disk}", "kubernetes.io/hostname", node) + documents(
		deploymentWith("by-hand", 1, "nodeSelector: {disk: fast}"),
		deploymentWith("discovered", 1, "nodeSelector: {feature: avx}"),
		deploymentWith("waiting", 1, "nodeSelector: {gpu: large}"),
		strings.Replace(deploymentWith("writer", 1, folder), "name: main,",
			"name: main, volumeMounts: [{name: v, mountPath: /v}],", 1),
		`{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {nodeName: `+node+
			`, containers: [{name: main, image: db}]}}`)
	w.create(objects)
	for _, name := range []string{"by-hand", "discovered", "writer"} {
		w.awaitAvailable(name, 1)
	}

	var waive []string
	w.writesNothing(func() {
		p := w.upgrade("1.34", "--yes", "-o", "json").exits(3).report().Plan
		require.ElementsMatch(w.t, []string{
			"data-loss:PersistentVolume local", "data-loss:hostPath /data", "data-loss:Pod default/bare",
			"placement:Deployment default/by-hand",
		}, waiversOf(p.Blockers()))
		require.Equal(w.t, "Deployment default/discovered", p.NotChecked[0].Object)
		for _, waiver := range waiversOf(p.Blockers()) {
			waive = append(waive, "--waive="+waiver)
		}
	})
	printed := w.upgrade("1.34", append(waive[1:], "--dry-run")...).exits(3).stdout.String()
	require.Regexp(w.t, `(?s)^Plan [^\n]*\n\nBLOCKER data-loss.*Upgrade the control plane.*WAIVED placement`+
		`.*WARNING single-replica: 3 objects\n.*\nNot checked:\n.*anti-affinity`, printed)
	require.Equal(w.t, 1, strings.Count(printed, "it has one replica"))
	w.upgrade("1.34", append(waive, "--dry-run")...).exits(0)
	w.kubectl("delete", "deployments,pods,pvc,pv", "--all", "--wait=false", "--grace-period=0", "--force")
}

const selectsWeb = "nodeSelector: {eks.amazonaws.com/nodegroup: web}"

func applyChecksItsNodeChanges(w *world) {
	w.create(boundVolume("zonal", "csi: {driver: ebs.csi.aws.com, volumeHandle: vol-1}",
		"topology.kubernetes.io/zone", region+"b") +
		documents(deploymentWith("shop", 2, selectsWeb), budget("shop", 2),
			deploymentWith("db", 1, "volumes: [{name: v, persistentVolumeClaim: {claimName: zonal}}]")))
	w.awaitAvailable("shop", 2)
	w.awaitAvailable("db", 1)
	blockers := func(fields string) []api.Finding {
		return w.apply("nodeGroups: [{name: web, "+fields+"}]", "-o", "json").exits(3).report().Plan.Blockers()
	}
	const shop, db, shopBudget = "placement:Deployment default/shop", "placement:Deployment default/db",
		"disruption-budget:PodDisruptionBudget default/shop"
	w.writesNothing(func() {
		require.ElementsMatch(w.t, []string{shop, shopBudget}, waiversOf(blockers("instanceTypes: [m7i.xlarge]")))
		oneZone := blockers("subnets: [" + w.nodeGroup("web").Subnets[0] + "]")
		require.Contains(w.t, w.finding(oneZone, "placement", "default/db").Message, "no node for its volume zonal")
		empty := blockers("instanceTypes: [m7i.xlarge], scalingConfig: {minSize: 0, desiredSize: 0}")
		require.Contains(w.t, w.finding(empty, "placement", "default/db").Message, "size zero")
		require.Subset(w.t, waiversOf(blockers("scalingConfig: {minSize: 0, desiredSize: 0}")),
			[]string{shop, db, shopBudget})
		require.Subset(w.t, waiversOf(blockers("taints: [{key: gpu, effect: NO_EXECUTE}]")),
			[]string{shop, db, shopBudget})
	})
	w.kubectl("delete", "deployment/db", "pdb/shop", "--wait=false")
}

func applyWithoutLoginDefersChecks(w *world) {
	stranger := newWorld(w.t)
	stranger.startWorker()
	stranger = stranger.with(nil)
	stranger.name = w.name
	stranger.apply(`version: 1.34
accessEntries: [{principalArn: SELF, accessPolicies: [{accessScope: {type: cluster},
  policyArn: "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"}]}]`, "--dry-run").
		exits(0).says("Not checked:", "disruption-budget", "once it has given itself access to Kubernetes")
	require.NotEmpty(w.t, stranger.calls("ListInsights"), "the checks that need only AWS are made")
}

func selectorIsCheckedAgain(w *world) {
	file := func(pod string) string {
		return "nodeGroups: [{name: web, instanceTypes: [m7i.xlarge], labels: {tier: web}}]\n" +
			"manifests: [{name: shop, forceConflicts: true, objects: [" + pod + "]}]"
	}
	// The manifest changes the Deployment, but not what is wrong with it.
	w.apply(file(deploymentWith("shop", 3, selectsWeb)), "--timeout", "health=3s").exits(4).
		says("TO CHECK AGAIN placement: Deployment default/shop",
			"blocked at: Check again that pods can leave their nodes")
	require.Len(w.t, w.nodeGroups(), 2)
	require.NotContains(w.t, w.kubectl("get", "nodes"), "SchedulingDisabled")

	// The waiver is no consent to an outage.
	w.eksflow("resume", w.name, "--waive", "placement:Deployment default/shop").exits(4).
		says("Deployment default/shop", "which has no node")
	require.Contains(w.t, w.nodeGroups(), "web")
	w.eksflow("cancel", w.name).exits(0)

	w.apply(file(deploymentWith("shop", 1, "nodeSelector: {tier: web}"))).exits(0).says("matches its file")
	require.Len(w.t, w.nodeGroups(), 1)
	require.NotContains(w.t, w.nodeGroups(), "web")
	w.awaitAvailable("shop", 1)
}

func itemBeforeUpgradeExcusesLittle(w *world) {
	w.create(budget("shop", 1))
	file := func(object string) string {
		return "version: 1.34\nmanifests: [{name: early, beforeUpgrade: true, forceConflicts: true, objects: [" +
			object + "]}]"
	}
	w.writesNothing(func() { w.apply(file(configMap("early", "a"))).exits(3).says("PodDisruptionBudget default/shop") })

	run := w.apply(file(budget("shop", 2)), "-o", "json").exits(4).report()
	require.Equal(w.t, "disruption-budget:PodDisruptionBudget default/shop", run.Blocked.Findings[0].Waiver)
	require.Empty(w.t, w.calls("UpdateClusterVersion"))
	w.eksflow("cancel", w.name).exits(0)

	cured := w.apply(file(budget("shop", 0)), "-o", "json").exits(0).report().Plan
	w.requireOn("1.34")
	require.Equal(w.t, "Apply manifest early",
		w.finding(cured.Findings, "disruption-budget", "default/shop").MayBeFixedBy)
}

func rollbackFindsBarePod(w *world) {
	w.create(`{apiVersion: v1, kind: Pod, metadata: {name: lone}, spec: {nodeName: ` + w.nodeInZoneB() +
		`, containers: [{name: main, image: db}]}}`)
	w.writesNothing(func() { w.rollback("--yes").exits(3).says("--waive 'data-loss:Pod default/lone'") })
}
