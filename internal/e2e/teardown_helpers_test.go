package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func loadBalancerService(name, annotations string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: default, annotations: {%s}}, `+
		`spec: {type: LoadBalancer, ports: [{port: 80}]}}`, name, annotations)
}

func claim(name, class string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: default},`+
		` spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name,
		class)
}

func deploymentMounting(name, claim string) string {
	return deploymentWith(name, 1, "volumes: [{name: data, persistentVolumeClaim: {claimName: "+claim+"}}]")
}

const (
	ingress = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: site, namespace: default}, spec: ` +
		`{defaultBackend: {service: {name: web, port: {number: 80}}}}}`
	gateway = `{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge, namespace: default},` +
		` spec: {}}`
	nodePool = `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: spot}, spec: {}}`
)

// clusterWithAWSResources returns a cluster whose controllers create one load balancer, one volume and one instance.
func clusterWithAWSResources() scenario.Cluster {
	cluster := basicCluster()
	cluster.Addons = []scenario.Addon{{Name: "aws-ebs-csi-driver"}}
	cluster.Manifests = fixtures.LoadBalancerController + fixtures.Karpenter + fixtures.StorageClasses +
		yamlStream(loadBalancerService("web", ""), claim("data", "gp3"), nodePool)
	return cluster
}

// successfulEvents returns the journal's successful events of an operation.
func (h *harness) successfulEvents(operation string) []journal.Event {
	return slices.DeleteFunc(h.events(), func(e journal.Event) bool {
		return e.Operation != operation || e.Phase != journal.Successful
	})
}

func (h *harness) waitForAWSResources(balancers, volumes, instances int) {
	h.t.Helper()
	eventually(h.t, "the controllers to do their work", func() bool {
		return len(h.successfulEvents("CreateLoadBalancer")) >= balancers &&
			len(h.successfulEvents("CreateVolume")) >= volumes &&
			len(h.successfulEvents("RunInstances")) >= instances
	})
	eventually(h.t, "the claims to be bound", func() bool {
		return strings.Count(h.kubectl("get", "pvc", "-A"), "Bound") >= volumes
	})
}

// requireOperationOrder requires that all operations of each name, by the worker or a controller, end before the next
// begins.
func (h *harness) requireOperationOrder(operations ...string) {
	h.t.Helper()
	var previous time.Time
	for i, operation := range operations {
		var times []time.Time
		for _, call := range h.awsCalls(operation) {
			times = append(times, call.Time)
		}
		for _, event := range h.successfulEvents(operation) {
			times = append(times, event.Time)
		}
		require.NotEmpty(h.t, times, operation)
		require.True(h.t, slices.MinFunc(times, time.Time.Compare).After(previous),
			"%s began before %v were over", operation, operations[:i])
		previous = slices.MaxFunc(times, time.Time.Compare)
	}
}

