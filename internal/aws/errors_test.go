package aws

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"testing"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/problem"
)

func callError(operation string, status int, response error) error {
	return &smithy.OperationError{ServiceID: "EKS", OperationName: operation, Err: &awshttp.ResponseError{
		ResponseError: &smithyhttp.ResponseError{
			Response: &smithyhttp.Response{Response: &http.Response{StatusCode: status}}, Err: response,
		},
	}}
}

func apiError(code, message string) error {
	return &smithy.GenericAPIError{Code: code, Message: message}
}

// classOf returns the kind of a permanent error, or else "wait" or "retry".
func classOf(err error) problem.Kind {
	if permanent, ok := errors.AsType[*problem.Error](err); ok {
		return permanent.Kind
	}
	if _, ok := errors.AsType[*problem.NotYet](err); ok {
		return "wait"
	}
	return "retry"
}

func TestResponsesAreClassifiedAsPermanentWaitOrRetry(t *testing.T) {
	late := Caller{Elapsed: iamPropagationDelay}
	for name, test := range map[string]struct {
		status   int
		response error
		caller   Caller
		class    problem.Kind
		says     string
	}{
		"throttling": {
			status: 400, response: apiError("ThrottlingException", "slow down"), class: "retry",
		},
		"a 429": {status: 429, response: apiError("Other", ""), class: "retry"},
		"a server error": {
			status: 503, response: &types.ServiceUnavailableException{}, class: "retry",
		},
		"a cluster that is updating": {
			response: &types.InvalidRequestException{Message: new("Cluster 'shop' is not in ACTIVE status")},
			caller:   late, class: "wait",
		},
		"a busy node group": {
			response: &types.ResourceInUseException{Message: new("Nodegroup cannot be updated")}, class: "wait",
		},
		"a busy Auto Scaling group": {response: apiError("ScalingActivityInProgress", ""), class: "wait"},
		"a name that is taken": {
			response: &types.ResourceInUseException{Message: new("Cluster already exists with name: shop")},
			class:    problem.Rejected, says: "Use another name",
		},
		"an unhealthy node group": {
			response: &types.InvalidRequestException{Message: new("Nodegroup health has issues")},
			class:    problem.Rejected,
		},
		"a new role": {
			response: &types.InvalidParameterException{Message: new("Error in role params")}, class: "wait",
		},
		"a role that stays unknown": {
			response: &types.InvalidParameterException{Message: new("Error in role params")}, caller: late,
			class: problem.Rejected,
		},
		"an add-on that just failed": {
			response: &types.InvalidParameterException{Message: new("Addon is CREATE_FAILED")}, class: "wait",
		},
		"an add-on that stays failed": {
			response: &types.InvalidParameterException{Message: new("Addon is CREATE_FAILED")}, caller: late,
			class: problem.Rejected,
		},
		"a deleted resource": {
			response: &types.ResourceNotFoundException{}, class: problem.Failed, says: "deleted during the run",
		},
		"a deleted cluster": {
			response: &types.ClientException{Message: new("No cluster found for name: shop")}, class: problem.Failed,
		},
		"credentials that expired mid-run": {response: apiError("ExpiredTokenException", ""), class: "retry"},
		"credentials that never worked": {
			response: apiError("InvalidClientTokenId", ""), caller: Caller{FirstContact: true}, class: problem.BadInput,
		},
		"a denial": {
			response: apiError("UnauthorizedOperation", "no"), caller: Caller{Principal: "ops", RetryHint: "resume"},
			class: problem.Denied, says: "for ops, then resume",
		},
		"EKS's denial of a launch template": {
			response: &types.InvalidRequestException{
				Message: new("You are not authorized to launch instances with this launch template. " +
					"Encoded authorization failure message: SAh2"),
			},
			class: problem.Denied, says: "with this launch template. AWS requires",
		},
		"Auto Scaling's denial of a launch template": {
			response: apiError("AccessDenied", "You are not authorized to use launch template: lt-1"),
			class:    problem.Denied, says: "iam:PassRole",
		},
		"a denial reported as a 400": {
			response: &types.InvalidRequestException{
				Message: new("Failed to validate if SLR exists due to missing permissions for 'iam:GetRole'"),
			}, class: problem.Denied,
		},
		"invalid parameters": {response: smithy.InvalidParamsError{}, class: problem.Rejected},
		"no response": {
			response: io.ErrUnexpectedEOF, class: "retry", says: "EKS CreateAddon got no answer",
		},
	} {
		t.Run(name, func(t *testing.T) {
			err := Classify(callError("CreateAddon", cmp.Or(test.status, http.StatusBadRequest), test.response),
				test.caller)
			require.Equal(t, test.class, classOf(err), err)
			require.ErrorContains(t, err, test.says)
		})
	}
}

