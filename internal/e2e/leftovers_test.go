package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func (w *world) teardown(args ...string) *process {
	w.t.Helper()
	return w.eksflow(
		append([]string{"teardown", w.name, "--confirm", w.name, "--account", account, "--yes"}, args...)...)
}

func exposed(name, annotations string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: default, annotations: {%s}}, `+
		`spec: {type: LoadBalancer, ports: [{port: 80}]}}`, name, annotations)
}

func claim(name, class string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: default},`+
		` spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name,
		class)
}

func mounting(name, claim string) string {
	return strings.Replace(deployment(name, name, 1), "spec: {containers:",
		"spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: "+claim+"}}], containers:", 1)
}

const (
	ingress = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: site, namespace: default}, spec: ` +
		`{defaultBackend: {service: {name: web, port: {number: 80}}}}}`
	gateway = `{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge, namespace: default},` +
		` spec: {}}`
	nodePool = `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: spot}, spec: {}}`
)

// busy has one of everything that leaks. awaitMade(1, 1, 1) waits for them.
func busy() scenario.Cluster {
	cluster := plain()
	cluster.Addons = []scenario.Addon{{Name: "aws-ebs-csi-driver"}}
	cluster.Manifests = fixtures.LoadBalancerController + fixtures.Karpenter + fixtures.StorageClasses +
		documents(exposed("web", ""), claim("data", "gp3"), nodePool)
	return cluster
}

// made lists what controllers did, by the operation's name.
func (w *world) made(operation string) []journal.Event {
	return slices.DeleteFunc(w.events(), func(e journal.Event) bool {
		return e.Operation != operation || e.Phase != journal.Successful
	})
}

func (w *world) awaitMade(balancers, volumes, instances int) {
	w.t.Helper()
	eventually(w.t, "the controllers to do their work", func() bool {
		return len(w.made("CreateLoadBalancer")) >= balancers && len(w.made("CreateVolume")) >= volumes &&
			len(w.made("RunInstances")) >= instances
	})
	eventually(w.t, "the claims to be bound", func() bool {
		return strings.Count(w.kubectl("get", "pvc", "-A"), "Bound") >= volumes
	})
}

// requireInOrder takes operations of AWS or of controllers. All of each must be over before the next begins.
func (w *world) requireInOrder(operations ...string) {
	w.t.Helper()
	var previous time.Time
	for i, operation := range operations {
		var times []time.Time
		for _, call := range w.calls(operation) {
			times = append(times, call.Time)
		}
		for _, event := range w.made(operation) {
			times = append(times, event.Time)
		}
		require.NotEmpty(w.t, times, operation)
		require.True(w.t, slices.MinFunc(times, time.Time.Compare).After(previous),
			"%s began before %v were over", operation, operations[:i])
		previous = slices.MaxFunc(times, time.Time.Compare)
	}
}