// taggedResources returns the sorted IDs of the AWS resources that have a tag that names the cluster.
func (h *harness) taggedResources(cluster string) (ids []string) {
	h.t.Helper()
	note := func(id string, tags any) {
		for _, tag := range spec.Reshape[[]struct{ Key, Value string }](tags) {
			if tag.Value == cluster || tag.Key == "kubernetes.io/cluster/"+cluster {
				ids = append(ids, id)
			}
		}
	}
	compute := ec2.NewFromConfig(h.awsConfig())
	modern := elbv2.NewFromConfig(h.awsConfig())
	classic := elb.NewFromConfig(h.awsConfig())
	alive := []ec2types.Filter{
		{
			Name:   new("instance-state-name"),
			Values: []string{"pending", "running", "shutting-down", "stopping", "stopped"},
		},
	}
	// Ask for one page: moto loses its place if another test terminates the last instance of a page.
	for pages := ec2.NewDescribeInstancesPaginator(compute,
		&ec2.DescribeInstancesInput{Filters: alive, MaxResults: new(int32(1000))}); pages.HasMorePages(); {
		for _, reservation := range must(pages.NextPage(h.ctx))(h).Reservations {
			for _, instance := range reservation.Instances {
				note(*instance.InstanceId, instance.Tags)
			}
		}
	}
	for _, volume := range must(compute.DescribeVolumes(h.ctx, nil))(h).Volumes {
		note(*volume.VolumeId, volume.Tags)
	}
	for _, eni := range must(compute.DescribeNetworkInterfaces(h.ctx, nil))(h).NetworkInterfaces {
		note(*eni.NetworkInterfaceId, eni.TagSet)
	}
	for _, group := range must(compute.DescribeSecurityGroups(h.ctx, nil))(h).SecurityGroups {
		note(*group.GroupId, group.Tags)
	}
	var arns []string
	for _, balancer := range must(modern.DescribeLoadBalancers(h.ctx, nil))(h).LoadBalancers {
		arns = append(arns, *balancer.LoadBalancerArn)
	}
	for _, group := range must(modern.DescribeTargetGroups(h.ctx, nil))(h).TargetGroups {
		arns = append(arns, *group.TargetGroupArn)
	}
	// Other tests delete theirs meanwhile, and only those reads fail.
	for _, arn := range arns {
		if out, err := modern.DescribeTags(h.ctx, &elbv2.DescribeTagsInput{ResourceArns: []string{arn}}); err == nil &&
			len(out.TagDescriptions) > 0 {
			note(arn, out.TagDescriptions[0].Tags)
		}
	}
	for _, balancer := range must(classic.DescribeLoadBalancers(h.ctx, nil))(h).LoadBalancerDescriptions {
		if out, err := classic.DescribeTags(h.ctx,
			&elb.DescribeTagsInput{LoadBalancerNames: []string{*balancer.LoadBalancerName}}); err == nil {
			note(*balancer.LoadBalancerName, out.TagDescriptions[0].Tags)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// createEC2Resource creates a resource in EC2 as another tool would. tags are pairs of key and value.
func (h *harness) createEC2Resource(kind ec2types.ResourceType, tags ...string) (id string) {
	h.t.Helper()
	compute := ec2.NewFromConfig(h.awsConfig())
	switch kind {
	case ec2types.ResourceTypeInstance:
		id = *must(compute.RunInstances(h.ctx,
			&ec2.RunInstancesInput{
				ImageId: new("ami-0123456789abcdef0"), MinCount: new(int32(1)), MaxCount: new(int32(1)),
			}))(h).Instances[0].InstanceId
	case ec2types.ResourceTypeVolume:
		id = *must(compute.CreateVolume(h.ctx,
			&ec2.CreateVolumeInput{AvailabilityZone: new(region + "a"), Size: new(int32(1))}))(h).VolumeId
	case ec2types.ResourceTypeSecurityGroup:
		id = *must(compute.CreateSecurityGroup(h.ctx,
			&ec2.CreateSecurityGroupInput{
				GroupName: new(fmt.Sprint("group-", idCounter.Add(1))), Description: new("test"),
			}))(h).GroupId
	default:
		subnet := must(compute.DescribeSubnets(h.ctx, nil))(h).Subnets[0].SubnetId
		out := must(compute.CreateNetworkInterface(h.ctx, &ec2.CreateNetworkInterfaceInput{SubnetId: subnet}))(h)
		id = *out.NetworkInterface.NetworkInterfaceId
	}
	h.tag(id, tags...)
	return id
}

func (h *harness) tag(id string, tags ...string) {
	for i := 0; i < len(tags); i += 2 {
		in := &ec2.CreateTagsInput{Resources: []string{id}, Tags: []ec2types.Tag{{Key: &tags[i], Value: &tags[i+1]}}}
		must(ec2.NewFromConfig(h.awsConfig()).CreateTags(h.ctx, in))(h)
	}
}

// createTargetGroup creates a target group as another tool would. tags are pairs of key and value.
func (h *harness) createTargetGroup(tags ...string) (arn string) {
	in := &elbv2.CreateTargetGroupInput{
		Name: new(fmt.Sprint("group-", idCounter.Add(1))), Protocol: "HTTP", Port: new(int32(80)), TargetType: "ip",
		VpcId: must(ec2.NewFromConfig(h.awsConfig()).DescribeVpcs(h.ctx, nil))(h).Vpcs[0].VpcId,
	}
	for i := 0; i < len(tags); i += 2 {
		in.Tags = append(in.Tags, elbv2types.Tag{Key: &tags[i], Value: &tags[i+1]})
	}
	return *must(elbv2.NewFromConfig(h.awsConfig()).CreateTargetGroup(h.ctx, in))(h).TargetGroups[0].TargetGroupArn
}

func (h *harness) volumeOf(claim string) string {
	return h.getField("default", "pv/"+h.getField("default", "pvc/"+claim, "{.spec.volumeName}"),
		"{.spec.csi.volumeHandle}")
}

// survivorIDs returns the IDs of a teardown's survivors in EC2 and Elastic Load Balancing.
func survivorIDs(r runJSON) (ids []string) {
	for _, survivor := range r.Survivors {
		if !slices.Contains([]string{"IAM role", "OIDC provider", "log group"}, string(survivor.Kind)) {
			ids = append(ids, survivor.ID)
		}
	}
	return ids
}
