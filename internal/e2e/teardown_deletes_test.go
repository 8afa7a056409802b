package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const onKarpenter = "nodeSelector: {karpenter.sh/nodepool: spot}"

// recreateContinuously creates an object again whenever it is deleted, as an operator or another cluster's Argo CD
// does.
func recreateContinuously[T any](
	h *harness, manifest string, create func(context.Context, *T, metav1.CreateOptions) (*T, error),
) (stop func()) {
	ctx, cancel := context.WithCancel(h.ctx)
	object, stopped := new(T), make(chan struct{})
	require.NoError(h.t, yaml.Unmarshal([]byte(manifest), object))
	go func() {
		defer close(stopped)
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			_, _ = create(ctx, object, metav1.CreateOptions{}) // Mostly it exists.
		}, 100*time.Millisecond)
	}()
	stop = func() {
		cancel()
		<-stopped
	}
	h.t.Cleanup(stop)
	return stop
}

// setupKarpenterDependents returns a harness whose cluster has a chart hook, CoreDNS and a webhook that run only on
// Karpenter's nodes.
func setupKarpenterDependents(t *testing.T) *harness {
	cluster := basicCluster()
	cluster.Addons = []scenario.Addon{{Name: "aws-ebs-csi-driver"}}
	cluster.Manifests = fixtures.StorageClasses + fixtures.ACK
	h := setupCluster(t, cluster)
	h.writeFile("karpenter.yaml", fixtures.Karpenter)
	chart := h.writeChart("operator", "templates/all.yaml", yamlStream(nodePool, bucket(h.name+"-charted", ""),
		`{apiVersion: batch/v1, kind: Job, metadata: {name: cleanup, annotations: {helm.sh/hook: pre-delete}}, spec: `+
			`{template: {spec: {`+
			onKarpenter+`, restartPolicy: Never, containers: [{name: main, image: cleanup}]}}}}`))
	h.apply(`manifests: [{name: karpenter, path: karpenter.yaml}]
releases: [{name: operator, namespace: default, wait: false, dependsOn: [karpenter],
  chart: ` + chart + `}]`).wantExit(0)
	h.waitForAWSResources(0, 0, 1)
	h.kubectl("-n", "kube-system", "patch", "deployment/coredns", "-p", "spec: {template: {spec: {"+onKarpenter+"}}}")
	h.kubectlApply(yamlStream(strings.Replace(deployment("policy", "policy", 1), "spec: {containers:",
		"spec: {"+onKarpenter+", containers:", 1),
		`{apiVersion: v1, kind: Service, metadata: {name: policy}, spec: {selector: {app: policy}, ports: `+
			`[{port: 443}]}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: policy},
  webhooks: [{name: policy.example.com, sideEffects: None, admissionReviewVersions: [v1],
    clientConfig: {service: {namespace: default, name: policy}},
    rules: [{apiGroups: [apps], apiVersions: [v1], operations: [DELETE], resources: [deployments]}]}]}`))
	return h
}

