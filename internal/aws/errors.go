package aws

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/smithy-go"

	"github.com/eksflow/eksflow/internal/guard/fence"
	"github.com/eksflow/eksflow/internal/problem"
)

// This is the only file of the product that inspects the code, type or HTTP status of an AWS error.

// Caller describes who made a failed call, and when.
type Caller struct {
	// Principal is the IAM identity that needs any missing permission.
	Principal string
	// RetryHint is what the operator does after a fix: "resume" or "run again".
	RetryHint string
	// Elapsed is how long the step has been running.
	Elapsed time.Duration
	// FirstContact makes missing or rejected credentials a permanent error.
	FirstContact bool
}

// iamPropagationDelay is how long a new role may take to become visible to every service.
const iamPropagationDelay = 2 * time.Minute

// LaunchTemplatePermissionsHint explains why a caller that launches no instance still needs permission to.
const LaunchTemplatePermissionsHint = "AWS requires of whoever uses a launch template ec2:RunInstances on it, " +
	"ec2:CreateTags if it has tags, and iam:PassRole if it has an instance profile"

var (
	// unknownRoleMessage matches the ways in which EKS rejects a role that has not propagated yet.
	unknownRoleMessage = regexp.MustCompile(`(?i)(role|arn:\S+).* does not exist|Error in role params|Role could not ` +
		`be assumed|have the Amazon EKS Managed Policies|` +
		`role's policy must include|PodExecutionRole Trust Policy|invalid principal|` +
		`Trust policy of the role provided is invalid|not found in the trust relationships`)
	alreadyExistsMessage  = regexp.MustCompile(`(?i)already (exists|in use)`)
	templateDeniedMessage = regexp.MustCompile(`not authorized to (launch instances with this|use) launch template`)
	deniedActionMessage   = regexp.MustCompile(
		`(?:not authorized to perform: |missing permissions for ')([a-z0-9-]+:\w+)`)
	noChangeMessage       = regexp.MustCompile(`(?i)No changes needed|already at the desired configuration`)
	modeChangeMessage     = regexp.MustCompile(`Unsupported authentication mode update from (\w+) to (\w+)`)
	refreshRunningMessage = regexp.MustCompile(`(?i)refresh.*(in.progress|already running)`)
)

// quotaFixes says what to do about each quota that a new network or role may meet.
var quotaFixes = map[string]string{
	"VpcLimitExceeded": "Delete a VPC, or raise \"VPCs per Region\" in Service Quotas",
	"InternetGatewayLimitExceeded": "Delete an unused internet gateway, or raise \"Internet gateways per Region\" " +
		"in Service Quotas",
	"AddressLimitExceeded": "Release an address, set network.nat to single, or raise \"EC2-VPC Elastic IPs\" " +
		"in Service Quotas",
	"NatGatewayLimitExceeded": "Delete a NAT gateway in that zone, or raise \"NAT gateways per Availability Zone\" " +
		"in Service Quotas",
}

// IsAWSError reports whether err comes from an AWS call, or from getting credentials for one.
func IsAWSError(err error) bool {
	_, fromCredentials := errors.AsType[*CredentialsError](err)
	_, fromCall := errors.AsType[*smithy.OperationError](err)
	return fromCredentials || fromCall
}

// Classify returns a *problem.Error for a permanent AWS error, a *problem.NotYet for one to wait out, and any other
// error for one to retry. It returns an error that is not from AWS unchanged.
func Classify(err error, caller Caller) error {
	if missing, ok := errors.AsType[*CredentialsError](err); ok && !isRetryable(err) {
		return caller.credentialsError("%s. %s", missing, missing.Fix)
	}
	failed, ok := errors.AsType[*smithy.OperationError](err)
	if !ok {
		return err
	}
	if response, ok := errors.AsType[smithy.APIError](failed); ok {
		return classifyResponse(failed, response, caller)
	}
	if invalid, ok := errors.AsType[smithy.InvalidParamsError](failed); ok {
		return problem.New(problem.Rejected, "%s: %v", operationName(failed), invalid)
	}
	return fmt.Errorf("%s got no answer: %w", operationName(failed), failed.Err)
}

