package aws

import (
	"context"
	"regexp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/smithy-go/middleware"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/workflows/api"
)

var destructive = regexp.MustCompile(`^(Delete|Terminate|Release|Deregister|Detach|Disassociate|Remove)`)

// changesInPlace are named like deletes, but only change a setting that a plan shows as a field.
var changesInPlace = []string{"DeleteTags", "DisassociateAccessPolicy"}

// guardDeletes adds middleware that withholds a delete if it was not approved, or if its target is unknown.
func guardDeletes(stack *middleware.Stack) error {
	operation := stack.ID()
	if !destructive.MatchString(operation) || slices.Contains(changesInPlace, operation) {
		return nil
	}
	check := func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (
		out middleware.InitializeOutput, metadata middleware.Metadata, err error,
	) {
		targets := deleteTargets(in.Parameters)
		if len(targets) == 0 {
			return out, metadata, guard.Withhold(ctx, "what "+operation+" would remove")
		}
		for _, target := range targets {
			if err := guard.Check(ctx, guard.Request{Deletions: []api.Deletion{{ResourceRef: target}}}); err != nil {
				return out, metadata, err
			}
		}
		return next.HandleInitialize(ctx, in)
	}
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("DeleteGuard", check), middleware.After)
}

// deleteTargets returns the resources that a call's input would delete, or nil for an unknown input type.
func deleteTargets(input any) []api.ResourceRef {
	switch in := input.(type) {
	case *eks.DeleteClusterInput:
		return guardRefs(api.ResourceCluster, aws.ToString(in.Name))
	case *eks.DeleteNodegroupInput:
		return guardRefs(api.ResourceNodeGroup, aws.ToString(in.NodegroupName))
	case *eks.DeleteFargateProfileInput:
		return guardRefs(api.ResourceFargateProfile, aws.ToString(in.FargateProfileName))
	case *eks.DeleteAddonInput:
		return guardRefs(api.ResourceAddon, aws.ToString(in.AddonName))
	case *eks.DeleteCapabilityInput:
		return guardRefs(api.ResourceCapability, aws.ToString(in.CapabilityName))
	case *eks.DeleteAccessEntryInput:
		return guardRefs(api.ResourceAccessEntry, aws.ToString(in.PrincipalArn))
	case *eks.DeletePodIdentityAssociationInput:
		return guardRefs(api.ResourcePodIdentity, aws.ToString(in.AssociationId))
	case *autoscaling.TerminateInstanceInAutoScalingGroupInput:
		return guardRefs(api.AWSInstance, aws.ToString(in.InstanceId))
	case *ec2.TerminateInstancesInput:
		return guardRefs(api.AWSInstance, in.InstanceIds...)
	case *ec2.DeleteNetworkInterfaceInput:
		return guardRefs(api.AWSNetworkInterface, aws.ToString(in.NetworkInterfaceId))
	case *ec2.DeleteVolumeInput:
		return guardRefs(api.AWSVolume, aws.ToString(in.VolumeId))
	case *ec2.DeleteSecurityGroupInput:
		return guardRefs(api.AWSSecurityGroup, aws.ToString(in.GroupId))
	case *elbv2.DeleteTargetGroupInput:
		return guardRefs(api.AWSTargetGroup, aws.ToString(in.TargetGroupArn))
	case *elbv2.DeleteLoadBalancerInput:
		return guardRefs(api.AWSLoadBalancer, aws.ToString(in.LoadBalancerArn))
	case *elb.DeleteLoadBalancerInput:
		return guardRefs(api.AWSLoadBalancer, aws.ToString(in.LoadBalancerName))
	}
	return createdTargets(input)
}

// createdTargets is deleteTargets for what eksflow creates around a cluster.
func createdTargets(input any) []api.ResourceRef {
	part := func(kind api.AWSResourceKind, name, whole *string) []api.ResourceRef {
		return []api.ResourceRef{guard.PartRef(kind, aws.ToString(name), aws.ToString(whole))}
	}
	switch in := input.(type) {
	case *ec2.DeleteNatGatewayInput:
		return guardRefs(api.AWSNATGateway, aws.ToString(in.NatGatewayId))
	case *ec2.ReleaseAddressInput:
		return guardRefs(api.AWSAddress, aws.ToString(in.AllocationId))
	case *ec2.DeleteSubnetInput:
		return guardRefs(api.AWSSubnet, aws.ToString(in.SubnetId))
	case *ec2.DisassociateRouteTableInput:
		return guardRefs(guard.RouteAssociation, aws.ToString(in.AssociationId))
	case *ec2.DeleteRouteTableInput:
		return guardRefs(api.AWSRouteTable, aws.ToString(in.RouteTableId))
	case *ec2.DetachInternetGatewayInput:
		return guardRefs(api.AWSInternetGateway, aws.ToString(in.InternetGatewayId))
	case *ec2.DeleteInternetGatewayInput:
		return guardRefs(api.AWSInternetGateway, aws.ToString(in.InternetGatewayId))
	case *ec2.DeleteVpcInput:
		return guardRefs(api.AWSVPC, aws.ToString(in.VpcId))
	case *ec2.DeleteLaunchTemplateInput:
		return guardRefs(api.AWSLaunchTemplate, aws.ToString(in.LaunchTemplateId))
	case *iam.DeleteRoleInput:
		return guardRefs(api.AWSRole, aws.ToString(in.RoleName))
	case *iam.RemoveRoleFromInstanceProfileInput:
		return guardRefs(api.AWSInstanceProfile, aws.ToString(in.InstanceProfileName))
	case *iam.DeleteInstanceProfileInput:
		return guardRefs(api.AWSInstanceProfile, aws.ToString(in.InstanceProfileName))
	case *iam.DeleteOpenIDConnectProviderInput:
		return guardRefs(api.AWSOIDCProvider, aws.ToString(in.OpenIDConnectProviderArn))
	case *ec2.DeleteRouteInput:
		return part(api.AWSRoute, in.DestinationCidrBlock, in.RouteTableId)
	case *iam.DetachRolePolicyInput:
		return part(api.AWSAttachment, in.PolicyArn, in.RoleName)
	case *iam.DeleteRolePolicyInput:
		return part(api.AWSRolePolicy, in.PolicyName, in.RoleName)
	}
	return nil
}

func guardRefs[Kind ~string](kind Kind, ids ...string) (all []api.ResourceRef) {
	for _, id := range ids {
		all = append(all, guard.AWSRef(kind, id))
	}
	return all
}
