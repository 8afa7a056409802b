package activities

import (
	"errors"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/problem"
)

// The sandbox gives few of these refusals by itself.
func TestWhichOfEKSsRefusalsAreWaitedOut(t *testing.T) {
	for _, test := range []struct {
		reply error
		after time.Duration
		waits bool
	}{
		{reply: &types.InvalidRequestException{Message: new("Cluster 'shop' is not in ACTIVE status")}, after: time.Hour, waits: true},
		{reply: &types.InvalidRequestException{Message: new("Nodegroup health has issues other than [ AsgInstanceLaunchFailures ]")}},
		{reply: &types.ResourceInUseException{Message: new("Nodegroup cannot be updated as it is currently not in Active State")}, waits: true},
		{reply: &types.ResourceInUseException{Message: new("Cluster already exists with name: shop")}},
		{reply: &types.InvalidParameterException{Message: new("Addon is CREATE_FAILED")}, waits: true},
		{reply: &types.InvalidParameterException{Message: new("Addon is CREATE_FAILED")}, after: iamDelay},
	} {
		a := attempt{began: time.Now().Add(-test.after)}
		err := a.classify(&smithy.OperationError{ServiceID: "EKS", OperationName: "CreateAddon", Err: test.reply})
		_, waits := errors.AsType[*problem.NotYet](err)
		_, fails := errors.AsType[*problem.Error](err)
		require.Equal(t, test.waits, waits, err)
		require.Equal(t, !test.waits, fails, err)
	}
}

func TestPermissionsThatAWSChecksForItsCallerAreExplainedAsDenials(t *testing.T) {
	for want, reply := range map[string]error{
		"ec2:RunInstances": &types.InvalidRequestException{
			Message: new("You are not authorized to launch instances with this launch template. Encoded authorization failure message: SAh2"),
		},
		"iam:PassRole if it has an instance profile": &smithy.GenericAPIError{
			Code: "AccessDenied", Message: "You are not authorized to use launch template: lt-0d9b738051139aab9",
		},
		"'iam:GetRole'. Allow that action": &types.InvalidRequestException{
			Message: new("Failed to validate if SLR: AWSServiceRoleForAmazonEKSNodegroup already exists due to missing permissions for 'iam:GetRole'"),
		},
	} {
		var denied *problem.Error
		require.ErrorAs(t, new(attempt).classify(&smithy.OperationError{ServiceID: "EKS", OperationName: "CreateNodegroup", Err: reply}), &denied)
		require.Equal(t, problem.Denied, denied.Kind)
		require.Contains(t, denied.Message, want)
		require.NotContains(t, denied.Message, "SAh2")
	}
}

func TestAccessPolicyIsNamedInTheWorkersPartition(t *testing.T) {
	a := new(attempt)
	a.AWS = &cloud.Session{Principal: "arn:aws-us-gov:sts::123456789012:assumed-role/eksflow-shop/pod"}
	require.Contains(t, a.accessFix(), "--principal-arn arn:aws-us-gov:iam::123456789012:role/eksflow-shop")
	require.Contains(t, a.accessFix(), "--policy-arn arn:aws-us-gov:eks::aws:cluster-access-policy/")
}
