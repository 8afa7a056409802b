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

func TestClusterMadeWithTheCLIsLeavesNothingAndItsNeighbourLosesNothing(t *testing.T) {
	w := withoutCluster(t)
	neighbour := newWorld(t)
	neighbour.name = w.name + "-staging"
	neighbour.addCluster(busy())
	require.NoError(t, sandbox.control.SetBehavior(w.ctx, w.name, scenario.Behavior{
		ControllerDelay: lasting(2 * time.Second),
	}))
	w.createWithTheAWSCLI("1.34", "aws-ebs-csi-driver")
	w.start("aws", "eks", "update-kubeconfig", "--name", w.name).exits(0)
	w.start("helm", "install", "karpenter", w.chart("karpenter", "templates/all.yaml", fixtures.Karpenter)).exits(0)
	w.start("kubectl", "apply", "-f",
		w.file("controllers.yaml", fixtures.LoadBalancerController+fixtures.StorageClasses)).exits(0)
	w.start("kubectl", "wait", "--for=condition=Established", "crds", "--all").exits(0)
	// The pinned workload's budget, like CoreDNS's, can never be met once nodes go.
	pinned := strings.Replace(deployment("pinned", "app", 1), "spec: {containers:",
		"spec: {nodeSelector: {karpenter.sh/nodepool: spot}, containers:", 1)
	w.start("kubectl", "apply", "-f",
		w.file("app.yaml",
			documents(exposed("web", ""), exposed("old", `sandbox.eksflow.io/classic: "true"`), ingress, gateway,
				claim("data", "gp3"), mounting("db", "data"), nodePool, pinned, budget("pinned", 1),
				`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: dns, namespace: `+
					`kube-system}, spec: `+
					`{minAvailable: 5, selector: {matchLabels: {k8s-app: kube-dns}}}}`))).exits(0)
	w.awaitMade(4, 1, 1)
	w.kubectl("rollout", "status", "deployment/pinned")
	neighbour.awaitMade(1, 1, 1)
	theirs := w.left(neighbour.name)

	w.writesNothing(func() {
		w.eksflow("teardown", w.name, "--dry-run", "--volumes", "delete").exits(0).
			says(w.left(w.name)...).says("Ingress default/site", "Gateway default/edge", "NodePool spot",
			"Delete node group web")
	})
	result := decoded[struct{ Result api.Result }](w.temporal("execute", "TeardownCluster", w.name,
		`{"cluster":{"name":"`+w.name+`","region":"us-west-2","account":"`+account+`"},"confirm":"`+w.name+
			`","volumes":"delete","autoApprove":true}`).exits(0)).Result

	require.Equal(t, api.Done, result.Outcome)
	require.False(t, w.exists())
	require.Empty(t, w.left(w.name))
	require.Empty(t, w.calls("DeleteLoadBalancer", "DeleteVolume", "TerminateInstances"), "the controllers did it all")
	w.requireInOrder("DeleteLoadBalancer", "DeleteVolume", "TerminateInstances", "DeleteAddon", "DeleteNodegroup",
		"DeleteAccessEntry", "DeleteCluster")
	require.True(t, neighbour.exists())
	require.Equal(t, theirs, w.left(neighbour.name))
}