func TestMissingCredentialsArePermanentOnlyAtFirstContact(t *testing.T) {
	missing := &CredentialsError{Summary: "none", Cause: io.EOF, Fix: trustFix}
	require.Equal(t, problem.BadInput, classOf(Classify(missing, Caller{FirstContact: true})))
	require.EqualValues(t, "retry", classOf(Classify(missing, Caller{})))
	throttled := &CredentialsError{Cause: callError("AssumeRole", 400, apiError("Throttling", ""))}
	require.EqualValues(t, "retry", classOf(Classify(throttled, Caller{FirstContact: true})))
}

func TestFailedReadsAreClassified(t *testing.T) {
	denied := callError("ListInsights", 400, apiError("AccessDeniedException", "no"))
	for err, want := range map[error]ReadFailure{
		denied: ReadDenied,
		callError("List", 403, apiError("Other", "")):                     ReadDenied,
		callError("List", 404, apiError("UnknownOperationException", "")): ReadRefused,
		callError("List", 400, apiError("ThrottlingException", "")):       ReadTransient,
		callError("List", 403, apiError("ExpiredTokenException", "")):     ReadTransient,
		&CredentialsError{Cause: denied}:                                  ReadTransient,
		io.EOF:                                                            ReadTransient,
	} {
		require.Equal(t, want, ClassifyRead(err), err)
	}
	heading, _, _ := SplitError(denied)
	require.Equal(t, "eks:ListInsights: AccessDeniedException", heading)
	require.Equal(t, "EKS ListInsights was denied", SummarizeError(denied))
}

func TestEachServicesNotFoundIsRecognized(t *testing.T) {
	missing := apiError("ValidationError", "it does not exist")
	require.True(t, IsAnyNotFound(apiError("InvalidVolume.NotFound", "")))
	require.True(t, IsAnyNotFound(apiError("NoSuchEntity", "")))
	require.True(t, IsAnyNotFound(&smithy.OperationError{ServiceID: cloudformation.ServiceID, Err: missing}))
	require.False(t, IsAnyNotFound(&smithy.OperationError{ServiceID: autoscaling.ServiceID, Err: missing}))
	require.False(t, IsAnyNotFound(nil))
}

func TestRefusedNoOpIsNotMistakenForARefusedChange(t *testing.T) {
	for message, noOp := range map[string]bool{
		"No changes needed for the logging config provided":             true,
		"Cluster is already at the desired configuration":               true,
		"Unsupported authentication mode update from API to API":        true,
		"Unsupported authentication mode update from CONFIG_MAP to API": false,
		"Only one type of update can be allowed":                        false,
	} {
		require.Equal(t, noOp, isNoChange(&types.InvalidParameterException{Message: &message}), message)
	}
	require.False(t, isNoChange(nil))
}

func TestRegionWithoutFargateIsNotMistakenForAMissingPermission(t *testing.T) {
	denial := func(message string) error { return &types.AccessDeniedException{Message: &message} }
	require.True(t, isFargateUnavailable("us-gov-west-1", denial("")))
	require.True(t,
		isFargateUnavailable("eu-south-9", denial("Account 123456789012 is not authorized to use this service")))
	require.False(t,
		isFargateUnavailable("us-west-2", denial("User: ci is not authorized to perform: eks:ListFargateProfiles")))
	require.False(t, isFargateUnavailable("us-gov-west-1", &types.ServerException{}))
}