func TestTeardownDeletesOnlyPlannedObjectsDespiteRecreation(t *testing.T) {
	h := setupKarpenterDependents(t)
	const template = `spec: {storageClassName: gp3, accessModes: [ReadWriteOnce], resources: {requests: ` +
		`{storage: 1Gi}}}`
	h.kubectlApply(yamlStream(claim("precious", "gp3-retain"), bucket(h.name+"-by-hand", ""),
		`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: metrics},
  spec: {selector: {matchLabels: {app: metrics}},
  template: {metadata: {labels: {app: metrics}}, spec: {containers: [{name: main, image: prometheus}]}},
  volumeClaimTemplates: [{metadata: {name: data}, `+template+`}]}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: build}, spec: {containers: [{name: main, image: build}],
  volumes: [{name: work, ephemeral: {volumeClaimTemplate: {`+template+`}}}]}}`))
	// The sandbox runs no controller for ephemeral volumes.
	h.kubectlApply(strings.Replace(claim("build-work", "gp3"), "metadata: {",
		"metadata: {ownerReferences: [{apiVersion: v1, kind: Pod, "+
			"name: build, controller: true, uid: "+h.getField("default", "pod/build", "{.metadata.uid}")+"}], ", 1))
	core := h.adminClient().CoreV1()
	recreateContinuously[corev1.PersistentVolumeClaim](h, claim("db-1", "gp3"),
		core.PersistentVolumeClaims("default").Create)
	recreateContinuously[corev1.Pod](h, `{metadata: {name: db-1}, spec: {containers: [{name: main, image: postgres}],
  volumes: [{name: data, persistentVolumeClaim: {claimName: db-1}}]}}`, core.Pods("default").Create)
	moved := h.createEC2Resource(ec2types.ResourceTypeVolume, "ebs.csi.aws.com/cluster-name", h.name)
	h.waitForAWSResources(0, 4, 1)
	h.kubectl("-n", "kube-system", "rollout", "status", "deployment/coredns")
	h.kubectl("rollout", "status", "deployment/policy")
	precious := h.volumeOf("precious")
	approved := []string{h.volumeOf("db-1"), h.volumeOf("data-metrics-0")}
	options := []string{"--volumes", "delete", "--external-resources", "delete"}

	// The run is held at its first write while an Ingress that its plan does not name is created.
	hold := h.addFault(scenario.Fault{Kind: scenario.Hold, Operation: "CreateTags", Times: 1})
	run := h.teardown(options...)
	hold.waitForHits(1)
	h.kubectlApply(ingress)
	hold.remove()
	run.wantExit(1).wantOutput("withheld the delete of Ingress default/site", "- delete volume "+approved[0],
		"- delete volume "+approved[1],
		"- delete Bucket default/"+h.name+"-charted", "- delete Bucket default/"+h.name+"-by-hand",
		"- delete NodePool spot")
	require.Equal(t, "site", h.getField("default", "ingresses", "{.items[*].metadata.name}"))

	hold = h.addFault(scenario.Fault{
		Kind: scenario.KubeHold, Operation: "PATCH", Resource: "/validatingadmissionpolicies/", Times: 1,
	})
	run = h.teardown(append(options, "-o", "json")...)
	hold.waitForHits(1)
	h.kubectlApply(yamlStream(claim("late", "gp3"), claim("late-precious", "gp3-retain")))
	h.waitForAWSResources(0, 6, 1)
	staying := []string{precious, moved, h.volumeOf("late"), h.volumeOf("late-precious")}
	hold.remove()

	result := run.wantExit(0).decodeRun()
	require.False(t, h.clusterExists())
	require.ElementsMatch(t, staying, h.taggedResources(h.name))
	require.ElementsMatch(t, staying, survivorIDs(result))
	require.Contains(t, survivorNamed(t, result.Survivors, moved).Reason, "--waive 'data-loss:volume "+moved+"'")
	require.Len(t, h.successfulEvents("DeleteBucket"), 2)
	require.Empty(t, h.awsCalls("TerminateInstances", "DeleteVolume"), "the controllers did it all")
	require.Contains(t, h.kubeWrites(), "POST /apis/batch/v1/namespaces/default/jobs", "the hook ran")
	require.Contains(t, h.kubeWrites(), "DELETE /apis/apps/v1/namespaces/kube-system/deployments/karpenter")
}

func TestSweepOfDeletedCluster(t *testing.T) {
	h := setupWorker(t)
	const controller, autoMode = "elbv2.k8s.aws/cluster", "eks:eks-cluster-name"
	unknown := h.createEC2Resource(ec2types.ResourceTypeVolume, "ebs.csi.aws.com/cluster-name", h.name)
	waived := h.createEC2Resource(ec2types.ResourceTypeVolume, "ebs.csi.aws.com/cluster-name", h.name)
	users := []string{
		h.createTargetGroup(autoMode, h.name), h.createTargetGroup(controller, h.name),
		h.createEC2Resource(ec2types.ResourceTypeSecurityGroup, controller, h.name),
		h.createEC2Resource(ec2types.ResourceTypeSecurityGroup, autoMode, h.name),
	}
	h.createTargetGroup(autoMode, h.name, "ingress.eks.amazonaws.com/stack", "default/site")
	h.createEC2Resource(ec2types.ResourceTypeSecurityGroup, controller, h.name, "elbv2.k8s.aws/resource", "backend-sg")
	hidden := h.createEC2Resource(ec2types.ResourceTypeNetworkInterface, autoMode, h.name,
		"sandbox.eksflow.io/managed", "true")
	held := h.createEC2Resource(ec2types.ResourceTypeSecurityGroup, controller, h.name, "service.k8s.aws/stack",
		"default/web")
	must(ec2.NewFromConfig(otherUserConfig()).
		AuthorizeSecurityGroupIngress(h.ctx, &ec2.AuthorizeSecurityGroupIngressInput{
			GroupId: &users[2],
			IpPermissions: []ec2types.IpPermission{
				{IpProtocol: new("-1"), UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: &held}}},
			},
		}))(h)

	result := h.teardown("--volumes", "delete", "--waive", "data-loss:volume "+waived, "--timeout", "sweep=5s", "-o",
		"json").wantExit(6).decodeRun()
	t.Run("it spares users' groups, and volumes that no waiver names", func(t *testing.T) {
		require.ElementsMatch(t, append(users, unknown, held), h.taggedResources(h.name))
		require.ElementsMatch(t, append(users, unknown, held, hidden), survivorIDs(result))
	})
	t.Run("it names what Auto Mode hides and EKS left", func(t *testing.T) {
		require.Contains(t, fmt.Sprint(result.Attention), hidden+": Auto Mode manages it")
		require.Empty(t, h.awsCalls("DeleteNetworkInterface"))
	})
	t.Run("it polls by ID, and lists the region only at its start and end", func(t *testing.T) {
		began := h.awsCalls("DeleteTargetGroup")[0].Time
		lists := slices.DeleteFunc(h.awsCalls("DescribeLoadBalancers"), func(c journal.Call) bool {
			return c.Time.Before(began)
		})
		require.Len(t, lists, 2, "one for each generation of the API")
		require.Contains(t, fmt.Sprint(result.Attention), held+": DependencyViolation")
	})
}
