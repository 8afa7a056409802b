package sandbox_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	route53types "github.com/aws/aws-sdk-go-v2/service/route53/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// sleepTwoReconciles gives a controller that should stay idle enough time to act.
func sleepTwoReconciles() { time.Sleep(1100 * time.Millisecond) }

func (c testCluster) ackDeletesAResourceWithItsObject(t *testing.T) {
	const database = "/apis/rds.services.k8s.aws/v1alpha1/namespaces/default/dbinstances/orders"
	const buckets = "/apis/s3.services.k8s.aws/v1alpha1/namespaces/default/buckets/"
	storage := s3.NewFromConfig(c.aws, func(o *s3.Options) { o.UsePathStyle = true })
	hasBucket := func(name string) bool {
		_, err := storage.HeadBucket(t.Context(), &s3.HeadBucketInput{Bucket: &name})
		return err == nil
	}
	c.apply(t, `
{apiVersion: rds.services.k8s.aws/v1alpha1, kind: DBInstance, metadata: {name: orders},
  spec: {dbInstanceIdentifier: orders-db}}
---
{apiVersion: s3.services.k8s.aws/v1alpha1, kind: Bucket, metadata: {name: scratch}}
---
apiVersion: s3.services.k8s.aws/v1alpha1
kind: Bucket
metadata: {name: archive, annotations: {services.k8s.aws/deletion-policy: retain}}`)
	for _, path := range []string{database, buckets + "scratch", buckets + "archive"} {
		c.waitForText(t, path, "ACK.ResourceSynced")
	}
	require.True(t, hasBucket("scratch"))

	c.scale(t, "kube-system", "ack-rds-controller", 0)
	sleepTwoReconciles()
	for _, path := range []string{database, buckets + "scratch", buckets + "archive"} {
		c.remove(t, path)
	}
	c.waitForDeletion(t, buckets+"scratch")
	c.waitForDeletion(t, buckets+"archive")
	require.False(t, hasBucket("scratch"))
	require.True(t, hasBucket("archive"))
	sleepTwoReconciles()
	require.True(t, c.exists(t, database), "its finalizer waits for the controller")

	c.scale(t, "kube-system", "ack-rds-controller", 1)
	c.waitForDeletion(t, database)
	require.True(t, c.hasEvent(t, "DeleteDBInstance", "orders-db"))
}

// createLoadBalancer creates a LoadBalancer Service and returns its load balancer.
func (c testCluster) createLoadBalancer(t *testing.T, name, annotations string) elbv2types.LoadBalancer {
	t.Helper()
	c.apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}},
  spec: {type: LoadBalancer, ports: [{port: 80}]}}`, name, annotations))
	c.waitForText(t, defaultNamespacePath+"services/"+name, `"hostname":"`)
	service := must(c.client.CoreV1().Services("default").Get(t.Context(), name, metav1.GetOptions{}))(t)
	all := must(elbv2.NewFromConfig(c.aws).DescribeLoadBalancers(t.Context(), nil))(t).LoadBalancers
	return all[slices.IndexFunc(all, func(b elbv2types.LoadBalancer) bool {
		return *b.DNSName == service.Status.LoadBalancer.Ingress[0].Hostname
	})]
}

func (c testCluster) deletionProtectionBlocksDeletion(t *testing.T) {
	const annotation = "service.beta.kubernetes.io/aws-load-balancer-attributes"
	balancing := elbv2.NewFromConfig(c.aws)
	annotated := c.createLoadBalancer(t, "annotated", annotation+": deletion_protection.enabled=true").LoadBalancerArn
	byHand := c.createLoadBalancer(t, "by-hand", "").LoadBalancerArn
	must(balancing.ModifyLoadBalancerAttributes(t.Context(), &elbv2.ModifyLoadBalancerAttributesInput{
		LoadBalancerArn: byHand,
		Attributes: []elbv2types.LoadBalancerAttribute{
			{Key: new("deletion_protection.enabled"), Value: new("true")},
		},
	}))(t)
	for _, arn := range []*string{annotated, byHand} {
		_, err := balancing.DeleteLoadBalancer(t.Context(), &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: arn})
		requireAPIError(t, err, "OperationNotPermitted", "deletion protection is enabled")
	}

	c.remove(t, defaultNamespacePath+"services/annotated")
	c.remove(t, defaultNamespacePath+"services/by-hand")
	c.waitForDeletion(t, defaultNamespacePath+"services/by-hand")
	require.True(t, c.hasEvent(t, "DeleteLoadBalancer", *byHand), "the attribute alone does not stop the controller")
	sleepTwoReconciles()
	require.True(t, c.exists(t, defaultNamespacePath+"services/annotated"))
	require.False(t, c.hasEvent(t, "DeleteLoadBalancer", *annotated))

	c.patch(t, defaultNamespacePath+"services/annotated", `{"metadata":{"annotations":null}}`)
	c.waitForDeletion(t, defaultNamespacePath+"services/annotated")
	require.True(t, c.hasEvent(t, "DeleteLoadBalancer", *annotated))
	must(balancing.DeleteLoadBalancer(t.Context(), &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: annotated}))(t)
}