func classifyResponse(failed *smithy.OperationError, response smithy.APIError, caller Caller) error {
	operation := operationName(failed)
	code := response.ErrorCode()
	message := strings.TrimSuffix(response.ErrorMessage(), ".")
	roleMayBeNew := caller.Elapsed < iamPropagationDelay
	switch {
	case isRetryable(failed):
		return fmt.Errorf("%s: %s: %s", operation, code, message)
	case IsAlreadyExists(failed):
		return problem.New(problem.Rejected,
			"%s: %s. Use another name, or delete the existing resource", operation, message)
	case quotaFixes[code] != "":
		return problem.New(problem.Rejected, "%s was refused, since the account is at a quota: %s. %s, then %s",
			operation, message, quotaFixes[code], caller.RetryHint)
	case isBusy(failed):
		return problem.Await("%s to accept %s; it is busy: %s", failed.ServiceID, failed.OperationName, message)
	case isBadCredentials(failed):
		return caller.credentialsError("AWS does not accept the worker's credentials (%s: %s). %s", code, message,
			CredentialsFix)
	case isTemplateDenied(failed):
		message, _, _ = strings.Cut(message, ". Encoded authorization failure")
		return problem.New(problem.Denied, "%s was denied: %s. %s. Allow those for %s, then %s",
			operation, message, LaunchTemplatePermissionsHint, caller.Principal, caller.RetryHint)
	case IsDenied(failed), DeniedAction(failed) != "":
		return problem.New(problem.Denied, "%s was denied: %s. Allow that action for %s, then %s", operation, message,
			caller.Principal, caller.RetryHint)
	case roleMayBeNew && unknownRoleMessage.MatchString(message) && !strings.HasPrefix(failed.OperationName, "Get"):
		return problem.Await("IAM to propagate the role, in case it is new (%s: %s)", failed.OperationName, message)
	case roleMayBeNew && failed.OperationName == "CreateAddon" && strings.Contains(message, "CREATE_FAILED"):
		return problem.Await("EKS to accept CreateAddon: %s", message)
	case IsNotFound(failed):
		return problem.New(problem.Failed,
			"%s: %s. It was deleted during the run; run again to plan from what is there now", operation, message)
	}
	return problem.New(problem.Rejected, "%s was refused: %s: %s. Fix that, then run again", operation, code, message)
}

// credentialsError is permanent at first contact. Later in a run, credentials are more likely to come back than to
// have been wrong all along, so the error is retried.
func (c Caller) credentialsError(format string, args ...any) error {
	if c.FirstContact {
		return problem.New(problem.BadInput, format, args...)
	}
	return fmt.Errorf(format, args...)
}

func operationName(failed *smithy.OperationError) string {
	return failed.ServiceID + " " + failed.OperationName
}

// messageWithCode returns an AWS error's message if its code is one of codes. Services differ in whether a code ends in
// Exception, so that suffix is ignored.
func messageWithCode(err error, codes ...string) (message string, found bool) {
	response, ok := errors.AsType[smithy.APIError](err)
	if !ok || !slices.Contains(codes, strings.TrimSuffix(response.ErrorCode(), "Exception")) {
		return "", false
	}
	return response.ErrorMessage(), true
}

func hasCode(err error, codes ...string) bool {
	_, found := messageWithCode(err, codes...)
	return found
}

// hasResponse reports whether AWS returned the error, as opposed to the request getting no response.
func hasResponse(err error) bool {
	_, ok := errors.AsType[smithy.APIError](err)
	return ok
}

// httpStatus returns the status of an error response, or zero.
func httpStatus(err error) int {
	if response, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		return response.HTTPStatusCode()
	}
	return 0
}

// IsNotFound reports whether EKS says that the resource does not exist.
func IsNotFound(err error) bool {
	if _, ok := errors.AsType[*ekstypes.ResourceNotFoundException](err); ok {
		return true
	}
	client, ok := errors.AsType[*ekstypes.ClientException](err)
	return ok && strings.Contains(client.ErrorMessage(), "No cluster found for name")
}

// IgnoreNotFound returns nil if IsNotFound(err), and otherwise err.
func IgnoreNotFound(err error) error {
	if IsNotFound(err) {
		return nil
	}
	return err
}

// IsAnyNotFound reports whether any AWS service says that the resource does not exist. IAM says so with NoSuchEntity,
// and CloudFormation with a ValidationError.
func IsAnyNotFound(err error) bool {
	response, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return false
	}
	return strings.Contains(response.ErrorCode(), "NotFound") || isNoSuchEntity(err) || isStackNotFound(err)
}

// IgnoreAnyNotFound returns nil if IsAnyNotFound(err), and otherwise err.
func IgnoreAnyNotFound(err error) error {
	if IsAnyNotFound(err) {
		return nil
	}
	return err
}

func isNoSuchEntity(err error) bool { return hasCode(err, "NoSuchEntity") }

func isStackNotFound(err error) bool {
	failed, ok := errors.AsType[*smithy.OperationError](err)
	message, _ := messageWithCode(err, "ValidationError")
	return ok && failed.ServiceID == cloudformation.ServiceID && strings.Contains(message, "does not exist")
}

// IsAlreadyExists reports whether a name is taken. EKS returns the same 409 for a busy resource.
func IsAlreadyExists(err error) bool {
	inUse, ok := errors.AsType[*ekstypes.ResourceInUseException](err)
	return ok && alreadyExistsMessage.MatchString(inUse.ErrorMessage())
}

