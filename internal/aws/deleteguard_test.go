package aws_test

import (
	"context"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/workflows/api"
)

func approve(refs ...api.ResourceRef) (approval guard.Approval) {
	for _, ref := range refs {
		approval.Keys = append(approval.Keys, guard.Key(ref))
	}
	return approval
}

func errorOf[T any](_ T, err error) error { return err }

func TestEveryDeleteIsSentOnlyForItsApprovedTarget(t *testing.T) {
	server := awstest.New(t)
	s := server.Session()
	id := new("x")
	deleteKind := func(kind api.ResourceKind) func(context.Context) error {
		return func(ctx context.Context) error {
			return s.DeleteResource(ctx, "x", api.Resource{Kind: kind, Name: "x"}, false)
		}
	}
	for _, test := range []struct {
		call   string
		target api.ResourceRef
		send   func(context.Context) error
	}{
		{"DELETE /clusters/x", guard.AWSRef(api.ResourceCluster, "x"), deleteKind(api.ResourceCluster)},
		{
			"DELETE /clusters/x/node-groups/x", guard.AWSRef(api.ResourceNodeGroup, "x"),
			deleteKind(api.ResourceNodeGroup),
		},
		{
			"DELETE /clusters/x/fargate-profiles/x", guard.AWSRef(api.ResourceFargateProfile, "x"),
			deleteKind(api.ResourceFargateProfile),
		},
		{"DELETE /clusters/x/addons/x", guard.AWSRef(api.ResourceAddon, "x"), deleteKind(api.ResourceAddon)},
		{
			"DELETE /clusters/x/capabilities/x", guard.AWSRef(api.ResourceCapability, "x"),
			deleteKind(api.ResourceCapability),
		},
		{"DELETE /clusters/shop/access-entries/x", guard.AWSRef(api.ResourceAccessEntry, "x"),
			func(ctx context.Context) error {
				server.Respond("GET /clusters/shop/access-entries/x", "")
				return s.DeleteAccessEntry(ctx, "shop", "x")
			}},
		{"DELETE /clusters/shop/pod-identity-associations/x", guard.AWSRef(api.ResourcePodIdentity, "x"),
			func(ctx context.Context) error {
				server.Respond("GET /clusters/shop/pod-identity-associations/x", "")
				return s.DeletePodIdentity(ctx, "shop", "x")
			}},
		{"TerminateInstanceInAutoScalingGroup", guard.AWSRef(api.AWSInstance, "x"), func(ctx context.Context) error {
			in := &autoscaling.TerminateInstanceInAutoScalingGroupInput{
				InstanceId: id, ShouldDecrementDesiredCapacity: new(true),
			}
			return errorOf(autoscaling.NewFromConfig(s.Config()).TerminateInstanceInAutoScalingGroup(ctx, in))
		}},
		{"TerminateInstances", guard.AWSRef(api.AWSInstance, "x"), func(ctx context.Context) error {
			return errorOf(s.EC2().TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{"x"}}))
		}},
		{"DeleteNetworkInterface", guard.AWSRef(api.AWSNetworkInterface, "x"), func(ctx context.Context) error {
			return errorOf(s.EC2().
				DeleteNetworkInterface(ctx, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: id}))
		}},
		{"DeleteVolume", guard.AWSRef(api.AWSVolume, "x"), func(ctx context.Context) error {
			return errorOf(s.EC2().DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: id}))
		}},
		{"DeleteSecurityGroup", guard.AWSRef(api.AWSSecurityGroup, "x"), func(ctx context.Context) error {
			return errorOf(s.EC2().DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: id}))
		}},
		{"DeleteTargetGroup", guard.AWSRef(api.AWSTargetGroup, "x"), func(ctx context.Context) error {
			return errorOf(s.ELBv2().DeleteTargetGroup(ctx, &elbv2.DeleteTargetGroupInput{TargetGroupArn: id}))
		}},
		{"DeleteLoadBalancer", guard.AWSRef(api.AWSLoadBalancer, "x"), func(ctx context.Context) error {
			return errorOf(s.ELBv2().DeleteLoadBalancer(ctx, &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: id}))
		}},
		{"DeleteLoadBalancer", guard.AWSRef(api.AWSLoadBalancer, "x"), func(ctx context.Context) error {
			return errorOf(s.ELB().DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerName: id}))
		}},
	} {
		t.Run(test.call, func(t *testing.T) {
			server.Respond(test.call, "")
			before := len(server.Requests(test.call))
			others := awstest.WriteContext(t,
				approve(guard.AWSRef(test.target.Kind, "y"), guard.AWSRef("another kind", "x")))
			require.ErrorContains(t, test.send(others), test.target.String())
			require.Error(t, guard.Withheld(others))
			require.Len(t, server.Requests(test.call), before)

			require.NoError(t, test.send(awstest.WriteContext(t, approve(test.target))))
			require.Len(t, server.Requests(test.call), before+1)
		})
	}
}

// The fake has no handler for these calls, so sending one fails the test.
func TestUnapprovedDeletesAreWithheld(t *testing.T) {
	client := awstest.New(t).Session().EC2()
	for name, test := range map[string]struct {
		approval guard.Approval
		send     func(context.Context) error
	}{
		"a volume, under any rule": {guard.Approval{
			Rules: []api.DeleteRule{guard.ControllerCreated, guard.ReplacedNodes},
		}, func(ctx context.Context) error {
			return errorOf(client.DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: new("vol-1")}))
		}},
		"a batch with one unapproved instance": {approve(guard.AWSRef(api.AWSInstance, "i-1")),
			func(ctx context.Context) error {
				return errorOf(
					client.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{"i-1", "i-2"}}))
			}},
		"a delete that the guard does not know": {approve(guard.AWSRef(api.AWSSnapshot, "snap-1")),
			func(ctx context.Context) error {
				return errorOf(client.DeleteSnapshot(ctx, &ec2.DeleteSnapshotInput{SnapshotId: new("snap-1")}))
			}},
		"a release": {send: func(ctx context.Context) error {
			return errorOf(client.ReleaseAddress(ctx, &ec2.ReleaseAddressInput{}))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx := awstest.WriteContext(t, test.approval)
			require.Error(t, test.send(ctx))
			require.Error(t, guard.Withheld(ctx))
		})
	}
}
