package sandbox_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubetypes "k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const controllerManifests = fixtures.LoadBalancerController + fixtures.Karpenter + fixtures.ArgoCD + fixtures.Flux +
	fixtures.StorageClasses + `
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: old, annotations: {sandbox.eksflow.io/classic: "true"}},
  spec: {type: LoadBalancer, ports: [{port: 80}]}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web},
  spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: web}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {storageClassName: gp3, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: kept},
  spec: {storageClassName: gp3-retain, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: main}}
---
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: main}}
---
apiVersion: v1
kind: Pod
metadata: {name: batch, annotations: {karpenter.sh/do-not-disrupt: "true"}}
spec: {nodeSelector: {karpenter.sh/nodepool: main}, containers: [{name: app, image: app}]}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: app
  finalizers: [resources-finalizer.argocd.argoproj.io]
  annotations: {sandbox.eksflow.io/manifests: "{apiVersion: v1, kind: ConfigMap, metadata: {name: argo}}"}
spec: {syncPolicy: {automated: {}}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: app
  annotations: {sandbox.eksflow.io/manifests: "{apiVersion: v1, kind: ConfigMap, metadata: {name: flux}}"}
`

func TestControllersWorkOnlyWhileTheirPodsRun(t *testing.T) {
	t.Parallel()
	ctx, name := t.Context(), "controllers"
	addCluster(t, scenario.Cluster{
		Name: name, Version: "1.33", Manifests: controllerManifests,
		Behavior:   scenario.Behavior{ControllerDelay: duration(200 * time.Millisecond)},
		NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1}},
		Addons:     []scenario.Addon{{Name: "aws-ebs-csi-driver"}},
	})
	const (
		core, in     = "/api/v1/namespaces/default/", "/namespaces/default/"
		argo, flux   = core + "configmaps/argo", core + "configmaps/flux"
		class, batch = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses/main", core + "pods/batch"
	)
	client := adminKubeClient(t, name)
	compute := ec2.NewFromConfig(adminConfig())
	raw := client.CoreV1().RESTClient()
	send := func(r *rest.Request, path string) { require.NoError(t, r.AbsPath(path).Do(ctx).Error(), path) }
	exists := func(path string) bool { return !apierrors.IsNotFound(raw.Get().AbsPath(path).Do(ctx).Error()) }
	eventsOf := func(operation string) []journal.Event {
		return readJournal(t, journal.EventsFile, func(e journal.Event) bool {
			return e.Cluster == name && e.Operation == operation
		})
	}
	scale := func(replicas int) {
		for _, d := range []string{
			"aws-load-balancer-controller", "ebs-csi-controller", "karpenter",
			"argocd-application-controller", "kustomize-controller",
		} {
			send(raw.Patch(kubetypes.MergePatchType).Body(fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)),
				"/apis/apps/v1/namespaces/kube-system/deployments/"+d)
		}
	}
	tagged := func(key, value string) []ec2types.Filter {
		return []ec2types.Filter{{Name: new("tag:" + key), Values: []string{value}}}
	}
	owned := tagged("kubernetes.io/cluster/"+name, "owned")
	groups := func(filters []ec2types.Filter) []ec2types.SecurityGroup {
		return must(compute.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{Filters: filters}))(
			t).SecurityGroups
	}
	interfaces := func(filters []ec2types.Filter) []ec2types.NetworkInterface {
		return must(compute.DescribeNetworkInterfaces(ctx, &ec2.DescribeNetworkInterfacesInput{Filters: filters}))(
			t).NetworkInterfaces
	}

	waitFor(t, "everything to be created", func() bool {
		bound := 0
		for _, claim := range must(client.CoreV1().PersistentVolumeClaims("").
			List(ctx, metav1.ListOptions{}))(t).Items {
			if claim.Status.Phase == corev1.ClaimBound {
				bound++
			}
		}
		return bound == 2 && len(eventsOf("CreateLoadBalancer")) == 4 && exists(argo) && exists(flux) &&
			must(client.CoreV1().Pods("default").Get(ctx, "batch", metav1.GetOptions{}))(
				t).Status.Phase == corev1.PodRunning &&
			len(must(client.CoreV1().Services("default").
				Get(ctx, "web", metav1.GetOptions{}))(t).Status.LoadBalancer.Ingress) == 1
	})
	require.Len(t, must(compute.DescribeInstances(ctx, &ec2.DescribeInstancesInput{Filters: owned}))(t).Reservations, 1)
	require.Len(t, interfaces(tagged("cluster.k8s.amazonaws.com/name", name)), 1)
	require.Len(t, groups(tagged("elbv2.k8s.aws/cluster", name)), 3)
	for _, group := range []ec2types.SecurityGroup{
		groups(owned)[0], groups(tagged("service.k8s.aws/stack", "default/web"))[0],
	} {
		_, err := compute.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: group.GroupId})
		requireAPIError(t, err, "DependencyViolation", *group.GroupId)
	}
	modern := elbv2.NewFromConfig(adminConfig())
	classic := elb.NewFromConfig(adminConfig())
	targets := must(modern.DescribeTargetGroups(ctx, nil))(t).TargetGroups[0]
	_, err := modern.DeleteTargetGroup(ctx, &elbv2.DeleteTargetGroupInput{TargetGroupArn: targets.TargetGroupArn})
	requireAPIError(t, err, "ResourceInUse", "in use")
	for _, arn := range []string{*targets.TargetGroupArn, targets.LoadBalancerArns[0]} {
		require.Len(t,
			must(modern.DescribeTags(ctx, &elbv2.DescribeTagsInput{ResourceArns: []string{arn}}))(
				t).TagDescriptions[0].Tags, 2)
	}
	old := must(classic.DescribeLoadBalancers(ctx, nil))(t).LoadBalancerDescriptions[0].LoadBalancerName
	require.Len(t,
		must(classic.DescribeTags(ctx, &elb.DescribeTagsInput{LoadBalancerNames: []string{*old}}))(
			t).TagDescriptions[0].Tags, 2)

	scale(0)
	waitFor(t, "the controllers to stop", func() bool {
		return len(must(client.CoreV1().Pods("").List(ctx, metav1.ListOptions{
			LabelSelector: "app.kubernetes.io/name",
		}))(t).Items) == 0
	})
	time.Sleep(500 * time.Millisecond) // a reconcile may be in progress
	held := []string{
		core + "services/web", "/apis/networking.k8s.io/v1" + in + "ingresses/web",
		"/apis/gateway.networking.k8s.io/v1" + in + "gateways/web", class,
	}
	for _, path := range append([]string{
		core + "services/old", core + "persistentvolumeclaims/data", core + "persistentvolumeclaims/kept",
		"/apis/karpenter.sh/v1/nodepools/main", argo, flux,
	}, held...) {
		send(raw.Delete(), path)
	}
	waitFor(t, "the in-tree controller", func() bool { return !exists(core + "services/old") })
	time.Sleep(time.Second)
	for _, path := range held {
		require.True(t, exists(path), path)
	}
	require.False(t, exists(argo))
	require.False(t, exists(flux))
	require.Len(t, eventsOf("DeleteLoadBalancer"), 1)
	require.Empty(t, eventsOf("DeleteVolume"))

	capability := new("argo")
	must(eksClient().CreateCapability(ctx, &eks.CreateCapabilityInput{
		ClusterName: &name, CapabilityName: capability, Type: types.CapabilityTypeArgocd, RoleArn: new(roleARN),
		DeletePropagationPolicy: "RETAIN",
	}))(t)
	waitFor(t, "the capability to sync", func() bool { return exists(argo) })

	// An upgrade must not make the controllers forget what they own.
	update := must(eksClient().
		UpdateClusterVersion(ctx, &eks.UpdateClusterVersionInput{Name: &name, Version: new("1.34")}))(t).Update
	require.Equal(t, types.UpdateStatusSuccessful,
		waitForUpdate(t, eks.DescribeUpdateInput{Name: &name, UpdateId: update.Id}).Status)
	scale(1)
	send(raw.Delete(), "/apis/argoproj.io/v1alpha1"+in+"applications/app")
	waitFor(t, "the deletions", func() bool {
		return !exists(held[0]) && !exists(held[1]) && !exists(held[2]) && !exists(argo) && exists(flux) &&
			len(must(client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{}))(t).Items) == 1 &&
			len(must(client.CoreV1().Nodes().List(ctx, metav1.ListOptions{
				FieldSelector: "spec.unschedulable=true",
			}))(t).Items) == 1
	})
	require.Empty(t, eventsOf("TerminateInstances"), "a pod that must not be disrupted holds its node")
	send(raw.Delete(), batch)
	waitFor(t, "Karpenter", func() bool { return !exists(class) })
	require.Len(t, eventsOf("TerminateInstances"), 1)
	require.Len(t, eventsOf("DeleteLoadBalancer"), 4)
	require.Len(t, must(compute.DescribeVolumes(ctx, &ec2.DescribeVolumesInput{Filters: owned}))(t).Volumes, 1)
	require.Empty(t, must(modern.DescribeTargetGroups(ctx, nil))(t).TargetGroups)
	require.Empty(t, append(groups(owned), groups(tagged("elbv2.k8s.aws/cluster", name))...))
	require.Empty(t, interfaces(tagged("cluster.k8s.amazonaws.com/name", name)))

	must(eksClient().DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: &name, NodegroupName: new("web")}))(t)
	waitFor(t, "the node group to go", func() bool {
		return len(
			must(eksClient().ListNodegroups(ctx, &eks.ListNodegroupsInput{ClusterName: &name}))(t).Nodegroups) == 0
	})
	_, err = eksClient().DeleteCluster(ctx, &eks.DeleteClusterInput{Name: &name})
	requireAPIError(t, err, inUse, "capabilities attached")
	require.Equal(t, types.CapabilityStatusActive,
		must(eksClient().DescribeCapability(ctx,
			&eks.DescribeCapabilityInput{ClusterName: &name, CapabilityName: capability}))(t).Capability.Status)
	must(eksClient().
		DeleteCapability(ctx, &eks.DeleteCapabilityInput{ClusterName: &name, CapabilityName: capability}))(t)
	waitFor(t, "the capability to go", func() bool {
		return len(must(eksClient().ListCapabilities(ctx, &eks.ListCapabilitiesInput{ClusterName: &name}))(
			t).Capabilities) == 0
	})
	must(eksClient().DeleteCluster(ctx, &eks.DeleteClusterInput{Name: &name}))(t)
}

