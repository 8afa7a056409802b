package e2e_test

import (
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestTeardownLeavesNothingAndSparesOtherClusters(t *testing.T) {
	h := setupWorker(t)
	neighbour := newHarness(t)
	neighbour.name = h.name + "-staging"
	neighbour.addCluster(clusterWithAWSResources())
	require.NoError(t, sandbox.control.SetBehavior(h.ctx, h.name, scenario.Behavior{
		ControllerDelay: duration(2 * time.Second),
	}))
	h.createWithAWSCLI("1.34", "aws-ebs-csi-driver")
	h.start("aws", "eks", "update-kubeconfig", "--name", h.name).wantExit(0)
	h.start("helm", "install", "karpenter", h.writeChart("karpenter", "templates/all.yaml", fixtures.Karpenter)).
		wantExit(0)
	h.start("kubectl", "apply", "-f",
		h.writeFile("controllers.yaml", fixtures.LoadBalancerController+fixtures.StorageClasses)).wantExit(0)
	h.start("kubectl", "wait", "--for=condition=Established", "crds", "--all").wantExit(0)
	// The pinned workload's budget, like CoreDNS's, can never be met once nodes go.
	pinned := strings.Replace(deployment("pinned", "app", 1), "spec: {containers:",
		"spec: {nodeSelector: {karpenter.sh/nodepool: spot}, containers:", 1)
	h.start("kubectl", "apply", "-f",
		h.writeFile("app.yaml",
			yamlStream(loadBalancerService("web", ""), loadBalancerService("old", `sandbox.eksflow.io/classic: "true"`),
				ingress, gateway,
				claim("data", "gp3"), deploymentMounting("db", "data"), nodePool, pinned, pdb("pinned", 1),
				`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: dns, namespace: `+
					`kube-system}, spec: `+
					`{minAvailable: 5, selector: {matchLabels: {k8s-app: kube-dns}}}}`))).wantExit(0)
	h.waitForAWSResources(4, 1, 1)
	h.kubectl("rollout", "status", "deployment/pinned")
	neighbour.waitForAWSResources(1, 1, 1)
	theirs := h.taggedResources(neighbour.name)

	h.requireNoWrites(func() {
		h.eksflow("teardown", h.name, "--dry-run", "--volumes", "delete").wantExit(0).
			wantOutput(h.taggedResources(h.name)...).wantOutput("Ingress default/site", "Gateway default/edge",
			"NodePool spot",
			"Delete node group web")
	})
	result := decodeStdout[struct{ Result api.Result }](h.temporal("execute", "TeardownCluster", h.name,
		`{"cluster":{"name":"`+h.name+`","region":"us-west-2","account":"`+account+`"},"confirm":"`+h.name+
			`","volumes":"delete","autoApprove":true}`).wantExit(0)).Result

	require.Equal(t, api.OutcomeDone, result.Outcome)
	require.False(t, h.clusterExists())
	require.Empty(t, h.taggedResources(h.name))
	require.Empty(t, h.awsCalls("DeleteLoadBalancer", "DeleteVolume", "TerminateInstances"),
		"the controllers did it all")
	h.requireOperationOrder("DeleteLoadBalancer", "DeleteVolume", "TerminateInstances", "DeleteAddon",
		"DeleteNodegroup",
		"DeleteAccessEntry", "DeleteCluster")
	require.True(t, neighbour.clusterExists())
	require.Equal(t, theirs, h.taggedResources(neighbour.name))
}

func TestPlainDeletionLeaksAndALaterTeardownSweepsUp(t *testing.T) {
	h := setupCluster(t, clusterWithAWSResources())
	h.waitForAWSResources(1, 1, 1)
	volume := h.volumeOf("data")
	must(h.eks.DeleteNodegroup(h.ctx, &eks.DeleteNodegroupInput{ClusterName: &h.name, NodegroupName: new("base")}))(h)
	eventually(t, "the cluster to go", func() bool {
		_, _ = h.eks.DeleteCluster(h.ctx, &eks.DeleteClusterInput{Name: &h.name}) // Refused until the group is gone.
		return !h.clusterExists()
	})
	leaked := h.taggedResources(h.name)
	for _, kind := range []string{"i-", "vol-", "eni-", "sg-", ":loadbalancer/", ":targetgroup/"} {
		require.Contains(t, strings.Join(leaked, " "), kind)
	}

	// Another tool's group refers to the controller's, which then cannot go.
	compute := ec2.NewFromConfig(otherUserConfig())
	holder := h.createEC2Resource(ec2types.ResourceTypeSecurityGroup)
	held := leaked[slices.IndexFunc(leaked, func(id string) bool { return strings.HasPrefix(id, "sg-") })]
	must(compute.AuthorizeSecurityGroupIngress(h.ctx,
		&ec2.AuthorizeSecurityGroupIngressInput{GroupId: &holder, IpPermissions: []ec2types.IpPermission{
			{IpProtocol: new("-1"), UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: &held}}},
		}}))(h)
	first := h.teardown("--timeout", "sweep=8s", "-o", "json").wantExit(6).decodeRun()
	require.ElementsMatch(t, []string{volume, held}, survivorIDs(first))
	require.ElementsMatch(t, []string{volume, held}, h.taggedResources(h.name))
	require.Contains(t, first.Attention[0], held+": DependencyViolation")

	must(compute.DeleteSecurityGroup(h.ctx, &ec2.DeleteSecurityGroupInput{GroupId: &holder}))(h)
	h.teardown("--volumes", "delete").wantExit(0)
	require.Equal(t, []string{volume}, h.taggedResources(h.name), "nothing says any more that its policy was Delete")
	h.teardown("--waive", "data-loss:volume "+volume).wantExit(0)
	require.Empty(t, h.taggedResources(h.name))
	h.requireNoWrites(func() {
		h.teardown().wantExit(0).wantOutput("There is no cluster " + h.name + " in us-west-2 of account " + account)
	})
}

