package sandbox_test

import (
	"crypto/sha256"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

type autoScalingReply struct {
	Error string `xml:"Error>Code"`
	Group struct {
		Template  string   `xml:"LaunchTemplate>LaunchTemplateId"`
		Desired   int      `xml:"DesiredCapacity"`
		Instances []string `xml:"Instances>member>InstanceId"`
		Versions  []string `xml:"Instances>member>LaunchTemplate>Version"`
		Tags      []string `xml:"Tags>member>Key"`
	} `xml:"DescribeAutoScalingGroupsResult>AutoScalingGroups>member"`
	Owners []string `xml:"DescribeAutoScalingInstancesResult>AutoScalingInstances>member>AutoScalingGroupName"`
}

// callAutoScaling calls Auto Scaling with a form.
func callAutoScaling(t *testing.T, config aws.Config, action, form string) (reply autoScalingReply) {
	t.Helper()
	body := "Version=2011-01-01&Action=" + action + "&" + form
	req := must(http.NewRequestWithContext(t.Context(), http.MethodPost, *config.BaseEndpoint+"/",
		strings.NewReader(body)))(t)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	key := must(config.Credentials.Retrieve(t.Context()))(t)
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	require.NoError(t, v4.NewSigner().SignHTTP(t.Context(), key, req, sum, "autoscaling", config.Region, time.Now()))
	resp := must(http.DefaultClient.Do(req))(t)
	defer resp.Body.Close()
	require.NoError(t, xml.Unmarshal(must(io.ReadAll(resp.Body))(t), &reply))
	return reply
}

const failingWorkloads = `
{apiVersion: batch/v1, kind: Job, metadata: {name: check},
  spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: c, image: failing}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: app}, spec: {selector: {app: app}, ports: [{port: 80}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}, annotations: {sandbox.eksflow.io/breaks-on: "1.32"}}
    spec: {nodeSelector: {sandbox.eksflow.io/group: own}, containers: [{name: app, image: app}]}
`

func TestASelfManagedGroupFollowsItsTemplate(t *testing.T) {
	t.Parallel()
	const own, group = "sandbox.eksflow.io/group=own", "AutoScalingGroupName=own&"
	ctx := t.Context()
	name := "scaling"
	config := adminConfig()
	config.Region = "eu-west-2" // away from the controllers' test
	addCluster(t, scenario.Cluster{
		Name: name, Region: config.Region, Version: "1.33", Manifests: failingWorkloads,
		Behavior:          scenario.Behavior{FreeAddresses: new(3)},
		AutoScalingGroups: []scenario.AutoScalingGroup{{Name: "own", Size: 1, CustomAMI: true}},
	})
	admin := adminKubeClient(t, name)
	compute := ec2.NewFromConfig(config)
	describeGroup := func() autoScalingReply {
		return callAutoScaling(t, config, "DescribeAutoScalingGroups", "AutoScalingGroupNames.member.1=own")
	}
	waitForBackend := func(ready bool) {
		waitFor(t, "the backend", func() bool {
			found := must(admin.DiscoveryV1().EndpointSlices("default").List(ctx, metav1.ListOptions{
				LabelSelector: "kubernetes.io/service-name=app",
			}))(t).Items
			return len(found) == 1 && len(found[0].Endpoints) == 1 && *found[0].Endpoints[0].Conditions.Ready == ready
		})
	}
	waitForBackend(true)
	waitFor(t, "the Job to fail", func() bool {
		conditions := must(admin.BatchV1().Jobs("default").Get(ctx, "check", metav1.GetOptions{}))(t).Status.Conditions
		return len(conditions) > 0 && conditions[len(conditions)-1].Type == batchv1.JobFailed
	})
	cluster := must(eks.NewFromConfig(config).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name}))(t).Cluster
	subnet := must(compute.DescribeSubnets(ctx,
		&ec2.DescribeSubnetsInput{SubnetIds: cluster.ResourcesVpcConfig.SubnetIds}))(t).Subnets[1]
	require.EqualValues(t, 3, *subnet.AvailableIpAddressCount)

	first := path.Base(waitForNodes(t, name, own, 1, 0)[0].Spec.ProviderID)
	require.Equal(t, []string{"own"},
		callAutoScaling(t, config, "DescribeAutoScalingInstances", "InstanceIds.member.1="+first).Owners)
	imageName := func(id *string) string {
		return *must(compute.DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{*id}}))(t).Images[0].Name
	}
	instance :=
		must(compute.DescribeInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{first}}))(
			t).Reservations[0].Instances[0]
	require.Equal(t, "acme-node-1.33", imageName(instance.ImageId))

	image := must(ssm.NewFromConfig(config).GetParameter(ctx, &ssm.GetParameterInput{
		Name: new("/aws/service/eks/optimized-ami/1.32/amazon-linux-2023/x86_64/standard/recommended/image_id"),
	}))(t).Parameter.Value
	require.Equal(t, "amazon-eks-node-al2023-x86_64-standard-1.32-v20261201", imageName(image))
	template := describeGroup().Group.Template
	in := &ec2.CreateLaunchTemplateVersionInput{
		LaunchTemplateId: &template, SourceVersion: new("1"), ClientToken: new("once"),
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{ImageId: image},
	}
	for range 2 {
		version := must(compute.CreateLaunchTemplateVersion(ctx, in))(t).LaunchTemplateVersion
		require.EqualValues(t, 3, *version.VersionNumber)
		require.Equal(t, image, version.LaunchTemplateData.ImageId)
		require.NotEmpty(t, version.LaunchTemplateData.UserData)
	}
	in.SourceVersion = new("2")
	_, err := compute.CreateLaunchTemplateVersion(ctx, in)
	requireAPIError(t, err, "IdempotentParameterMismatch", "different parameters")

	terminate := "ShouldDecrementDesiredCapacity=true&InstanceId=" + first
	require.Equal(t, "ValidationError",
		callAutoScaling(t, config, "TerminateInstanceInAutoScalingGroup", terminate).Error)
	require.Equal(t, "ValidationError",
		callAutoScaling(t, config, "UpdateAutoScalingGroup", group+"DesiredCapacity=2").Error)
	tag :=
		"Tags.member.1.ResourceId=own&Tags.member.1.ResourceType=auto-scaling-group" +
			"&Tags.member.1.Key=rolling&Tags.member.1.PropagateAtLaunch=false"
	callAutoScaling(t, config, "CreateOrUpdateTags", tag)
	require.Contains(t, describeGroup().Group.Tags, "rolling")
	callAutoScaling(t, config, "DeleteTags", tag)
	require.Equal(t, []string{"kubernetes.io/cluster/" + name}, describeGroup().Group.Tags)

	_, release := addFault(t, scenario.Fault{Kind: scenario.HoldOperation, Operation: "JoinNode", Resource: "own"})
	require.Empty(t, callAutoScaling(t, config, "UpdateAutoScalingGroup",
		group+"MaxSize=2&DesiredCapacity=2&LaunchTemplate.Version=$Latest&LaunchTemplate.LaunchTemplateId="+
			template).Error)
	waitFor(t, "the new instance", func() bool { return len(describeGroup().Group.Instances) == 2 })
	require.Equal(t, []string{"1", "3"}, describeGroup().Group.Versions)
	time.Sleep(500 * time.Millisecond)
	require.Equal(t, []string{"1.33"}, kubeletMinors(t, name, own), "the new instance is held")
	release()
	waitForMinors(t, name, own, "1.32", "1.33")
	require.Empty(t, callAutoScaling(t, config, "TerminateInstanceInAutoScalingGroup", terminate).Error)
	waitForMinors(t, name, own, "1.32")
	require.Equal(t, 1, describeGroup().Group.Desired)
	waitForBackend(false)

	second := path.Base(waitForNodes(t, name, own, 1, 0)[0].Spec.ProviderID)
	must(compute.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{second}}))(t)
	waitFor(t, "a replacement", func() bool {
		return path.Base(waitForNodes(t, name, own, 1, 0)[0].Spec.ProviderID) != second
	})
	require.Len(t, readJournal(t, journal.EventsFile, func(e journal.Event) bool { return e.Cluster == name }), 4)
}