func TestPlainDeletionLeaksAndALaterTeardownSweepsUp(t *testing.T) {
	w := withCluster(t, busy())
	w.awaitMade(1, 1, 1)
	volume := w.volumeOf("data")
	must(w.eks.DeleteNodegroup(w.ctx, &eks.DeleteNodegroupInput{ClusterName: &w.name, NodegroupName: new("base")}))(w)
	eventually(t, "the cluster to go", func() bool {
		_, _ = w.eks.DeleteCluster(w.ctx, &eks.DeleteClusterInput{Name: &w.name}) // Refused until the group is gone.
		return !w.exists()
	})
	leaked := w.left(w.name)
	for _, kind := range []string{"i-", "vol-", "eni-", "sg-", ":loadbalancer/", ":targetgroup/"} {
		require.Contains(t, strings.Join(leaked, " "), kind)
	}

	// Another tool's group refers to the controller's, which then cannot go.
	compute := ec2.NewFromConfig(otherAWSUser())
	holder := w.plant(ec2types.ResourceTypeSecurityGroup)
	held := leaked[slices.IndexFunc(leaked, func(id string) bool { return strings.HasPrefix(id, "sg-") })]
	must(compute.AuthorizeSecurityGroupIngress(w.ctx,
		&ec2.AuthorizeSecurityGroupIngressInput{GroupId: &holder, IpPermissions: []ec2types.IpPermission{
			{IpProtocol: new("-1"), UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: &held}}},
		}}))(w)
	first := w.teardown("--timeout", "sweep=8s", "-o", "json").exits(6).report()
	require.ElementsMatch(t, []string{volume, held}, survivorIDs(first))
	require.ElementsMatch(t, []string{volume, held}, w.left(w.name))
	require.Contains(t, first.Attention[0], held+": DependencyViolation")

	must(compute.DeleteSecurityGroup(w.ctx, &ec2.DeleteSecurityGroupInput{GroupId: &holder}))(w)
	w.teardown("--volumes", "delete").exits(0)
	require.Equal(t, []string{volume}, w.left(w.name), "nothing says any more that its policy was Delete")
	w.teardown("--waive", "data-loss:volume "+volume).exits(0)
	require.Empty(t, w.left(w.name))
	w.writesNothing(func() {
		w.teardown().exits(0).says("There is no cluster " + w.name + " in us-west-2 of account " + account)
	})
}

func TestVolumesFollowThePolicyAndOtherToolsThingsAreOnlyListed(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"keep", "delete"} {
		t.Run(policy, func(t *testing.T) {
			cluster := plain()
			cluster.Addons = []scenario.Addon{{Name: "aws-ebs-csi-driver"}}
			cluster.Manifests = fixtures.StorageClasses + documents(claim("precious", "gp3-retain"))
			w := withCluster(t, cluster)
			chart := w.chart("db", "templates/db.yaml", documents(claim("charted", "gp3"), mounting("db", "charted")))
			w.apply("releases: [{name: db, namespace: default, chart: " + chart + "}]").exits(0)
			w.awaitMade(0, 2, 0)

			owned := "kubernetes.io/cluster/" + w.name
			staying := []string{
				w.volumeOf("precious"), w.plant(ec2types.ResourceTypeSecurityGroup, owned, "owned"),
				w.plant(ec2types.ResourceTypeVolume, owned, "owned"),
				w.plant(ec2types.ResourceTypeInstance, owned, "owned"),
			}
			if policy == "keep" {
				staying = append(staying, w.volumeOf("charted"))
			}
			w.plant(ec2types.ResourceTypeNetworkInterface, "cluster.k8s.amazonaws.com/name", w.name)
			lookalikes := []string{
				w.plant(ec2types.ResourceTypeNetworkInterface, "cluster.k8s.amazonaws.com/name", w.name+"-b"),
				w.plant(ec2types.ResourceTypeVolume, "ebs.csi.aws.com/cluster", "true",
					"ebs.csi.aws.com/cluster-name", w.name+"-b"),
			}

			result := w.teardown("--volumes", policy, "-o", "json").exits(0).report()
			require.ElementsMatch(t, staying, w.left(w.name))
			require.ElementsMatch(t, staying, survivorIDs(result))
			require.ElementsMatch(t, lookalikes, w.left(w.name+"-b"))
			w.writesNothing(func() { w.teardown("--volumes", "delete").exits(0).says(staying...) })
		})
	}
}

func TestKubernetesIsFinishedBeforeAccessOrComputeGoes(t *testing.T) {
	t.Parallel()
	for _, annotated := range []bool{true, false} {
		t.Run("old annotation "+strconv.FormatBool(annotated), func(t *testing.T) {
			w := withoutCluster(t)
			require.NoError(t,
				sandbox.control.SetBehavior(w.ctx, w.name, scenario.Behavior{CoreDNSEC2Annotation: &annotated}))
			w.apply(strings.Replace(fargateOnly,
				"selectors: [{namespace: kube-system}]}", "selectors: [{namespace: kube-system}]},"+
					" {name: b, podExecutionRoleArn: ROLE/fargate, selectors: [{namespace: b}]}, {name: c, "+
					"podExecutionRoleArn: ROLE/fargate, selectors: [{namespace: c}]}", 1) +
				ownEntryAndPatch).exits(0)
			require.Equal(t, 2, strings.Count(w.get("kube-system", "pods", "{..nodeName}"), "fargate-"))

			hold := w.hold("DeleteFargateProfile")
			run := w.teardown()
			hold.awaitHits(1)
			require.Empty(t, w.get("kube-system", "deployment/coredns", "{.metadata.annotations.owner}"),
				"the patch is restored")
			finished := len(w.kubeRequests())
			hold.remove()

			run.exits(0)
			require.Len(t, w.kubeRequests(), finished)
			w.requireInOrder("TagResource", "DeleteFargateProfile", "DeleteAccessEntry", "DeleteCluster")
			entries := w.calls("DeleteAccessEntry")
			require.Equal(t, w.user.ARN, entries[len(entries)-1].Resource)
			require.Equal(t, 1, w.mostAtOnce())
		})
	}
}

