package e2e_test

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/images"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// lifecyclePhase is one run in a cluster's lifecycle. Each starts from the cluster that the last one left.
type lifecyclePhase struct {
	name string
	// prepare makes the changes that other tools would have made by then.
	prepare func(*harness)
	start   func(h *harness, flags ...string) *process
	// orders are sequences of patterns. All actions that match one pattern must end before any that match the next
	// begins.
	orders [][]string
	// drainsNodes is set if the run evicts pods from EC2 nodes itself.
	drainsNodes bool
	// rollsInWaves is set if it replaces the self-managed nodes, and must leave every group's settings as they were.
	rollsInWaves bool
	// check, if set, judges the snapshot after the run, given the one from before the first run.
	check func(t *testing.T, first, after []string)
}

// life is a sequence of runs that a campaign disrupts.
type life struct {
	// name begins the names of its lifecycles. The cluster's life has none.
	name       string
	phases     []lifecyclePhase
	newHarness func(*testing.T) *harness
	snapshot   func(*harness) []string
	// skipsPoint, if set, selects the writes that are not disrupted.
	skipsPoint func(writePoint) bool
	// seedShare divides the campaign's number of seeds.
	seedShare int
}

// nameOf returns the name by which ONLY selects one of the life's lifecycles.
func (l life) nameOf(lifecycle string) string { return strings.TrimPrefix(l.name+"-"+lifecycle, "-") }

// clusterLife creates, upgrades, rolls back, changes and tears down a cluster on given subnets and roles.
var clusterLife = life{phases: clusterPhases, newHarness: newHarness, snapshot: (*harness).snapshot, seedShare: 1}

var clusterPhases = []lifecyclePhase{
	{
		name:  "apply (create)",
		start: func(h *harness, flags ...string) *process { return h.apply(lifecycleFile(h, false), flags...) },
		orders: [][]string{{
			"^CreateCluster", "^CreateAccessEntry", "^AssociateAccessPolicy",
			"^POST .*/kube-system/configmaps$", "^CreatePodIdentity", "^CreateAddon vpc-cni",
			"^CreateFargateProfile", "^CreateNodegroup", "^CreateAddon coredns", "/shop/configmaps/settings$",
			"/shop/secrets|/shop/deployments",
		}},
	},
	{
		name:         "upgrade",
		rollsInWaves: true,
		drainsNodes:  true,
		prepare: func(h *harness) {
			own := scenario.AutoScalingGroup{Name: h.name + "-own", Size: 4, Zones: []string{"a", "b"}}
			require.NoError(h.t, sandbox.control.AddAutoScalingGroup(h.ctx, h.name, own))
			h.kubectlApply(spreadOverNodes(deployment("own", "own", 4), "own", "sandbox.eksflow.io/group: "+own.Name))
			h.waitForAvailable("own", 4)
			h.addLifecycleControllers()
		},
		start: func(h *harness, flags ...string) *process {
			return h.upgrade("1.34", append(flags, "--yes", "--roll-self-managed", "--max-surge", "3",
				"-f", filepath.Join(h.dir, lifecycleUpgradeFile))...)
		},
		orders: [][]string{
			{
				"^UpdateClusterVersion", "^UpdateAddon vpc-cni", "^UpdateAddon coredns",
				"^UpdateNodegroupVersion|AutoScalingGroup", "/serverless/.*/eviction$",
			},
			{
				"^SuspendProcesses", "^CreateLaunchTemplateVersion", "^LaunchInstances", "/default/.*/eviction$",
				"^ResumeProcesses",
			},
			{"^LaunchInstances", "^TerminateInstanceInAutoScalingGroup", "^ResumeProcesses"},
			{
				"^POST .*/default/jobs$", "/deployments/agent$", "^UpdateClusterVersion", "^UpdateNodegroupVersion",
				"/ec2nodeclasses/pinned$",
			},
		},
	},
	{
		name:         "rollback",
		rollsInWaves: true,
		drainsNodes:  true,
		start: func(h *harness, flags ...string) *process {
			return h.rollback(append(flags, "--yes", "--roll-self-managed", "--max-surge", "3",
				"--waive", "kubelet-skew:the Fargate pods")...)
		},
		orders: [][]string{
			{
				"^UpdateNodegroupVersion|AutoScalingGroup", "^UpdateAddon", "^UpdateClusterVersion",
				"/serverless/.*/eviction$",
			},
			{"^SuspendProcesses", "^LaunchInstances", "/default/.*/eviction$", "^ResumeProcesses"},
			{"^LaunchInstances", "^TerminateInstanceInAutoScalingGroup", "^ResumeProcesses"},
			{"/ec2nodeclasses/pinned$", "^UpdateClusterVersion", "/deployments/agent$"},
		},
	},
	{
		name:        "apply (change)",
		drainsNodes: true,
		prepare:     func(h *harness) { h.kubectl("delete", "nodepool", "early", "--cascade=foreground") },
		start: func(h *harness, flags ...string) *process {
			return h.apply(lifecycleFile(h, true), append(flags, "--prune")...)
		},
		// Nodes are drained in waves, so their patches and evictions alternate.
		orders: [][]string{
			{
				"^UpdateClusterConfig", "^CreateNodegroup", "^UpdateAddon", "/shop/secrets",
				"^DELETE .*/configmaps/old$", "/eviction$",
			},
			{"^DELETE .*/configmaps/old$", "^PATCH /api/v1/nodes/", "^DeleteNodegroup"},
			{"/eviction$", "^DeleteNodegroup"},
		},
	},
	{
		name: "teardown",
		prepare: func(h *harness) {
			launched := len(h.successfulEvents("RunInstances"))
			managed := "annotations: {sandbox.eksflow.io/manifests: " +
				strconv.Quote(yamlStream(loadBalancerService("web", ""))) + "}"
			h.kubectlApply(fixtures.Flux + fixtures.StorageClasses)
			h.kubectl("wait", "--for=condition=Established", "crds", "--all")
			h.kubectlApply(yamlStream(claim("data", "gp3"), claim("precious", "gp3-retain"),
				deploymentMounting("db", "data"), nodePool,
				`{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: flux, `+
					`namespace: default, `+managed+`}, spec: {prune: true}}`))
			h.waitForAWSResources(1, 2, launched+1)
			h.createEC2Resource(ec2types.ResourceTypeNetworkInterface, "cluster.k8s.amazonaws.com/name", h.name)
		},
		start: func(h *harness, flags ...string) *process {
			return h.teardown(append(flags, "--volumes", "delete")...)
		},
		orders: [][]string{
			{
				"^CreateTags", "/kustomizations/flux$", "^DeleteLoadBalancer", "^DeleteVolume", "/shop/secrets",
				"^TerminateInstances", "^TagResource",
				"^DeleteAddon", "^DeleteNodegroup", "^DeleteFargateProfile", "^DeletePodIdentity", "^DeleteAccessEntry",
				"^DeleteCluster", "^DeleteNetworkInterface",
			},
			{"^[A-Z]+ /api", "^DeleteAddon"},
		},
	},
}