func TestVolumesFollowThePolicyAndForeignResourcesAreOnlyListed(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"keep", "delete"} {
		t.Run(policy, func(t *testing.T) {
			cluster := basicCluster()
			cluster.Addons = []scenario.Addon{{Name: "aws-ebs-csi-driver"}}
			cluster.Manifests = fixtures.StorageClasses + yamlStream(claim("precious", "gp3-retain"))
			h := setupCluster(t, cluster)
			chart := h.writeChart("db", "templates/db.yaml",
				yamlStream(claim("charted", "gp3"), deploymentMounting("db", "charted")))
			h.apply("releases: [{name: db, namespace: default, chart: " + chart + "}]").wantExit(0)
			h.waitForAWSResources(0, 2, 0)

			owned := "kubernetes.io/cluster/" + h.name
			staying := []string{
				h.volumeOf("precious"), h.createEC2Resource(ec2types.ResourceTypeSecurityGroup, owned, "owned"),
				h.createEC2Resource(ec2types.ResourceTypeVolume, owned, "owned"),
				h.createEC2Resource(ec2types.ResourceTypeInstance, owned, "owned"),
			}
			if policy == "keep" {
				staying = append(staying, h.volumeOf("charted"))
			}
			h.createEC2Resource(ec2types.ResourceTypeNetworkInterface, "cluster.k8s.amazonaws.com/name", h.name)
			lookalikes := []string{
				h.createEC2Resource(ec2types.ResourceTypeNetworkInterface,
					"cluster.k8s.amazonaws.com/name", h.name+"-b"),
				h.createEC2Resource(ec2types.ResourceTypeVolume, "ebs.csi.aws.com/cluster", "true",
					"ebs.csi.aws.com/cluster-name", h.name+"-b"),
			}

			result := h.teardown("--volumes", policy, "-o", "json").wantExit(0).decodeRun()
			require.ElementsMatch(t, staying, h.taggedResources(h.name))
			require.ElementsMatch(t, staying, survivorIDs(result))
			require.ElementsMatch(t, lookalikes, h.taggedResources(h.name+"-b"))
			h.requireNoWrites(func() { h.teardown("--volumes", "delete").wantExit(0).wantOutput(staying...) })
		})
	}
}

func TestKubernetesCleanupPrecedesDeletingAccessAndCompute(t *testing.T) {
	t.Parallel()
	for _, annotated := range []bool{true, false} {
		t.Run("old annotation "+strconv.FormatBool(annotated), func(t *testing.T) {
			h := setupWorker(t)
			require.NoError(t,
				sandbox.control.SetBehavior(h.ctx, h.name, scenario.Behavior{CoreDNSEC2Annotation: &annotated}))
			h.apply(strings.Replace(fargateOnly,
				"selectors: [{namespace: kube-system}]}", "selectors: [{namespace: kube-system}]},"+
					" {name: b, podExecutionRoleArn: ROLE/fargate, selectors: [{namespace: b}]}, {name: c, "+
					"podExecutionRoleArn: ROLE/fargate, selectors: [{namespace: c}]}", 1) +
				ownEntryAndPatch).wantExit(0)
			require.Equal(t, 2, strings.Count(h.getField("kube-system", "pods", "{..nodeName}"), "fargate-"))

			hold := h.holdOperation("DeleteFargateProfile")
			run := h.teardown()
			hold.waitForHits(1)
			require.Empty(t, h.getField("kube-system", "deployment/coredns", "{.metadata.annotations.owner}"),
				"the patch is restored")
			finished := len(h.kubeRequests())
			hold.remove()

			run.wantExit(0)
			require.Len(t, h.kubeRequests(), finished)
			h.requireOperationOrder("TagResource", "DeleteFargateProfile", "DeleteAccessEntry", "DeleteCluster")
			entries := h.awsCalls("DeleteAccessEntry")
			require.Equal(t, h.user.ARN, entries[len(entries)-1].Resource)
			require.Equal(t, 1, h.maxConcurrentOperations())
		})
	}
}

