package activities

import (
	"errors"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/require"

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