const lifecycleUpgradeFile = "upgrade.yaml"

// addLifecycleControllers adds a NodePool with a pinned image and a release that Helm installed. It writes an upgrade
// file that moves both, and has each kind of hook.
func (h *harness) addLifecycleControllers() {
	h.kubectlApply(fixtures.Karpenter)
	h.kubectl("wait", "--for=condition=Established", "crds", "--all")
	h.kubectlApply(yamlStream(classWithImage("pinned", "id: "+images.Custom("1.33").ID),
		poolOfClass("early", "pinned", "1")))
	repo := h.serveCharts(controllerChart("agent", "agent", "1.0.0", "2.0.0"))
	h.helmInstall(repo, "agent", "1.0.0")
	eventually(h.t, "Karpenter's node", func() bool { return len(h.poolNodes("early")) > 0 })
	h.hooks = h.receiveHooks(nil)
	h.writeFile(lifecycleUpgradeFile, fmt.Sprintf(`apiVersion: eksflow/v1
kind: Upgrade
releases: [{name: agent, namespace: kube-system, repo: %q, chart: agent, versions: {1.34: 2.0.0}}]
nodePools: {early: {images: {1.34: %s}}}
hooks:
- {name: backup, when: beforeControlPlane, job: %s}
- {name: ready, when: beforeNodes, waitFor: {apiVersion: apps/v1, kind: Deployment, name: own, condition: Available}}
- {name: tell, when: afterNodes, url: %q}
`, repo, images.Custom("1.34").ID, jobForHook(""), h.hooks.url))
}

// lifecycleFile returns a cluster file with one of each resource. If changed is set, it has one of each kind of
// change.
func lifecycleFile(h *harness, changed bool) string {
	file := strings.Replace(newClusterFields, "1.34", "1.33", 1) + `bootstrapSelfManagedAddons: false
accessEntries: [{principalArn: ROLE/admin, ` + adminPolicy + `}]
awsAuth: {mapRoles: [{rolearn: ROLE/legacy, username: ci, groups: [deployers]}]}
podIdentities: [{namespace: shop, serviceAccount: web, roleArn: ROLE/web}]
fargateProfiles: [{name: serverless, podExecutionRoleArn: ROLE/fargate, selectors: [{namespace: serverless}]}]
patches:
- name: dns
  target: {apiVersion: apps/v1, kind: Deployment, namespace: kube-system, name: coredns}
  apply: {metadata: {annotations: {owner: shop}}}
  restore: {metadata: {annotations: {owner: null}}}
`
	const parts = `nodeGroups: [{name: web, nodeRole: ROLE/node, instanceTypes: [%s], scalingConfig: {minSize: 1,
  maxSize: 2, desiredSize: 2}}]
addons: [{name: vpc-cni}, %s]
releases: [{name: web, namespace: shop, chart: %s, values: {replicas: %d}, dependsOn: [base]}]
manifests:
- {name: base, namespace: shop, objects: [{apiVersion: v1, kind: Namespace, metadata: {name: shop}}, %s]}
- {name: serverless, namespace: serverless, objects: [{apiVersion: v1, kind: Namespace,
    metadata: {name: serverless}}, %s]}
`
	job := deployment("serverless", "app", 1)
	if !changed {
		return file +
			fmt.Sprintf(parts, "m5.large", "{name: coredns}", webChart(), 1, configMap("settings", "1"), job) +
			"- {name: old, namespace: default, objects: [" + configMap("old", "1") + "]}\n"
	}
	addons := "{name: coredns, configurationValues: {replicaCount: 1}}, {name: aws-ebs-csi-driver}"
	return file + fmt.Sprintf(parts, "m6i.large", addons, webChart(), 2, configMap("settings", "2"), job) +
		"- {name: controllers, path: " +
		h.writeFile("controllers.yaml", fixtures.LoadBalancerController+fixtures.Karpenter) + "}\n" +
		"logging: {clusterLogging: [{types: [audit], enabled: true}]}\ntags: {team: shop}\n"
}
