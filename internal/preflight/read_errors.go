package preflight

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
)

// isDenied reports whether AWS or Kubernetes refused a read for lack of permission.
func isDenied(err error) bool {
	return apierrors.IsForbidden(err) || failureOf(err) == denied
}

// isRefused reports whether a read is invalid or unsupported, so that neither a retry nor a permission would help.
func isRefused(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return apierrors.IsNotFound(status) || apierrors.IsNotAcceptable(status) || kube.Invalid(status) && !isDenied(status)
	}
	return failureOf(err) == refused
}

// isTransient reports whether a read may succeed later. That includes a failed login, which is not specific to one check.
func isTransient(err error) bool { return !isDenied(err) && !isRefused(err) }

// failure is why a read from AWS failed.
type failure int

const (
	transient failure = iota
	denied
	refused
)

func failureOf(err error) failure {
	_, noCredentials := errors.AsType[*cloud.CredentialsError](err)
	_, answered := errors.AsType[smithy.APIError](err)
	response, ok := errors.AsType[*awshttp.ResponseError](err)
	if noCredentials || !answered || !ok || cloud.IsThrottled(err) || cloud.IsBadCredentials(err) {
		return transient
	}
	if cloud.IsDenied(err) {
		return denied
	}
	switch response.HTTPStatusCode() {
	case http.StatusForbidden:
		return denied
	case http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusNotImplemented:
		return refused
	}
	return transient
}

// errorFinding returns the finding of a check that could not run.
func (c check) errorFinding(err error) plan.Finding {
	switch {
	case isDenied(err):
		return newFinding(plan.Unchecked, wholeCluster, "allow the worker "+c.permissions, "a read was denied: %s", causeOf(err))
	case isRefused(err):
		return newFinding(plan.Unchecked, wholeCluster, "check this by hand, and waive it", "a read was refused: %s", causeOf(err))
	}
	if notYet, waiting := errors.AsType[*problem.NotYet](err); waiting {
		return newFinding(plan.Unchecked, wholeCluster, "try again later", "time ran out while %v", notYet)
	}
	return newFinding(plan.Unchecked, wholeCluster, "try again later", "a read kept failing: %s", causeOf(err))
}

// causeOf returns an error as a short clause, without the request ID that AWS errors carry.
func causeOf(err error) string {
	operation, fromAWS := errors.AsType[*smithy.OperationError](err)
	reply, answered := errors.AsType[smithy.APIError](err)
	if !fromAWS || !answered {
		return asClause(err.Error())
	}
	return fmt.Sprintf("%s:%s: %s: %s", strings.ToLower(operation.ServiceID), operation.OperationName, reply.ErrorCode(), asClause(reply.ErrorMessage()))
}
