package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go"
	"go.temporal.io/sdk/temporal"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// Transient is the failure type of every error that a retry policy retries.
const Transient = "Transient"

const maxMessage = 20_000

// classify is the one place where an AWS or Kubernetes error gets its meaning.
// It returns a *problem.Error if it is permanent, a *problem.NotYet if it is a
// reason to wait, and any other error if the retry policy should take it.
func (t *attempt) classify(err error) error {
	if known, ok := errors.AsType[*problem.Error](err); ok {
		return known
	}
	if notYet, ok := errors.AsType[*problem.NotYet](err); ok {
		return notYet
	}
	if missing, ok := errors.AsType[*cloud.CredentialsError](err); ok && !awsHiccup(err) {
		return t.noAccess("%s. %s", missing, missing.Fix)
	}
	if operation, ok := errors.AsType[*smithy.OperationError](err); ok {
		return t.classifyAWS(operation)
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return t.classifyKubernetes(status, err)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("the worker cannot reach the Kubernetes API: %w", request)
	}
	return err
}

// awsHiccup is a reply that says to come back later.
func awsHiccup(err error) bool {
	if cloud.IsThrottled(err) {
		return true
	}
	reply, ok := errors.AsType[*awshttp.ResponseError](err)
	if !ok {
		return false
	}
	status := reply.HTTPStatusCode()
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests ||
		status == http.StatusRequestTimeout || status == http.StatusPreconditionRequired
}

// iamDelay is how long a role may take to become known everywhere.
const iamDelay = 2 * time.Minute

// newRole is how EKS refuses a role in that time.
var newRole = regexp.MustCompile(`(?i)(role|arn:\S+).* does not exist|Error in role params|Role could not be assumed|have the Amazon EKS Managed Policies|` +
	`role's policy must include|PodExecutionRole Trust Policy|invalid principal`)

func (t *attempt) classifyAWS(failed *smithy.OperationError) error {
	operation := failed.ServiceID + " " + failed.OperationName
	reply, answered := errors.AsType[smithy.APIError](failed)
	if !answered {
		if invalid, ok := errors.AsType[smithy.InvalidParamsError](failed); ok {
			return problem.New(problem.Rejected, "%s: %v", operation, invalid)
		}
		return fmt.Errorf("%s got no answer: %w", operation, failed.Err)
	}
	code, message := reply.ErrorCode(), strings.TrimSuffix(reply.ErrorMessage(), ".")
	switch {
	case awsHiccup(failed):
		return fmt.Errorf("%s: %s: %s", operation, code, message)
	case cloud.IsAlreadyThere(failed):
		return problem.New(problem.Rejected, "%s: %s. Use another name, or delete what has this one", operation, message)
	case cloud.IsBusy(failed):
		return problem.Await("%s to accept %s; it is busy: %s", failed.ServiceID, failed.OperationName, message)
	case cloud.IsBadCredentials(failed):
		return t.noAccess("AWS does not accept the worker's credentials (%s: %s). %s", code, message, cloud.CredentialsFix)
	case cloud.IsTemplateDenied(failed):
		message, _, _ = strings.Cut(message, ". Encoded authorization failure")
		return problem.New(problem.Denied, "%s was denied: %s. %s. Allow those for %s, then %s",
			operation, message, cloud.LaunchTemplateNeeds, t.principal(), t.again())
	case cloud.IsDenied(failed), cloud.DeniedAction(failed) != "":
		return problem.New(problem.Denied, "%s was denied: %s. Allow that action for %s, then %s", operation, message, t.principal(), t.again())
	case newRole.MatchString(message) && !strings.HasPrefix(failed.OperationName, "Get") && time.Since(t.began) < iamDelay:
		return problem.Await("IAM to make a new role known, in case it is one (%s: %s)", failed.OperationName, message)
	case failed.OperationName == "CreateAddon" && strings.Contains(message, "CREATE_FAILED") && time.Since(t.began) < iamDelay:
		return problem.Await("EKS to accept CreateAddon: %s", message)
	case cloud.IsNotFound(failed):
		return problem.New(problem.Failed, "%s: %s. It was deleted during the run; run again to plan from what is there now", operation, message)
	}
	return problem.New(problem.Rejected, "%s was refused: %s: %s. Mend that, then run again", operation, code, message)
}

func (t *attempt) classifyKubernetes(status *apierrors.StatusError, whole error) error {
	switch {
	case kube.WebhookDown(status):
		return problem.Await("an admission webhook to answer: %s", whole)
	case apierrors.IsUnauthorized(status):
		return t.noAccess("the Kubernetes API of %s does not know %s. %s", t.Name, t.principal(), t.accessFix())
	case kube.LoginRefused(status):
		// An API server that has just started also says this, until it has loaded its roles.
		return t.noAccess("the Kubernetes API of %s does not allow %s enough: %s. %s", t.Name, t.principal(), status, t.accessFix())
	case kube.Invalid(status):
		return problem.New(problem.Rejected, "the Kubernetes API refused a request: %s", whole)
	}
	return fmt.Errorf("the Kubernetes API answered: %w", whole)
}

func (t *attempt) noAccess(format string, args ...any) error {
	if t.call.FirstContact {
		return problem.New(problem.BadInput, format, args...)
	}
	return fmt.Errorf(format, args...)
}

// principal is the IAM ARN to grant things to: for a role, not its session.
func (t *attempt) principal() string {
	switch {
	case t.call.Cluster.AssumeRole != nil:
		return t.call.Cluster.AssumeRole.RoleARN
	case t.AWS == nil:
		return "the worker's identity"
	}
	return cloud.IAMPrincipal(t.AWS.Principal)
}

func (t *attempt) accessFix() string {
	target := fmt.Sprintf("--region %s --cluster-name %s --principal-arn %s", t.call.Cluster.Region, t.Name, t.principal())
	// A login does not show a role's path, which an entry needs. Every role of IAM Identity Center has one.
	return fmt.Sprintf("Map it in aws-auth, or give it an access entry, adding the role's path to its ARN if it has one:\n  aws eks create-access-entry %s\n"+
		"  aws eks associate-access-policy %s --access-scope type=cluster --policy-arn arn:%s:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy",
		target, target, t.partition())
}

// partition is aws, aws-cn, aws-us-gov or the like.
func (t *attempt) partition() string {
	principal, _ := arn.Parse(t.principal())
	return cmp.Or(principal.Partition, "aws")
}

// again is what a person does once the cause of a failure is mended.
func (t *attempt) again() string {
	if t.call.Resumable {
		return "resume"
	}
	return "run again"
}

func (t *attempt) timedOut(last error, bound spec.Bound) error {
	if _, waiting := errors.AsType[*problem.NotYet](last); waiting {
		return problem.New(problem.TimedOut, "still %v after %s (timeouts.%s). To keep waiting, %s", last, bound.Limit, bound.Name, t.again())
	}
	return problem.New(problem.TimedOut, "gave up after %s (timeouts.%s): %v", bound.Limit, bound.Name, last)
}

// failure is what Temporal gets. It is never wrapped, since only the outermost error decides a retry.
func (t *attempt) failure(ctx context.Context, err error) error {
	message := text.Clip(t.secrets.Redact(err.Error()), maxMessage)
	if permanent, ok := errors.AsType[*problem.Error](err); ok {
		return temporal.NewNonRetryableApplicationError(message, string(permanent.Kind), nil)
	}
	t.notes.retrying(ctx, message)
	return temporal.NewApplicationError(message, Transient)
}