// IsAlreadyThere reports whether EC2 or IAM refused a write because an earlier one, which a read may not show yet, has
// done the same.
func IsAlreadyThere(err error) bool {
	return hasCode(err, "InvalidSubnet.Conflict", "RouteAlreadyExists", "Resource.AlreadyAssociated",
		"EntityAlreadyExists")
}

// AwaitIAM turns the refusals that IAM's eventual consistency causes into a problem.NotYet, while a step is young.
func AwaitIAM(err error, elapsed time.Duration) error {
	if reason, _ := RefusalReason(err); elapsed < iamPropagationDelay && (IsAlreadyThere(err) || isNoSuchEntity(err)) {
		return problem.Await("IAM's reads to catch up with its writes (%s)", reason)
	}
	return err
}

// IsThrottled reports whether the call exceeded a service's rate limit.
func IsThrottled(err error) bool {
	return retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err) == aws.TrueTernary
}

// isRetryable reports whether a response tells the caller to try again later.
func isRetryable(err error) bool {
	status := httpStatus(err)
	return IsThrottled(err) || status >= http.StatusInternalServerError || status == http.StatusTooManyRequests ||
		status == http.StatusRequestTimeout || status == http.StatusPreconditionRequired
}

// IsDenied reports whether the identity lacks permission for the call.
func IsDenied(err error) bool { return hasCode(err, "AccessDenied", "UnauthorizedOperation") }

// isTemplateDenied reports whether EKS or Auto Scaling found that the caller may not launch a launch template. EKS
// reports that with a 400.
func isTemplateDenied(err error) bool {
	message, _ := messageWithCode(err, "InvalidRequest", "InvalidParameter", "AccessDenied", "ValidationError")
	return templateDeniedMessage.MatchString(message)
}

// DeniedAction returns the IAM action that an error names as denied, if any. EKS checks some actions on behalf of its
// caller, and reports those with a 400.
func DeniedAction(err error) string {
	message, _ := messageWithCode(err, "AccessDenied", "UnauthorizedOperation", "InvalidRequest", "InvalidParameter")
	if match := deniedActionMessage.FindStringSubmatch(message); match != nil {
		return match[1]
	}
	return ""
}

// isBadCredentials reports whether AWS rejected the identity itself.
func isBadCredentials(err error) bool {
	return hasCode(err, "ExpiredToken", "InvalidClientTokenId", "UnrecognizedClient", "SignatureDoesNotMatch",
		"InvalidSignature", "RequestExpired", "AuthFailure")
}

// isBusy reports whether a write may be accepted once other work on the resource has ended.
func isBusy(err error) bool {
	// EKS refuses a new node group with a 400 while the cluster is UPDATING, a status that can outlast its update.
	if message, found := messageWithCode(err, "InvalidRequest"); found {
		return strings.Contains(message, "is not in ACTIVE status")
	}
	return hasCode(err, "ResourceInUse", "ScalingActivityInProgress", "ResourceContention", "ConcurrentModification") &&
		!IsAlreadyExists(err)
}

// isNoChange reports whether EKS refused an update because the cluster already has the setting.
func isNoChange(err error) bool {
	message, _ := messageWithCode(err, "InvalidParameter")
	modes := modeChangeMessage.FindStringSubmatch(message)
	return noChangeMessage.MatchString(message) || modes != nil && modes[1] == modes[2]
}

// IsLaunchUnsupported reports whether ScalingGroup.Launch cannot be used because of the group's purchase options, its
// region or the caller's policy.
func IsLaunchUnsupported(err error) bool {
	return hasCode(err, "UnsupportedOperation", "ValidationError", "InvalidAction", "InvalidParameterCombination") ||
		IsDenied(err)
}

// IsLaunchInProgress reports whether an earlier ScalingGroup.Launch with the same token is still running.
func IsLaunchInProgress(err error) bool { return hasCode(err, "IdempotentCallInProgress") }

// isFargateUnavailable reports whether a denial means that the region has no Fargate, as in GovCloud, and not that a
// policy is missing.
func isFargateUnavailable(region string, err error) bool {
	message, denied := messageWithCode(err, "AccessDenied")
	return denied &&
		(strings.HasPrefix(region, "us-gov-") || strings.Contains(message, "not authorized to use this service"))
}

// isNoAddonSchema reports whether EKS has no configuration schema for an add-on version.
func isNoAddonSchema(err error) bool { return hasCode(err, "ResourceNotFound", "InvalidParameter") }

// isNoInsightsRefresh reports whether a cluster's insights were never refreshed. EKS does not document that response,
// so both likely ones count.
func isNoInsightsRefresh(err error) bool { return hasCode(err, "InvalidRequest") || IsNotFound(err) }

