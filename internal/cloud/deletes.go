package cloud

import (
	"context"
	"regexp"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/smithy-go/middleware"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
)

var destructive = regexp.MustCompile(`^(Delete|Terminate|Release|Deregister)`)

// guardDeletes withholds every delete that was not approved, and every one whose target it cannot name.
func guardDeletes(stack *middleware.Stack) error {
	operation := stack.ID()
	if !destructive.MatchString(operation) || operation == "DeleteTags" {
		return nil
	}
	check := func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (
		out middleware.InitializeOutput, metadata middleware.Metadata, err error,
	) {
		targets := deletedBy(in.Parameters)
		if len(targets) == 0 {
			return out, metadata, guard.Withhold(ctx, "what "+operation+" would remove")
		}
		for _, target := range targets {
			if err := guard.Check(ctx, guard.Request{Deletions: []guard.Deletion{{Ref: target}}}); err != nil {
				return out, metadata, err
			}
		}
		return next.HandleInitialize(ctx, in)
	}
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("DeleteGuard", check), middleware.After)
}

// deletedBy names what a call's input would delete.
func deletedBy(input any) []guard.Ref {
	switch in := input.(type) {
	case *eks.DeleteClusterInput:
		return refs(plan.ClusterPart, aws.ToString(in.Name))
	case *eks.DeleteNodegroupInput:
		return refs(plan.NodeGroupPart, aws.ToString(in.NodegroupName))
	case *eks.DeleteFargateProfileInput:
		return refs(plan.FargatePart, aws.ToString(in.FargateProfileName))
	case *eks.DeleteAddonInput:
		return refs(plan.AddonPart, aws.ToString(in.AddonName))
	case *eks.DeleteCapabilityInput:
		return refs(plan.CapabilityPart, aws.ToString(in.CapabilityName))
	case *eks.DeleteAccessEntryInput:
		return refs(plan.AccessEntryPart, aws.ToString(in.PrincipalArn))
	case *eks.DeletePodIdentityAssociationInput:
		return refs(plan.PodIdentityPart, aws.ToString(in.AssociationId))
	case *autoscaling.TerminateInstanceInAutoScalingGroupInput:
		return refs(plan.Instance, aws.ToString(in.InstanceId))
	case *ec2.TerminateInstancesInput:
		return refs(plan.Instance, in.InstanceIds...)
	case *ec2.DeleteNetworkInterfaceInput:
		return refs(plan.Interface, aws.ToString(in.NetworkInterfaceId))
	case *ec2.DeleteVolumeInput:
		return refs(plan.Volume, aws.ToString(in.VolumeId))
	case *ec2.DeleteSecurityGroupInput:
		return refs(plan.SecurityGroup, aws.ToString(in.GroupId))
	case *elbv2.DeleteTargetGroupInput:
		return refs(plan.TargetGroup, aws.ToString(in.TargetGroupArn))
	case *elbv2.DeleteLoadBalancerInput:
		return refs(plan.LoadBalancer, aws.ToString(in.LoadBalancerArn))
	case *elb.DeleteLoadBalancerInput:
		return refs(plan.LoadBalancer, aws.ToString(in.LoadBalancerName))
	}
	return nil
}

func refs[Kind ~string](kind Kind, ids ...string) (all []guard.Ref) {
	for _, id := range ids {
		all = append(all, guard.InAWS(kind, id))
	}
	return all
}
