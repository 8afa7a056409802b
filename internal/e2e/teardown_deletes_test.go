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

// keepCreating makes an object again whenever it is gone, as an operator or another cluster's Argo CD does.
func keepCreating[T any](
	w *world, manifest string, create func(context.Context, *T, metav1.CreateOptions) (*T, error),
) (stop func()) {
	ctx, cancel := context.WithCancel(w.ctx)
	object, stopped := new(T), make(chan struct{})
	require.NoError(w.t, yaml.Unmarshal([]byte(manifest), object))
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
	w.t.Cleanup(stop)
	return stop
}

// withEverythingOnKarpenter has a chart's hook, CoreDNS and a webhook that can run only on Karpenter's nodes.
func withEverythingOnKarpenter(t *testing.T) *world {
	cluster := plain()
	cluster.Addons = []scenario.Addon{{Name: "aws-ebs-csi-driver"}}
	cluster.Manifests = fixtures.StorageClasses + fixtures.ACK
	w := withCluster(t, cluster)
	w.file("karpenter.yaml", fixtures.Karpenter)
	chart := w.chart("operator", "templates/all.yaml", documents(nodePool, bucket(w.name+"-charted", ""),
		`{apiVersion: batch/v1, kind: Job, metadata: {name: cleanup, annotations: {helm.sh/hook: pre-delete}}, spec: `+
			`{template: {spec: {`+
			onKarpenter+`, restartPolicy: Never, containers: [{name: main, image: cleanup}]}}}}`))
	w.apply(`manifests: [{name: karpenter, path: karpenter.yaml}]
releases: [{name: operator, namespace: default, wait: false, dependsOn: [karpenter], chart: ` + chart + `}]`).exits(0)
	w.awaitMade(0, 0, 1)
	w.kubectl("-n", "kube-system", "patch", "deployment/coredns", "-p", "spec: {template: {spec: {"+onKarpenter+"}}}")
	w.create(documents(strings.Replace(deployment("policy", "policy", 1), "spec: {containers:",
		"spec: {"+onKarpenter+", containers:", 1),
		`{apiVersion: v1, kind: Service, metadata: {name: policy}, spec: {selector: {app: policy}, ports: `+
			`[{port: 443}]}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: policy},
  webhooks: [{name: policy.example.com, sideEffects: None, admissionReviewVersions: [v1],
    clientConfig: {service: {namespace: default, name: policy}},
    rules: [{apiGroups: [apps], apiVersions: [v1], operations: [DELETE], resources: [deployments]}]}]}`))
	return w
}

func TestTeardownDeletesOnlyWhatItsPlanNamesWhileOthersMakeItAgain(t *testing.T) {
	w := withEverythingOnKarpenter(t)
	const template = `spec: {storageClassName: gp3, accessModes: [ReadWriteOnce], resources: {requests: ` +
		`{storage: 1Gi}}}`
	w.create(documents(claim("precious", "gp3-retain"), bucket(w.name+"-by-hand", ""),
		`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: metrics}, spec: {selector: {matchLabels: {app: metrics}},
  template: {metadata: {labels: {app: metrics}}, spec: {containers: [{name: main, image: prometheus}]}},
  volumeClaimTemplates: [{metadata: {name: data}, `+template+`}]}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: build}, spec: {containers: [{name: main, image: build}],
  volumes: [{name: work, ephemeral: {volumeClaimTemplate: {`+template+`}}}]}}`))
	// The sandbox runs no controller for ephemeral volumes.
	w.create(strings.Replace(claim("build-work", "gp3"), "metadata: {",
		"metadata: {ownerReferences: [{apiVersion: v1, kind: Pod, "+
			"name: build, controller: true, uid: "+w.get("default", "pod/build", "{.metadata.uid}")+"}], ", 1))
	core := w.kube().CoreV1()
	keepCreating[corev1.PersistentVolumeClaim](w, claim("db-1", "gp3"), core.PersistentVolumeClaims("default").Create)
	keepCreating[corev1.Pod](w, `{metadata: {name: db-1}, spec: {containers: [{name: main, image: postgres}],
  volumes: [{name: data, persistentVolumeClaim: {claimName: db-1}}]}}`, core.Pods("default").Create)
	moved := w.plant(ec2types.ResourceTypeVolume, "ebs.csi.aws.com/cluster-name", w.name)
	w.awaitMade(0, 4, 1)
	w.kubectl("-n", "kube-system", "rollout", "status", "deployment/coredns")
	w.kubectl("rollout", "status", "deployment/policy")
	precious := w.volumeOf("precious")
	approved := []string{w.volumeOf("db-1"), w.volumeOf("data-metrics-0")}
	options := []string{"--volumes", "delete", "--external-resources", "delete"}

	// The run stands at its first write while an Ingress that its plan does not name is made.
	hold := w.fault(scenario.Fault{Kind: scenario.Hold, Operation: "CreateTags", Times: 1})
	run := w.teardown(options...)
	hold.awaitHits(1)
	w.create(ingress)
	hold.remove()
	run.exits(1).says("withheld the delete of Ingress default/site", "- delete volume "+approved[0],
		"- delete volume "+approved[1],
		"- delete Bucket default/"+w.name+"-charted", "- delete Bucket default/"+w.name+"-by-hand",
		"- delete NodePool spot")
	require.Equal(t, "site", w.get("default", "ingresses", "{.items[*].metadata.name}"))

	hold = w.fault(scenario.Fault{
		Kind: scenario.KubeHold, Operation: "PATCH", Resource: "/validatingadmissionpolicies/", Times: 1,
	})
	run = w.teardown(append(options, "-o", "json")...)
	hold.awaitHits(1)
	w.create(documents(claim("late", "gp3"), claim("late-precious", "gp3-retain")))
	w.awaitMade(0, 6, 1)
	staying := []string{precious, moved, w.volumeOf("late"), w.volumeOf("late-precious")}
	hold.remove()

	result := run.exits(0).report()
	require.False(t, w.exists())
	require.ElementsMatch(t, staying, w.left(w.name))
	require.ElementsMatch(t, staying, survivorIDs(result))
	require.Contains(t, survivorNamed(t, result.Survivors, moved).Reason, "--waive 'data-loss:volume "+moved+"'")
	require.Len(t, w.made("DeleteBucket"), 2)
	require.Empty(t, w.calls("TerminateInstances", "DeleteVolume"), "the controllers did it all")
	require.Contains(t, w.kubeWrites(), "POST /apis/batch/v1/namespaces/default/jobs", "the hook ran")
	require.Contains(t, w.kubeWrites(), "DELETE /apis/apps/v1/namespaces/kube-system/deployments/karpenter")
}