func TestGitOpsIsSuspendedAndNeverCascades(t *testing.T) {
	managing := func(object string) string {
		return "annotations: {sandbox.eksflow.io/manifests: " + strconv.Quote(documents(object)) + "}"
	}
	cluster := plain()
	cluster.Manifests = fixtures.LoadBalancerController + fixtures.ArgoCDCRDs + fixtures.Flux + documents(
		`{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: flux, `+
			`namespace: default, `+managing(exposed("by-flux", ""))+`}, spec: {prune: true}}`)
	w := withCluster(t, cluster)
	w.aws("eks", "create-capability", "--cluster-name", w.name, "--capability-name", "argo", "--type", "ARGOCD",
		"--role-arn", roles+"argo", "--delete-propagation-policy", "RETAIN")
	application := func(name, object string) string {
		return `{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: ` + name +
			`, finalizers: [resources-finalizer.argocd.argoproj.io], ` +
			managing(object) + `}, spec: {syncPolicy: {automated: {selfHeal: true}}}}`
	}
	elsewhere := strings.Replace(configMap("elsewhere", "1"), "metadata: {", "metadata: {namespace: default, ", 1)
	w.apply("manifests: [{name: apps, wait: false, objects: [" + application("web", exposed("by-argo", "")) + ", " +
		application("hub", elsewhere) + "]}]").exits(0)
	w.awaitMade(2, 0, 0)

	// An Argo CD in another cluster cannot be suspended from here.
	const tracked = `argocd.argoproj.io/tracking-id: "hub-app:/Service:default/by-hub"`
	create := w.kube().CoreV1().Services("default").Create
	keepCreating[corev1.Service](w, exposed("by-hub", tracked), create)
	// The admission policy lets a chart's hooks through.
	stop := keepCreating[corev1.Service](w, exposed("hook", tracked+", helm.sh/hook: post-install"), create)
	w.awaitMade(4, 0, 0)
	w.teardown().exits(1).says("Service default/hook comes back", "Argo CD application hub-app")
	stop()
	require.Empty(t, w.calls("DeleteCapability", "DeleteNodegroup"))
	eventually(t, "the hub's Service to be let in again", func() bool {
		return strings.Contains(w.kubectl("get", "services"), "by-hub")
	})

	hold := w.hold("DeleteNodegroup")
	run := w.teardown()
	hold.awaitHits(1)
	require.Equal(t, "kubernetes", w.get("default", "services", "{.items[*].metadata.name}"))
	require.Empty(t, w.get("default", "applications", "{.items[*].metadata.name}"))
	require.Equal(t, "1", w.get("default", "configmap/elsewhere", "{.data.key}"))
	hold.remove()
	run.exits(0)
	require.Len(t, w.calls("DeleteCapability"), 1)
	require.Empty(t, w.left(w.name))
}

func TestUnreachableClusterNeedsAWSOnly(t *testing.T) {
	w := withCluster(t, busy())
	w.awaitMade(1, 1, 1)
	volume := w.volumeOf("data")
	w.fault(scenario.Fault{Kind: scenario.KubeRefuse, Cluster: w.name})
	w.writesNothing(func() {
		w.teardown("--timeout", "connect=1s").exits(3).says("cannot reach the Kubernetes API", "--aws-only")
	})

	w.teardown("--aws-only", "--volumes", "delete").exits(0).says("Skipped:", "deleting volumes", volume)
	require.False(t, w.exists())
	w.teardown("--volumes", "delete").exits(0)
	require.Equal(t, []string{volume}, w.left(w.name), "nobody can say any more whether it was Retain")
}