func TestASecurityGroupInUseCannotBeDeleted(t *testing.T) {
	t.Parallel()
	config := adminConfig()
	config.Region = "eu-west-1" // away from the controllers' test
	ctx, compute := t.Context(), ec2.NewFromConfig(config)
	subnet := must(compute.DescribeSubnets(ctx, nil))(t).Subnets[0]
	create := func(name string) *string {
		return must(compute.CreateSecurityGroup(ctx,
			&ec2.CreateSecurityGroupInput{GroupName: &name, Description: &name, VpcId: subnet.VpcId}))(t).GroupId
	}
	remove := func(id *string) error {
		_, err := compute.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: id})
		return err
	}
	source, target := create("source"), create("target")
	must(compute.AuthorizeSecurityGroupIngress(ctx,
		&ec2.AuthorizeSecurityGroupIngressInput{GroupId: target, IpPermissions: []ec2types.IpPermission{
			{IpProtocol: new("-1"), UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: source}, {GroupId: target}}},
		}}))(t)
	user := must(compute.CreateNetworkInterface(ctx,
		&ec2.CreateNetworkInterfaceInput{SubnetId: subnet.SubnetId, Groups: []string{*target}}))(t)
	requireAPIError(t, remove(source), "DependencyViolation", *source)
	requireAPIError(t, remove(target), "DependencyViolation", *target)
	must(compute.DeleteNetworkInterface(ctx,
		&ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: user.NetworkInterface.NetworkInterfaceId}))(t)
	require.NoError(t, remove(target))
	require.NoError(t, remove(source))
}

