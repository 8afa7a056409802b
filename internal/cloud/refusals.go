package cloud

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
)

// refusal returns AWS's words if its error has one of some codes. Services differ in whether those end in Exception.
func refusal(err error, codes ...string) (message string, found bool) {
	reply, answered := errors.AsType[smithy.APIError](err)
	if !answered || !slices.Contains(codes, strings.TrimSuffix(reply.ErrorCode(), "Exception")) {
		return "", false
	}
	return reply.ErrorMessage(), true
}

// IsThrottled is true of any service's words for too many calls.
func IsThrottled(err error) bool {
	return retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err) == aws.TrueTernary
}

// IsDenied is true of a call that the identity may not make.
func IsDenied(err error) bool {
	_, found := refusal(err, "AccessDenied", "UnauthorizedOperation")
	return found
}

// LaunchTemplateNeeds says why a caller who launches nothing needs the right to.
const LaunchTemplateNeeds = "AWS requires of whoever uses a launch template ec2:RunInstances on it, " +
	"ec2:CreateTags if it has tags, and iam:PassRole if it has an instance profile"

var (
	templateDenial = regexp.MustCompile(`not authorized to (launch instances with this|use) launch template`)
	deniedAction   = regexp.MustCompile(`(?:not authorized to perform: |missing permissions for ')([a-z0-9-]+:\w+)`)
)

// IsTemplateDenied is true where EKS or Auto Scaling finds that its caller could not launch a template. EKS's is a 400.
func IsTemplateDenied(err error) bool {
	message, _ := refusal(err, "InvalidRequest", "InvalidParameter", "AccessDenied", "ValidationError")
	return templateDenial.MatchString(message)
}

// DeniedAction is the IAM action that a refusal names, if any. EKS reports some that it checks for its caller with a 400.
func DeniedAction(err error) string {
	message, _ := refusal(err, "AccessDenied", "UnauthorizedOperation", "InvalidRequest", "InvalidParameter")
	if match := deniedAction.FindStringSubmatch(message); match != nil {
		return match[1]
	}
	return ""
}

// IsBadCredentials is true where AWS does not accept the identity at all.
func IsBadCredentials(err error) bool {
	_, found := refusal(err, "ExpiredToken", "InvalidClientTokenId", "UnrecognizedClient", "SignatureDoesNotMatch", "InvalidSignature", "RequestExpired", "AuthFailure")
	return found
}

// IsBusy is true of a write that may be taken once other work has ended.
func IsBusy(err error) bool {
	// EKS refuses a new node group with a 400 while the cluster is UPDATING, a status that can outlast its update.
	if message, found := refusal(err, "InvalidRequest"); found {
		return strings.Contains(message, "is not in ACTIVE status")
	}
	_, found := refusal(err, "ResourceInUse", "ScalingActivityInProgress", "ResourceContention")
	return found && !IsAlreadyThere(err)
}

var (
	noChange   = regexp.MustCompile(`(?i)No changes needed|already at the desired configuration`)
	modeChange = regexp.MustCompile(`Unsupported authentication mode update from (\w+) to (\w+)`)
)

// IsNoChange is true of EKS's refusal to give a cluster a setting that it has.
func IsNoChange(err error) bool {
	message, _ := refusal(err, "InvalidParameter")
	modes := modeChange.FindStringSubmatch(message)
	return noChange.MatchString(message) || modes != nil && modes[1] == modes[2]
}