// left lists what in AWS has a tag that names a cluster, sorted, by the kind in its ID.
func (w *world) left(cluster string) (ids []string) {
	w.t.Helper()
	note := func(id string, tags any) {
		for _, tag := range spec.Reshape[[]struct{ Key, Value string }](tags) {
			if tag.Value == cluster || tag.Key == "kubernetes.io/cluster/"+cluster {
				ids = append(ids, id)
			}
		}
	}
	compute := ec2.NewFromConfig(otherAWSUser())
	modern := elbv2.NewFromConfig(otherAWSUser())
	classic := elb.NewFromConfig(otherAWSUser())
	alive := []ec2types.Filter{
		{
			Name:   new("instance-state-name"),
			Values: []string{"pending", "running", "shutting-down", "stopping", "stopped"},
		},
	}
	for pages := ec2.NewDescribeInstancesPaginator(compute,
		&ec2.DescribeInstancesInput{Filters: alive}); pages.HasMorePages(); {
		for _, reservation := range must(pages.NextPage(w.ctx))(w).Reservations {
			for _, instance := range reservation.Instances {
				note(*instance.InstanceId, instance.Tags)
			}
		}
	}
	for _, volume := range must(compute.DescribeVolumes(w.ctx, nil))(w).Volumes {
		note(*volume.VolumeId, volume.Tags)
	}
	for _, eni := range must(compute.DescribeNetworkInterfaces(w.ctx, nil))(w).NetworkInterfaces {
		note(*eni.NetworkInterfaceId, eni.TagSet)
	}
	for _, group := range must(compute.DescribeSecurityGroups(w.ctx, nil))(w).SecurityGroups {
		note(*group.GroupId, group.Tags)
	}
	var arns []string
	for _, balancer := range must(modern.DescribeLoadBalancers(w.ctx, nil))(w).LoadBalancers {
		arns = append(arns, *balancer.LoadBalancerArn)
	}
	for _, group := range must(modern.DescribeTargetGroups(w.ctx, nil))(w).TargetGroups {
		arns = append(arns, *group.TargetGroupArn)
	}
	// Other tests delete theirs meanwhile, and only those reads fail.
	for _, arn := range arns {
		if out, err := modern.DescribeTags(w.ctx, &elbv2.DescribeTagsInput{ResourceArns: []string{arn}}); err == nil &&
			len(out.TagDescriptions) > 0 {
			note(arn, out.TagDescriptions[0].Tags)
		}
	}
	for _, balancer := range must(classic.DescribeLoadBalancers(w.ctx, nil))(w).LoadBalancerDescriptions {
		if out, err := classic.DescribeTags(w.ctx,
			&elb.DescribeTagsInput{LoadBalancerNames: []string{*balancer.LoadBalancerName}}); err == nil {
			note(*balancer.LoadBalancerName, out.TagDescriptions[0].Tags)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

func must[T any](value T, err error) func(*world) T {
	return func(w *world) T {
		w.t.Helper()
		require.NoError(w.t, err)
		return value
	}
}

func (w *world) exists() bool {
	_, err := w.eks.DescribeCluster(w.ctx, &eks.DescribeClusterInput{Name: &w.name})
	if err != nil {
		require.ErrorContains(w.t, err, "ResourceNotFound")
	}
	return err == nil
}

// plant makes something in EC2 as another tool would. tags are pairs of key and value.
func (w *world) plant(kind ec2types.ResourceType, tags ...string) (id string) {
	w.t.Helper()
	compute := ec2.NewFromConfig(otherAWSUser())
	switch kind {
	case ec2types.ResourceTypeInstance:
		id = *must(compute.RunInstances(w.ctx,
			&ec2.RunInstancesInput{
				ImageId: new("ami-0123456789abcdef0"), MinCount: new(int32(1)), MaxCount: new(int32(1)),
			}))(w).Instances[0].InstanceId
	case ec2types.ResourceTypeVolume:
		id = *must(compute.CreateVolume(w.ctx,
			&ec2.CreateVolumeInput{AvailabilityZone: new(region + "a"), Size: new(int32(1))}))(w).VolumeId
	case ec2types.ResourceTypeSecurityGroup:
		id = *must(compute.CreateSecurityGroup(w.ctx,
			&ec2.CreateSecurityGroupInput{
				GroupName: new(fmt.Sprint("group-", serial.Add(1))), Description: new("test"),
			}))(w).GroupId
	default:
		subnet := must(compute.DescribeSubnets(w.ctx, nil))(w).Subnets[0].SubnetId
		id = *must(compute.CreateNetworkInterface(w.ctx, &ec2.CreateNetworkInterfaceInput{SubnetId: subnet}))(
			w).NetworkInterface.NetworkInterfaceId
	}
	w.tag(id, tags...)
	return id
}

func (w *world) tag(id string, tags ...string) {
	for i := 0; i < len(tags); i += 2 {
		in := &ec2.CreateTagsInput{Resources: []string{id}, Tags: []ec2types.Tag{{Key: &tags[i], Value: &tags[i+1]}}}
		must(ec2.NewFromConfig(otherAWSUser()).CreateTags(w.ctx, in))(w)
	}
}

// plantTargetGroup is plant for a target group.
func (w *world) plantTargetGroup(tags ...string) (arn string) {
	in := &elbv2.CreateTargetGroupInput{
		Name: new(fmt.Sprint("group-", serial.Add(1))), Protocol: "HTTP", Port: new(int32(80)), TargetType: "ip",
		VpcId: must(ec2.NewFromConfig(otherAWSUser()).DescribeVpcs(w.ctx, nil))(w).Vpcs[0].VpcId,
	}
	for i := 0; i < len(tags); i += 2 {
		in.Tags = append(in.Tags, elbv2types.Tag{Key: &tags[i], Value: &tags[i+1]})
	}
	return *must(elbv2.NewFromConfig(otherAWSUser()).CreateTargetGroup(w.ctx, in))(w).TargetGroups[0].TargetGroupArn
}

func (w *world) volumeOf(claim string) string {
	return w.get("default", "pv/"+w.get("default", "pvc/"+claim, "{.spec.volumeName}"), "{.spec.csi.volumeHandle}")
}

// survivorIDs are those in EC2 and Elastic Load Balancing.
func survivorIDs(r report) (ids []string) {
	for _, survivor := range r.Survivors {
		if !slices.Contains([]string{"IAM role", "OIDC provider", "log group"}, string(survivor.Kind)) {
			ids = append(ids, survivor.ID)
		}
	}
	return ids
}