func (c testCluster) deletingABindingDeregistersTargets(t *testing.T) {
	balancing := elbv2.NewFromConfig(c.aws)
	arn := must(balancing.CreateTargetGroup(t.Context(), &elbv2.CreateTargetGroupInput{
		Name: new("bound"), Protocol: "HTTP", Port: new(int32(80)), TargetType: "ip",
		VpcId: must(ec2.NewFromConfig(c.aws).DescribeVpcs(t.Context(), nil))(t).Vpcs[0].VpcId,
	}))(t).TargetGroups[0].TargetGroupArn
	targets := func() int {
		in := &elbv2.DescribeTargetHealthInput{TargetGroupArn: arn}
		return len(must(balancing.DescribeTargetHealth(t.Context(), in))(t).TargetHealthDescriptions)
	}
	c.apply(t, backend("bound")+fmt.Sprintf(`{apiVersion: elbv2.k8s.aws/v1beta1, kind: TargetGroupBinding,
  metadata: {name: bound}, spec: {targetGroupARN: %q, serviceRef: {name: bound, port: 443}}}`, *arn))
	c.scale(t, "default", "bound", 1)
	waitFor(t, "the target", func() bool { return targets() == 1 })

	const binding = "/apis/elbv2.k8s.aws/v1beta1/namespaces/default/targetgroupbindings/bound"
	c.remove(t, binding)
	c.waitForDeletion(t, binding)
	require.Zero(t, targets())
}

func (c testCluster) externalDNSDeletesRecordsOnlyWhileItRuns(t *testing.T) {
	dns := route53.NewFromConfig(c.aws)
	zone := must(dns.CreateHostedZone(t.Context(), &route53.CreateHostedZoneInput{
		Name: new("shop.test"), CallerReference: new("shop"),
	}))(t).HostedZone.Id
	aliases := func() map[string]string {
		found := map[string]string{}
		in := &route53.ListResourceRecordSetsInput{HostedZoneId: zone}
		for _, record := range must(dns.ListResourceRecordSets(t.Context(), in))(t).ResourceRecordSets {
			if record.Type == route53types.RRTypeA {
				found[*record.Name] = *record.AliasTarget.DNSName
			}
		}
		return found
	}
	www := c.createLoadBalancer(t, "www", "external-dns.alpha.kubernetes.io/hostname: www.shop.test")
	c.apply(t, fixtures.ExternalDNS("--interval=1h", "--policy=sync"))
	waitFor(t, "the record", func() bool { return aliases()["www.shop.test."] == *www.DNSName+"." })

	c.remove(t, defaultNamespacePath+"services/www")
	c.waitForDeletion(t, defaultNamespacePath+"services/www")
	sleepTwoReconciles()
	require.Len(t, aliases(), 1, "the record stays until the interval ends")

	c.apply(t, fixtures.ExternalDNS("--interval=1s", "--policy=sync"))
	waitFor(t, "the record to go", func() bool { return c.hasEvent(t, "DeleteRecord", "www.shop.test") })
	require.Empty(t, aliases())
}

func (c testCluster) karpenterNeedsDNS(t *testing.T) {
	const claims = "/apis/karpenter.sh/v1/nodeclaims"
	c.scale(t, "kube-system", "coredns", 0)
	waitFor(t, "CoreDNS to go", func() bool {
		options := metav1.ListOptions{LabelSelector: "k8s-app=kube-dns"}
		return len(must(c.client.CoreV1().Pods("kube-system").List(t.Context(), options))(t).Items) == 0
	})
	sleepTwoReconciles()
	c.apply(t, `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: main}}`)
	sleepTwoReconciles()
	require.NotContains(t, c.getJSON(t, claims), "main-")

	c.patch(t, "/apis/apps/v1/namespaces/kube-system/deployments/karpenter",
		`{"spec":{"template":{"spec":{"dnsPolicy":"Default"}}}}`)
	c.waitForText(t, claims, "providerID")
}

func TestManagedResourcesAreListedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	config := adminConfig()
	config.Region = "eu-north-1" // No other test creates volumes here.
	ctx, compute := t.Context(), ec2.NewFromConfig(config)
	create := func(managed string) string {
		return *must(compute.CreateVolume(ctx, &ec2.CreateVolumeInput{
			AvailabilityZone: new("eu-north-1a"), Size: new(int32(1)),
			TagSpecifications: []ec2types.TagSpecification{{
				ResourceType: "volume", Tags: []ec2types.Tag{{Key: new("sandbox.eksflow.io/managed"), Value: &managed}},
			}},
		}))(t).VolumeId
	}
	list := func(in ec2.DescribeVolumesInput) map[string]bool {
		managed := map[string]bool{}
		for _, volume := range must(compute.DescribeVolumes(ctx, &in))(t).Volumes {
			managed[*volume.VolumeId] = volume.Operator != nil && *volume.Operator.Managed
		}
		return managed
	}
	hidden, plain := create("true"), create("false")
	require.Equal(t, map[string]bool{plain: false}, list(ec2.DescribeVolumesInput{}))
	all := list(ec2.DescribeVolumesInput{IncludeManagedResources: new(true)})
	require.Equal(t, map[string]bool{plain: false, hidden: true}, all)
	require.Equal(t, map[string]bool{hidden: true}, list(ec2.DescribeVolumesInput{VolumeIds: []string{hidden}}))
}

func TestAScenarioClusterCanHaveCloudFormationTags(t *testing.T) {
	t.Parallel()
	tags := map[string]string{"aws:cloudformation:stack-name": "eksctl-stacked-cluster"}
	addCluster(t, scenario.Cluster{Name: "stacked", Version: "1.33", Light: true, Tags: tags})
	require.Equal(t, tags, describeCluster(t, "stacked").Tags)
	must(eksClient().TagResource(t.Context(), &eks.TagResourceInput{
		ResourceArn: describeCluster(t, "stacked").Arn, Tags: map[string]string{"team": "shop"},
	}))(t)
}