func TestSweepOfAClusterThatIsGone(t *testing.T) {
	w := withoutCluster(t)
	const controller, autoMode = "elbv2.k8s.aws/cluster", "eks:eks-cluster-name"
	unknown := w.plant(ec2types.ResourceTypeVolume, "ebs.csi.aws.com/cluster-name", w.name)
	waived := w.plant(ec2types.ResourceTypeVolume, "ebs.csi.aws.com/cluster-name", w.name)
	users := []string{
		w.plantTargetGroup(autoMode, w.name), w.plantTargetGroup(controller, w.name),
		w.plant(ec2types.ResourceTypeSecurityGroup, controller, w.name),
		w.plant(ec2types.ResourceTypeSecurityGroup, autoMode, w.name),
	}
	w.plantTargetGroup(autoMode, w.name, "ingress.eks.amazonaws.com/stack", "default/site")
	w.plant(ec2types.ResourceTypeSecurityGroup, controller, w.name, "elbv2.k8s.aws/resource", "backend-sg")
	hidden := w.plant(ec2types.ResourceTypeNetworkInterface, autoMode, w.name, "sandbox.eksflow.io/managed", "true")
	held := w.plant(ec2types.ResourceTypeSecurityGroup, controller, w.name, "service.k8s.aws/stack", "default/web")
	must(ec2.NewFromConfig(otherAWSUser()).AuthorizeSecurityGroupIngress(w.ctx, &ec2.AuthorizeSecurityGroupIngressInput{
		GroupId: &users[2],
		IpPermissions: []ec2types.IpPermission{
			{IpProtocol: new("-1"), UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: &held}}},
		},
	}))(w)

	result := w.teardown("--volumes", "delete", "--waive", "data-loss:volume "+waived, "--timeout", "sweep=5s", "-o",
		"json").exits(6).report()
	t.Run("it spares users' groups, and volumes that no waiver names", func(t *testing.T) {
		require.ElementsMatch(t, append(users, unknown, held), w.left(w.name))
		require.ElementsMatch(t, append(users, unknown, held, hidden), survivorIDs(result))
	})
	t.Run("it names what Auto Mode hides and EKS left", func(t *testing.T) {
		require.Contains(t, fmt.Sprint(result.Attention), hidden+": Auto Mode manages it")
		require.Empty(t, w.calls("DeleteNetworkInterface"))
	})
	t.Run("it polls by ID, and lists the region only at its start and end", func(t *testing.T) {
		began := w.calls("DeleteTargetGroup")[0].Time
		lists := slices.DeleteFunc(w.calls("DescribeLoadBalancers"), func(c journal.Call) bool {
			return c.Time.Before(began)
		})
		require.Len(t, lists, 2, "one for each generation of the API")
		require.Contains(t, fmt.Sprint(result.Attention), held+": DependencyViolation")
	})
}