func TestGitOpsIsSuspendedAndNeverCascades(t *testing.T) {
	managing := func(object string) string {
		return "annotations: {sandbox.eksflow.io/manifests: " + strconv.Quote(yamlStream(object)) + "}"
	}
	cluster := basicCluster()
	cluster.Manifests = fixtures.LoadBalancerController + fixtures.ArgoCDCRDs + fixtures.Flux + yamlStream(
		`{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: flux, `+
			`namespace: default, `+managing(loadBalancerService("by-flux", ""))+`}, spec: {prune: true}}`)
	h := setupCluster(t, cluster)
	h.aws("eks", "create-capability", "--cluster-name", h.name, "--capability-name", "argo", "--type", "ARGOCD",
		"--role-arn", rolePrefix+"argo", "--delete-propagation-policy", "RETAIN")
	application := func(name, object string) string {
		return `{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: ` + name +
			`, finalizers: [resources-finalizer.argocd.argoproj.io], ` +
			managing(object) + `}, spec: {syncPolicy: {automated: {selfHeal: true}}}}`
	}
	elsewhere := strings.Replace(configMap("elsewhere", "1"), "metadata: {", "metadata: {namespace: default, ", 1)
	h.apply("manifests: [{name: apps, wait: false, objects: [" +
		application("web", loadBalancerService("by-argo", "")) + ", " +
		application("hub", elsewhere) + "]}]").wantExit(0)
	h.waitForAWSResources(2, 0, 0)

	// An Argo CD in another cluster cannot be suspended from here.
	const tracked = `argocd.argoproj.io/tracking-id: "hub-app:/Service:default/by-hub"`
	create := h.adminClient().CoreV1().Services("default").Create
	recreateContinuously[corev1.Service](h, loadBalancerService("by-hub", tracked), create)
	// The admission policy lets a chart's hooks through.
	stop := recreateContinuously[corev1.Service](h,
		loadBalancerService("hook", tracked+", helm.sh/hook: post-install"), create)
	h.waitForAWSResources(4, 0, 0)
	h.teardown().wantExit(1).wantOutput("Service default/hook comes back", "Argo CD application hub-app")
	stop()
	require.Empty(t, h.awsCalls("DeleteCapability", "DeleteNodegroup"))
	eventually(t, "the hub's Service to be let in again", func() bool {
		return strings.Contains(h.kubectl("get", "services"), "by-hub")
	})

	hold := h.holdOperation("DeleteNodegroup")
	run := h.teardown()
	hold.waitForHits(1)
	require.Equal(t, "kubernetes", h.getField("default", "services", "{.items[*].metadata.name}"))
	require.Empty(t, h.getField("default", "applications", "{.items[*].metadata.name}"))
	require.Equal(t, "1", h.getField("default", "configmap/elsewhere", "{.data.key}"))
	hold.remove()
	run.wantExit(0)
	require.Len(t, h.awsCalls("DeleteCapability"), 1)
	require.Empty(t, h.taggedResources(h.name))
}

func TestUnreachableClusterNeedsAWSOnly(t *testing.T) {
	h := setupCluster(t, clusterWithAWSResources())
	h.waitForAWSResources(1, 1, 1)
	volume := h.volumeOf("data")
	h.addFault(scenario.Fault{Kind: scenario.KubeRefuse, Cluster: h.name})
	h.requireNoWrites(func() {
		h.teardown("--timeout", "connect=1s").wantExit(3).wantOutput("cannot reach the Kubernetes API", "--aws-only")
	})

	h.teardown("--aws-only", "--volumes", "delete").wantExit(0).wantOutput("Skipped:", "deleting volumes", volume)
	require.False(t, h.clusterExists())
	h.teardown("--volumes", "delete").wantExit(0)
	require.Equal(t, []string{volume}, h.taggedResources(h.name), "nobody can say any more whether it was Retain")
}

