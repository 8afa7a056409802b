package kube

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// Caller says who called which cluster, so that Classify can explain a refused login.
type Caller struct {
	Cluster string
	Region  string
	// Principal is the IAM ARN to grant access to: for a role, the role's own and not its session's.
	Principal string
	// FirstContact makes a refused login permanent. Later in a run it is retried, since the login has worked before.
	FirstContact bool
}

// Classify gives an error from the Kubernetes API its meaning. It returns a *problem.Error if the error is permanent,
// a *problem.NotYet if it is a reason to wait, and any other error if it is transient.
//
// An error that is already classified, or that came from neither the API server nor an HTTP request, is returned as
// it is. Classify AWS errors first: signing a login token can fail with one, and a failed request to AWS also wraps a
// *url.Error.
func Classify(err error, caller Caller) error {
	if permanent, ok := errors.AsType[*problem.Error](err); ok {
		return permanent
	}
	if notYet, ok := errors.AsType[*problem.NotYet](err); ok {
		return notYet
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return classifyStatus(status, err, caller)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("the worker cannot reach the Kubernetes API: %w", request)
	}
	return err
}

// classifyStatus classifies a reply from the API server. wrapped is the same error with its callers' context.
func classifyStatus(status *apierrors.StatusError, wrapped error, caller Caller) error {
	switch {
	case IsWebhookDown(status):
		return problem.Await("an admission webhook to answer: %s", wrapped)
	case apierrors.IsUnauthorized(status):
		return caller.accessError("does not know " + caller.Principal)
	case IsAccessDenied(status):
		// An API server that has just started also says this, until it has loaded its roles.
		return caller.accessError(fmt.Sprintf("does not allow %s enough: %s", caller.Principal, status))
	case IsRejected(status):
		return problem.New(problem.Rejected, "the Kubernetes API refused a request: %s", wrapped)
	}
	return fmt.Errorf("the Kubernetes API answered: %w", wrapped)
}

func (c Caller) accessError(cause string) error {
	message := fmt.Sprintf("the Kubernetes API of %s %s. %s", c.Cluster, cause, c.AccessFix())
	if c.FirstContact {
		return problem.New(problem.BadInput, "%s", message)
	}
	return errors.New(message)
}

// AccessFix returns the instructions that give the caller access to the cluster.
func (c Caller) AccessFix() string {
	principal, _ := arn.Parse(c.Principal) // The default partition is used if it is not an ARN.
	target := fmt.Sprintf("--region %s --cluster-name %s --principal-arn %s", c.Region, c.Cluster, c.Principal)
	// A session's ARN omits the role's path, which an access entry needs. Every IAM Identity Center role has one.
	return fmt.Sprintf(
		"Map it in aws-auth, or give it an access entry, adding the role's path to its ARN if it has one:\n"+
			"  aws eks create-access-entry %[1]s\n"+
			"  aws eks associate-access-policy %[1]s --access-scope type=cluster "+
			"--policy-arn arn:%[2]s:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy",
		target, cmp.Or(principal.Partition, "aws"))
}

// ClassifyWrite names the object in a write's error, and turns the error into a wait or a permanent failure where it
// is one. Classify handles the rest, such as a refused login.
func ClassifyWrite(ref api.ObjectRef, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrUnknownKind):
		return problem.Await("the cluster to serve %s in %s, for %s", ref.Kind, ref.APIVersion, ref)
	case IsMissingDependency(err):
		return problem.Await("a dependency of %s to exist: %v", ref, err)
	case IsRejected(err):
		return problem.New(problem.Rejected, "the Kubernetes API refused %s: %v. Fix that, then run again", ref, err)
	}
	return fmt.Errorf("%s: %w", ref, err)
}

// ErrUnknownKind means that the API server does not serve a kind, or not yet.
var ErrUnknownKind = errors.New("the cluster does not serve this kind")

// IgnoreNotFound returns nil for a NotFound error, and any other error unchanged.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// IsReadDenied reports whether the API server knows the caller, and forbids it a read.
func IsReadDenied(err error) bool { return apierrors.IsForbidden(err) }

// IsReadRefused reports whether a read is invalid or unsupported, so that neither a retry nor a permission would help.
func IsReadRefused(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && !IsReadDenied(status) &&
		(apierrors.IsNotFound(status) || apierrors.IsNotAcceptable(status) || IsRejected(status))
}

// IsWebhookDown reports whether the API server could not reach an admission webhook.
func IsWebhookDown(err error) bool {
	return err != nil && strings.Contains(err.Error(), "failed calling webhook")
}

