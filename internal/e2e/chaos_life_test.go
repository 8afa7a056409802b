package e2e_test

import (
	"fmt"
	"strconv"
	"strings"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// A lifeRun is one run in a cluster's life. Each leaves the cluster that the next begins with.
type lifeRun struct {
	name string
	// prepare does what others would have done to the cluster by then.
	prepare func(*world)
	start   func(w *world, flags ...string) *process
	// orders are chains of patterns for acts. All that match one must be over before any that match the next begin.
	orders [][]string
}

var life = []lifeRun{
	{
		name:  "apply (create)",
		start: func(w *world, flags ...string) *process { return w.apply(lifeFile(w, false), flags...) },
		orders: [][]string{{
			"^CreateCluster", "^CreateAccessEntry", "^AssociateAccessPolicy",
			"^POST .*/kube-system/configmaps$", "^CreatePodIdentity", "^CreateAddon vpc-cni",
			"^CreateFargateProfile", "^CreateNodegroup", "^CreateAddon coredns", "/shop/configmaps/settings$",
			"/shop/secrets|/shop/deployments",
		}},
	},
	{
		name: "upgrade",
		prepare: func(w *world) {
			own := scenario.AutoScalingGroup{Name: w.name + "-own", Size: 1, Zones: []string{"a", "b"}}
			require.NoError(w.t, sandbox.control.AddAutoScalingGroup(w.ctx, w.name, own))
			w.create(placed("own", 1, "sandbox.eksflow.io/group: "+w.name+"-own"))
			w.awaitAvailable("own", 1)
		},
		start: func(w *world, flags ...string) *process {
			return w.upgrade("1.34", append(flags, "--yes", "--roll-self-managed")...)
		},
		orders: [][]string{
			{
				"^UpdateClusterVersion", "^UpdateAddon vpc-cni", "^UpdateAddon coredns",
				"^UpdateNodegroupVersion|AutoScalingGroup", "/serverless/.*/eviction$",
			},
			{
				"^SuspendProcesses", "^CreateLaunchTemplateVersion", "^LaunchInstances", "/default/.*/eviction$",
				"^TerminateInstanceInAutoScalingGroup", "^ResumeProcesses",
			},
			{"^RunInstances", "^PATCH /api/v1/nodes/"},
		},
	},
	{
		name: "rollback",
		start: func(w *world, flags ...string) *process {
			return w.rollback(append(flags, "--yes", "--roll-self-managed", "--waive",
				"kubelet-skew:the Fargate pods")...)
		},
		orders: [][]string{
			{
				"^UpdateNodegroupVersion|AutoScalingGroup", "^UpdateAddon", "^UpdateClusterVersion",
				"/serverless/.*/eviction$",
			},
			{
				"^SuspendProcesses", "^LaunchInstances", "/default/.*/eviction$",
				"^TerminateInstanceInAutoScalingGroup", "^ResumeProcesses",
			},
			{"^RunInstances", "^PATCH /api/v1/nodes/"},
		},
	},
	{
		name: "apply (change)",
		start: func(w *world, flags ...string) *process {
			return w.apply(lifeFile(w, true), append(flags, "--prune")...)
		},
		// Nodes are drained one by one, so their patches and evictions alternate.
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
		prepare: func(w *world) {
			managed := "annotations: {sandbox.eksflow.io/manifests: " +
				strconv.Quote(documents(exposed("web", ""))) + "}"
			w.create(fixtures.Flux + fixtures.StorageClasses)
			w.kubectl("wait", "--for=condition=Established", "crds", "--all")
			w.create(documents(claim("data", "gp3"), claim("precious", "gp3-retain"), mounting("db", "data"), nodePool,
				`{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: flux, `+
					`namespace: default, `+managed+`}, spec: {prune: true}}`))
			w.awaitMade(1, 2, 3) // Two of the instances were the self-managed rolls'.
			w.plant(ec2types.ResourceTypeNetworkInterface, "cluster.k8s.amazonaws.com/name", w.name)
		},
		start: func(w *world, flags ...string) *process { return w.teardown(append(flags, "--volumes", "delete")...) },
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

// lifeFile has one of each thing that a file can hold. Changed, it has one of each way to change them.
func lifeFile(w *world, changed bool) string {
	file := strings.Replace(creatable, "1.34", "1.33", 1) + `bootstrapSelfManagedAddons: false
accessEntries: [{principalArn: ROLE/admin, ` + asAdmin + `}]
awsAuth: {mapRoles: [{rolearn: ROLE/legacy, username: ci, groups: [deployers]}]}
podIdentities: [{namespace: shop, serviceAccount: web, roleArn: ROLE/web}]
fargateProfiles: [{name: serverless, podExecutionRoleArn: ROLE/fargate, selectors: [{namespace: serverless}]}]
patches:
- name: dns
  target: {apiVersion: apps/v1, kind: Deployment, namespace: kube-system, name: coredns}
  apply: {metadata: {annotations: {owner: shop}}}
  restore: {metadata: {annotations: {owner: null}}}
`
	const parts = `nodeGroups: [{name: web, nodeRole: ROLE/node, instanceTypes: [%s], scalingConfig: {minSize: 1, maxSize: 2, desiredSize: 1}}]
addons: [{name: vpc-cni}, %s]
releases: [{name: web, namespace: shop, chart: %s, values: {replicas: %d}, dependsOn: [base]}]
manifests:
- {name: base, namespace: shop, objects: [{apiVersion: v1, kind: Namespace, metadata: {name: shop}}, %s]}
- {name: serverless, namespace: serverless, objects: [{apiVersion: v1, kind: Namespace, metadata: {name: serverless}}, %s]}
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
		w.file("controllers.yaml", fixtures.LoadBalancerController+fixtures.Karpenter) + "}\n" +
		"logging: {clusterLogging: [{types: [audit], enabled: true}]}\ntags: {team: shop}\n"
}