func TestFailedClusterIsDeleted(t *testing.T) {
	h := setupWorker(t)
	h.addFault(scenario.Fault{Kind: scenario.FailOperation, Operation: "CreateCluster"})
	h.apply(newClusterFields).wantExit(1).wantOutput("is FAILED")
	h.apply(newClusterFields).wantExit(3).wantOutput("eksflow teardown")
	h.teardown().wantExit(0)
	require.False(t, h.clusterExists())
}

func TestGuardsRefuseWithNoDeletes(t *testing.T) {
	cluster := basicCluster()
	cluster.Manifests = yamlStream(loadBalancerService("web", ""), `{apiVersion: v1, kind: Pod,
  metadata: {name: worker-0, `+
		`namespace: default}, spec: {containers: [{name: a, image: a}]}}`)
	h := setupCluster(t, cluster)
	h.eksflow("teardown", h.name).wantExit(2).wantOutput("--confirm: is missing")
	h.eksflow("teardown", h.name, "--confirm", "other").wantExit(3).wantOutput("is not the cluster's name")
	h.eksflow("teardown", h.name, "--confirm", h.name, "--yes").wantExit(3).wantOutput("must name its account")
	h.teardown("--account", "210987654321").wantExit(3).wantOutput("expected 210987654321")

	inside := h.withEnv(map[string]string{
		"EKSFLOW_TASK_QUEUE": h.name + "-inside", "KUBERNETES_SERVICE_HOST": "127.0.0.1", "HOSTNAME": "worker-0",
	})
	inside.startWorker()
	inside.teardown().wantExit(3).wantOutput("the worker runs on this cluster")

	waiting := h.eksflow("teardown", h.name, "--confirm", h.name, "-o", "json").wantExit(4).decodeRun()
	protect := &eks.UpdateClusterConfigInput{Name: &h.name, DeletionProtection: new(true)}
	must(h.eks.UpdateClusterConfig(h.ctx, protect))(h)
	h.waitForEvent("UpdateClusterConfig", journal.Successful)
	h.teardown().wantExit(3).wantOutput("deletion protection is on")

	require.NoError(t, sandbox.control.RemoveCluster(h.ctx, h.name))
	h.addCluster(cluster)
	h.eksflow("approve", "--workflow-id", waiting.WorkflowID).wantExit(3).wantOutput("made again since this run began")
	require.Empty(t, h.awsWrites())
	require.Empty(t, h.kubeWrites())
}

func TestStuckDeletionIsNamedAndStrippedOnlyByConsent(t *testing.T) {
	cluster := basicCluster()
	cluster.Manifests = yamlStream(strings.Replace(loadBalancerService("web", ""), "annotations:",
		"finalizers: [example.com/never], annotations:", 1))
	h := setupCluster(t, cluster)
	var up atomic.Bool
	h.kubectlApply(startWebhook(t, &up, "DELETE", "services"))
	eventually(t, "the webhook to take effect", func() bool {
		return h.adminClient().CoreV1().Services("default").
			Delete(h.ctx, "web", metav1.DeleteOptions{DryRun: []string{"All"}}) != nil
	})

	h.teardown("--timeout", "cleanup=2s").wantExit(1).wantOutput("Service default/web",
		`failed calling webhook "policy.example.com"`)
	up.Store(true)
	h.teardown("--timeout", "cleanup=4s,finalizer=1s").wantExit(1).
		wantOutput("Service default/web (held by finalizer example.com/never)")
	require.Empty(t, h.awsWrites())
	h.teardown("--timeout", "finalizer=1s", "--strip-finalizers").wantExit(0)
	require.False(t, h.clusterExists())
}

func TestWorkerKilledInEveryStageOfATeardown(t *testing.T) { runEarly(t, testTeardownWithKills) }