func isInsightsRefreshRunning(err error) bool {
	response, ok := errors.AsType[smithy.APIError](err)
	return ok && refreshRunningMessage.MatchString(response.ErrorMessage())
}

func isTemplateNameTaken(err error) bool {
	return hasCode(err, "InvalidLaunchTemplateName.AlreadyExists")
}

// bucketRegion returns the region to which S3 redirected a request, if it did.
func bucketRegion(err error) (region string, redirected bool) {
	response, ok := errors.AsType[*awshttp.ResponseError](err)
	if !ok || response.HTTPStatusCode() != http.StatusMovedPermanently {
		return "", false
	}
	return response.Response.Header.Get("X-Amz-Bucket-Region"), true
}

// dryRunError returns nil if EC2 says that the call would have succeeded, and otherwise err.
func dryRunError(err error) error {
	if hasCode(err, "DryRunOperation") {
		return nil
	}
	return err
}

// wrapDeniedRead turns a denied read into a plain error, so that it is not mistaken for a denial of the
// dry run that needed it.
func wrapDeniedRead(err error) error {
	if message, denied := messageWithCode(err, "AccessDenied", "UnauthorizedOperation"); denied {
		return fmt.Errorf("a read was denied: %s", message)
	}
	return err
}

// RefusalReason returns the code and message of a response that repeating the call at once would not change. It
// returns false for success, a retryable response, or no response.
func RefusalReason(err error) (reason string, refused bool) {
	response, ok := errors.AsType[smithy.APIError](err)
	if !ok || isRetryable(err) {
		return "", false
	}
	return response.ErrorCode() + ": " + response.ErrorMessage(), true
}

// ReadFailure says why a read failed, for a caller that can continue without the result.
type ReadFailure int

// The ways in which a read can fail.
const (
	// ReadTransient may succeed later. It includes bad credentials, which are not specific to one read.
	ReadTransient ReadFailure = iota
	ReadDenied
	// ReadRefused is invalid or unsupported.
	ReadRefused
)

// ClassifyRead returns why a read failed. An error that is not from AWS is transient.
func ClassifyRead(err error) ReadFailure {
	if _, ok := errors.AsType[*CredentialsError](err); ok || !hasResponse(err) ||
		IsThrottled(err) || isBadCredentials(err) {
		return ReadTransient
	}
	if IsDenied(err) {
		return ReadDenied
	}
	switch httpStatus(err) {
	case http.StatusForbidden:
		return ReadDenied
	case http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotAcceptable,
		http.StatusNotImplemented:
		return ReadRefused
	}
	return ReadTransient
}

// IsPublishRefused reports whether SNS would refuse the same message again. A throttled KMS key is a 400 too.
func IsPublishRefused(err error) bool {
	return ClassifyRead(err) != ReadTransient && !hasCode(err, "KMSThrottling")
}

// SplitError returns an error response without its request ID, as a heading such as "eks:ListInsights:
// AccessDeniedException" and AWS's message. It returns false for any other error.
func SplitError(err error) (heading, message string, ok bool) {
	failed, fromCall := errors.AsType[*smithy.OperationError](err)
	response, answered := errors.AsType[smithy.APIError](err)
	if !fromCall || !answered {
		return "", "", false
	}
	heading = fmt.Sprintf("%s:%s: %s", strings.ToLower(failed.ServiceID), failed.OperationName, response.ErrorCode())
	return heading, response.ErrorMessage(), true
}

// SummarizeError returns a short clause for a failed call, such as "IAM GetRole was denied".
func SummarizeError(err error) string {
	failed, ok := errors.AsType[*smithy.OperationError](err)
	if !ok {
		return err.Error()
	}
	if IsDenied(err) || httpStatus(err) == http.StatusForbidden {
		return operationName(failed) + " was denied"
	}
	if response, ok := errors.AsType[smithy.APIError](err); ok {
		return operationName(failed) + " failed with " + response.ErrorCode()
	}
	return operationName(failed) + " got no answer"
}

// metricResult returns the value of the result label for one request.
func metricResult(status int, err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, fence.ErrWriteWithheld):
		return "withheld"
	case status == http.StatusTooManyRequests, IsThrottled(err):
		return "throttled"
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return "denied"
	case status == http.StatusNotFound:
		return "notFound"
	case status >= http.StatusInternalServerError:
		return "serverError"
	case status >= http.StatusMultipleChoices:
		return "rejected"
	}
	return "noAnswer"
}

// IsTemplateGone reports whether Session.Template found no such launch template, or no such version of it.
func IsTemplateGone(err error) bool {
	missing, ok := errors.AsType[*problem.Error](err)
	return ok && missing.Kind == problem.BadInput || IsAnyNotFound(err)
}