func TestFailedClusterIsDeleted(t *testing.T) {
	w := withoutCluster(t)
	w.fault(scenario.Fault{Kind: scenario.FailOperation, Operation: "CreateCluster"})
	w.apply(creatable).exits(1).says("is FAILED")
	w.apply(creatable).exits(3).says("eksflow teardown")
	w.teardown().exits(0)
	require.False(t, w.exists())
}

func TestGuardsRefuseWithNoDeletes(t *testing.T) {
	cluster := plain()
	cluster.Manifests = documents(exposed("web", ""), `{apiVersion: v1, kind: Pod, metadata: {name: worker-0, `+
		`namespace: default}, spec: {containers: [{name: a, image: a}]}}`)
	w := withCluster(t, cluster)
	w.eksflow("teardown", w.name).exits(2).says("--confirm: is missing")
	w.eksflow("teardown", w.name, "--confirm", "other").exits(3).says("is not the cluster's name")
	w.eksflow("teardown", w.name, "--confirm", w.name, "--yes").exits(3).says("must name its account")
	w.teardown("--account", "210987654321").exits(3).says("expected 210987654321")

	inside := w.with(map[string]string{
		"EKSFLOW_TASK_QUEUE": w.name + "-inside", "KUBERNETES_SERVICE_HOST": "127.0.0.1", "HOSTNAME": "worker-0",
	})
	inside.startWorker()
	inside.teardown().exits(3).says("the worker runs on this cluster")

	waiting := w.eksflow("teardown", w.name, "--confirm", w.name, "-o", "json").exits(4).report()
	must(w.eks.UpdateClusterConfig(w.ctx, &eks.UpdateClusterConfigInput{Name: &w.name, DeletionProtection: new(true)}))(
		w)
	w.awaitEvent("UpdateClusterConfig", journal.Successful)
	w.teardown().exits(3).says("deletion protection is on")

	require.NoError(t, sandbox.control.RemoveCluster(w.ctx, w.name))
	w.addCluster(cluster)
	w.eksflow("approve", "--workflow-id", waiting.WorkflowID).exits(3).says("made again since this run began")
	require.Empty(t, w.writes())
	require.Empty(t, w.kubeWrites())
}

func TestStuckDeletionIsNamedAndStrippedOnlyByConsent(t *testing.T) {
	cluster := plain()
	cluster.Manifests = documents(strings.Replace(exposed("web", ""), "annotations:",
		"finalizers: [example.com/never], annotations:", 1))
	w := withCluster(t, cluster)
	var up atomic.Bool
	w.create(webhook(t, &up, "DELETE", "services"))
	eventually(t, "the webhook to take effect", func() bool {
		return w.kube().CoreV1().Services("default").
			Delete(w.ctx, "web", metav1.DeleteOptions{DryRun: []string{"All"}}) != nil
	})

	w.teardown("--timeout", "cleanup=2s").exits(1).says("Service default/web",
		`failed calling webhook "policy.example.com"`)
	up.Store(true)
	w.teardown("--timeout", "cleanup=4s,finalizer=1s").exits(1).
		says("Service default/web (held by finalizer example.com/never)")
	require.Empty(t, w.writes())
	w.teardown("--timeout", "finalizer=1s", "--strip-finalizers").exits(0)
	require.False(t, w.exists())
}