func testTeardownWithKills(t *testing.T) {
	cluster := clusterWithAWSResources()
	cluster.Manifests = fixtures.LoadBalancerController + fixtures.StorageClasses + fixtures.Flux +
		yamlStream(loadBalancerService("web", ""), claim("data", "gp3"), claim("precious", "gp3-retain"),
			`{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: flux, namespace: `+
				`default}, spec: {}}`)
	h := newHarness(t)
	h.addCluster(cluster)
	h.startWorker()
	// eksflow installs Karpenter here, so its nodes must go before it does.
	h.writeFile("karpenter.yaml", fixtures.Karpenter)
	h.apply(`podIdentities: [{namespace: a, serviceAccount: b, roleArn: ROLE/pod}]
manifests:
  - {name: karpenter, path: karpenter.yaml}
  - {name: pool, dependsOn: [karpenter], objects: [` + nodePool + `]}`).wantExit(0)
	h.waitForAWSResources(1, 2, 1)
	precious := h.volumeOf("precious")
	h.createEC2Resource(ec2types.ResourceTypeNetworkInterface, "cluster.k8s.amazonaws.com/name", h.name)

	var stops []injectedFault
	for _, stop := range []scenario.Fault{
		{Kind: scenario.HangReply, Operation: "DescribeCluster"},
		{Kind: scenario.HangReply, Operation: "CreateTags"},
		{Kind: scenario.KubeHold, Operation: "DELETE", Resource: "/services/"},
		{Kind: scenario.KubeHold, Operation: "DELETE", Resource: "/persistentvolumeclaims/"},
		{Kind: scenario.KubeHold, Operation: "DELETE", Resource: "/deployments/karpenter"},
		{Kind: scenario.HangReply, Operation: "DeleteNodegroup"},
		{Kind: scenario.HangReply, Operation: "DeleteAccessEntry", Resource: h.user.ARN},
		{Kind: scenario.HangReply, Operation: "DeleteCluster"},
		{Kind: scenario.HangReply, Operation: "DeleteNetworkInterface"},
	} {
		stop.Times = 1
		stops = append(stops, h.addFault(stop))
	}
	run := h.teardown("--volumes", "delete", "-o", "json")
	for _, stop := range stops {
		stop.waitForHits(1)
		h.worker.stop(syscall.SIGKILL)
		h.startWorker()
	}

	require.Equal(t, []string{precious}, survivorIDs(run.wantExit(0).decodeRun()))
	require.Equal(t, []string{precious}, h.taggedResources(h.name))
	require.False(t, h.clusterExists())
	h.requireOperationOrder("CreateTags", "DeleteLoadBalancer", "DeleteVolume", "TerminateInstances", "TagResource",
		"DeleteAddon", "DeleteNodegroup",
		"DeletePodIdentityAssociation", "DeleteAccessEntry", "DeleteCluster", "DeleteNetworkInterface")
	require.Len(t, h.awsCalls("DeleteAddon", "DeleteNodegroup", "DeleteCluster"), 3)
}

func TestRerunAfterCleaningNeedsNoKubernetesAccessUnlessTheClusterWasUsedSince(t *testing.T) {
	h := setupCluster(t, basicCluster())
	h.addFault(scenario.Fault{
		Kind: scenario.Error, Operation: "DeleteCluster", Times: 1, Status: 403, Code: "AccessDeniedException",
	})
	h.teardown().wantExit(1).wantOutput("DeleteCluster was denied")
	h.upgrade("1.34").wantExit(2).wantOutput("does not know " + h.user.ARN)

	// The tag stays when the cluster is used again, and must then be ignored.
	node := h.createEC2Resource(ec2types.ResourceTypeInstance, "kubernetes.io/cluster/"+h.name, "owned")
	volume := h.createEC2Resource(ec2types.ResourceTypeVolume, "ebs.csi.aws.com/cluster-name", h.name)
	h.requireNoWrites(func() {
		h.teardown("--volumes", "delete").wantExit(3).
			wantOutput("instance "+node+", and may have been used since", "--aws-only")
		h.teardown("--aws-only", "--dry-run").wantExit(0).
			wantOutput("Tag every volume of the cluster as kept", "Would skip:")
	})
	must(ec2.NewFromConfig(otherUserConfig()).
		TerminateInstances(h.ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{node}}))(h)

	require.Empty(t, h.teardown("--volumes", "delete", "-o", "json").wantExit(0).decodeRun().Skipped)
	require.Equal(t, []string{volume}, h.taggedResources(h.name))
	require.False(t, h.clusterExists())
}

func TestControllerOutlivesTheObjectsThatItMustFinalize(t *testing.T) {
	h := setupCluster(t, basicCluster())
	// By dependsOn alone, the controller would be removed first.
	h.apply(`manifests:
  - {name: widget, objects: [` + crd("widgets", "w") +
		`, {apiVersion: example.com/v1, kind: Kwidgets, metadata: {name: one, finalizers: [example.com/clean]}}]}
  - {name: controller, dependsOn: [widget], objects: [` + deployment("controller", "controller", 1) + `]}`).wantExit(0)

	run := h.teardown("--external-resources", "delete").
		wantOutput("Kwidgets default/one (held by finalizer example.com/clean)")
	require.Equal(t, "1", h.getField("default", "deployment/controller", "{.status.readyReplicas}"))
	h.kubectl("patch", "widgets/one", "--type", "merge", "-p", `{"metadata":{"finalizers":null}}`)
	run.wantExit(0)
	require.False(t, h.clusterExists())
}