// IsAdmissionDenied reports whether an admission webhook or policy denied a request.
func IsAdmissionDenied(err error) bool {
	return err != nil &&
		(strings.Contains(err.Error(), "denied the request") || strings.Contains(err.Error(), "denied request"))
}

// IsAccessDenied reports whether the caller's identity was refused, and not the request, as by a quota's 403.
func IsAccessDenied(err error) bool {
	return apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) && strings.Contains(err.Error(), `User "`)
}

// IsRejected reports whether the API server will never accept the request as it is.
func IsRejected(err error) bool {
	switch {
	case err == nil, IsWebhookDown(err), IsAccessDenied(err), isNamespaceTerminating(err):
		return false
	}
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) ||
		apierrors.IsRequestEntityTooLargeError(err) || apierrors.IsUnsupportedMediaType(err) ||
		apierrors.IsMethodNotSupported(err) || IsAdmissionDenied(err) || IsFieldConflict(err) ||
		// Server-side apply reports an object that does not fit its schema as a 500.
		strings.Contains(err.Error(), "failed to create typed patch object")
}

// The API server tells these causes apart only by their messages.
var (
	immutableMessage = regexp.MustCompile(
		`immutable|may not change|cannot change|updates to statefulset spec|pod updates may not`)
	unknownFieldMessage      = regexp.MustCompile(`field not declared in schema|unknown field`)
	missingDependencyMessage = regexp.MustCompile(
		`(serviceaccount|RuntimeClass) ".*" not found|no PriorityClass with name|status unknown for quota`)
)

// IsInvalidObject reports whether an object failed the API server's own validation, which is the same in every
// Namespace, and not an admission webhook's or policy's.
func IsInvalidObject(err error) bool {
	return (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)) && !IsAdmissionDenied(err)
}

// IsImmutable reports whether an update was rejected because it changes an immutable field.
func IsImmutable(err error) bool {
	return apierrors.IsInvalid(err) && immutableMessage.MatchString(err.Error())
}

// IsUnknownField reports whether an object was rejected for a field that its schema lacks.
func IsUnknownField(err error) bool {
	return err != nil && unknownFieldMessage.MatchString(err.Error())
}

// IsFieldConflict reports whether a server-side apply would change a field that another manager owns.
func IsFieldConflict(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

// IsQuotaExceeded reports whether a ResourceQuota has no room for an object.
func IsQuotaExceeded(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

// IsMissingDependency reports whether a write was rejected only because another object does not exist yet.
func IsMissingDependency(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && missingDependencyMessage.MatchString(err.Error())
}

// MayBeMissingDependency reports whether a rejected create might succeed once another object exists. That is so for
// any 403 but a webhook's or policy's, since built-in admission plugins look up other objects.
func MayBeMissingDependency(err error) bool {
	return apierrors.IsForbidden(err) && !IsAdmissionDenied(err)
}

// isNamespaceTerminating reports whether a create was refused because the Namespace is being deleted.
func isNamespaceTerminating(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

var errNotServed = errors.New("no version of the kind is served")

// isUnlistable reports whether a list failed for a reason that will last, and that a retry will not fix.
func isUnlistable(kind Definition, err error) bool {
	switch {
	case err == nil:
		return false
	case apierrors.IsForbidden(err):
		return true
	case !isCustomGroup(kind.Group):
		return false
	}
	return errors.Is(err, errNotServed) || apierrors.IsServiceUnavailable(err) ||
		strings.Contains(err.Error(), "conversion webhook") ||
		strings.Contains(err.Error(), "storage is (re)initializing")
}

func classifyEviction(err error) (evictionResult, error) {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus {
		return evictionResult{accepted: err == nil}, err
	}
	if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
		return evictionResult{refused: true, reason: cause.Message}, nil
	}
	switch {
	// A webhook may deny with any status, and a pod with two PodDisruptionBudgets gets a 500.
	case IsAdmissionDenied(err), IsWebhookDown(err), apierrors.IsForbidden(err),
		strings.Contains(status.Error(), "more than one PodDisruptionBudget"):
		return evictionResult{refused: true, reason: status.Error()}, nil
	case apierrors.IsUnauthorized(err):
		return evictionResult{}, err
	case apierrors.IsNotFound(err):
		return evictionResult{}, nil
	}
	return evictionResult{reason: status.Error()}, nil
}

// isOutage reports whether an HTTP status is a fault of the server or the login, and not an answer to the request.
func isOutage(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusUnauthorized ||
		status == http.StatusTooManyRequests
}

// AwsAuthMalformed reports whether Client.AwsAuth failed because the ConfigMap does not parse.
func AwsAuthMalformed(err error) bool {
	refused, ok := errors.AsType[*problem.Error](err)
	return ok && refused.Kind == problem.Refused
}