func TestWorkerKilledInEveryStageOfATeardown(t *testing.T) {
	cluster := busy()
	cluster.Manifests = fixtures.LoadBalancerController + fixtures.StorageClasses + fixtures.Flux +
		documents(exposed("web", ""), claim("data", "gp3"), claim("precious", "gp3-retain"),
			`{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: flux, namespace: `+
				`default}, spec: {}}`)
	w := withCluster(t, cluster)
	// eksflow installs Karpenter here, so its nodes must go before it does.
	w.file("karpenter.yaml", fixtures.Karpenter)
	w.apply(`podIdentities: [{namespace: a, serviceAccount: b, roleArn: ROLE/pod}]
manifests:
  - {name: karpenter, path: karpenter.yaml}
  - {name: pool, dependsOn: [karpenter], objects: [` + nodePool + `]}`).exits(0)
	w.awaitMade(1, 2, 1)
	precious := w.volumeOf("precious")
	w.plant(ec2types.ResourceTypeNetworkInterface, "cluster.k8s.amazonaws.com/name", w.name)

	var stops []fault
	for _, stop := range []scenario.Fault{
		{Kind: scenario.HangReply, Operation: "DescribeCluster"},
		{Kind: scenario.HangReply, Operation: "CreateTags"},
		{Kind: scenario.KubeHold, Operation: "DELETE", Resource: "/services/"},
		{Kind: scenario.KubeHold, Operation: "DELETE", Resource: "/persistentvolumeclaims/"},
		{Kind: scenario.KubeHold, Operation: "DELETE", Resource: "/deployments/karpenter"},
		{Kind: scenario.HangReply, Operation: "DeleteNodegroup"},
		{Kind: scenario.HangReply, Operation: "DeleteAccessEntry", Resource: w.user.ARN},
		{Kind: scenario.HangReply, Operation: "DeleteCluster"},
		{Kind: scenario.HangReply, Operation: "DeleteNetworkInterface"},
	} {
		stop.Times = 1
		stops = append(stops, w.fault(stop))
	}
	run := w.teardown("--volumes", "delete", "-o", "json")
	for _, stop := range stops {
		stop.awaitHits(1)
		w.worker.stop(syscall.SIGKILL)
		w.startWorker()
	}

	require.Equal(t, []string{precious}, survivorIDs(run.exits(0).report()))
	require.Equal(t, []string{precious}, w.left(w.name))
	require.False(t, w.exists())
	w.requireInOrder("CreateTags", "DeleteLoadBalancer", "DeleteVolume", "TerminateInstances", "TagResource",
		"DeleteAddon", "DeleteNodegroup",
		"DeletePodIdentityAssociation", "DeleteAccessEntry", "DeleteCluster", "DeleteNetworkInterface")
	require.Len(t, w.calls("DeleteAddon", "DeleteNodegroup", "DeleteCluster"), 3)
}

func TestRerunAfterCleaningNeedsNoKubernetesAccessUnlessTheClusterWasUsedSince(t *testing.T) {
	w := withCluster(t, plain())
	w.fault(scenario.Fault{
		Kind: scenario.Error, Operation: "DeleteCluster", Times: 1, Status: 403, Code: "AccessDeniedException",
	})
	w.teardown().exits(1).says("DeleteCluster was denied")
	w.upgrade("1.34").exits(2).says("does not know " + w.user.ARN)

	// The tag stays when the cluster is used again, and must then count for nothing.
	node := w.plant(ec2types.ResourceTypeInstance, "kubernetes.io/cluster/"+w.name, "owned")
	volume := w.plant(ec2types.ResourceTypeVolume, "ebs.csi.aws.com/cluster-name", w.name)
	w.writesNothing(func() {
		w.teardown("--volumes", "delete").exits(3).says("instance "+node+", and may have been used since", "--aws-only")
		w.teardown("--aws-only", "--dry-run").exits(0).says("Tag every volume of the cluster as kept", "Would skip:")
	})
	must(ec2.NewFromConfig(otherAWSUser()).
		TerminateInstances(w.ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{node}}))(w)

	require.Empty(t, w.teardown("--volumes", "delete", "-o", "json").exits(0).report().Skipped)
	require.Equal(t, []string{volume}, w.left(w.name))
	require.False(t, w.exists())
}

func TestControllerOutlivesTheObjectsThatItMustFinalize(t *testing.T) {
	w := withCluster(t, plain())
	// By dependsOn alone, the controller would be removed first.
	w.apply(`manifests:
  - {name: widget, objects: [` + crd("widgets", "w") +
		`, {apiVersion: example.com/v1, kind: Kwidgets, metadata: {name: one, finalizers: [example.com/clean]}}]}
  - {name: controller, dependsOn: [widget], objects: [` + deployment("controller", "controller", 1) + `]}`).exits(0)

	run := w.teardown("--external-resources", "delete").
		says("Kwidgets default/one (held by finalizer example.com/clean)")
	require.Equal(t, "1", w.get("default", "deployment/controller", "{.status.readyReplicas}"))
	w.kubectl("patch", "widgets/one", "--type", "merge", "-p", `{"metadata":{"finalizers":null}}`)
	run.exits(0)
	require.False(t, w.exists())
}