func TestAFailedClusterCanBeTaggedAndDeleted(t *testing.T) {
	t.Parallel()
	ctx, name := t.Context(), "failed"
	removeOnCleanup(t, name)
	addFault(t, scenario.Fault{Kind: scenario.FailOperation, Cluster: name, Operation: "CreateCluster"})
	created := must(eksClient().
		CreateCluster(ctx,
			&eks.CreateClusterInput{
				Name: &name, RoleArn: new(roleARN), ResourcesVpcConfig: &types.VpcConfigRequest{SubnetIds: subnets},
			}))(t)
	waitFor(t, "FAILED", func() bool { return describeCluster(t, name).Status == types.ClusterStatusFailed })
	tag := &eks.TagResourceInput{ResourceArn: created.Cluster.Arn, Tags: map[string]string{"a": "b"}}
	must(eksClient().TagResource(ctx, tag))(t)
	_, release := addFault(t, scenario.Fault{Kind: scenario.HoldOperation, Cluster: name})
	must(eksClient().DeleteCluster(ctx, &eks.DeleteClusterInput{Name: &name}))(t)
	must(eksClient().TagResource(ctx, tag))(t)
	release()
	waitFor(t, "the cluster to go", func() bool {
		_, err := eksClient().DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
		return err != nil
	})
}
