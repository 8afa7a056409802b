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
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
)

// failure is why a read failed.
type failure int

const (
	// transient includes a login that failed, which is no one check's problem.
	transient failure = iota
	denied
	refused
)

func failureOf(err error) failure {
	if _, ok := errors.AsType[*cloud.CredentialsError](err); ok {
		return transient
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return failureOfStatus(int(status.ErrStatus.Code))
	}
	switch _, answered := errors.AsType[smithy.APIError](err); {
	case !answered, cloud.IsThrottled(err), cloud.IsBadCredentials(err):
		return transient
	case cloud.IsDenied(err):
		return denied
	}
	if response, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		return failureOfStatus(response.HTTPStatusCode())
	}
	return transient
}

func failureOfStatus(code int) failure {
	switch code {
	case http.StatusForbidden:
		return denied
	case http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusNotImplemented:
		return refused
	}
	return transient
}

// errorFinding is the finding of a check that could not be made.
func (c check) errorFinding(err error) plan.Finding {
	switch failureOf(err) {
	case denied:
		return newFinding(plan.Unchecked, wholeCluster, "allow the worker "+c.permissions, "a read was denied: %s", causeOf(err))
	case refused:
		return newFinding(plan.Unchecked, wholeCluster, "check this by hand, and waive it", "a read was refused: %s", causeOf(err))
	}
	if notYet, waiting := errors.AsType[*problem.NotYet](err); waiting {
		return newFinding(plan.Unchecked, wholeCluster, "try again later", "time ran out while %v", notYet)
	}
	return newFinding(plan.Unchecked, wholeCluster, "try again later", "a read kept failing: %s", causeOf(err))
}

// causeOf leaves out the request IDs that AWS errors carry.
func causeOf(err error) string {
	operation, fromAWS := errors.AsType[*smithy.OperationError](err)
	reply, answered := errors.AsType[smithy.APIError](err)
	if !fromAWS || !answered {
		return asClause(err.Error())
	}
	return fmt.Sprintf("%s:%s: %s: %s", strings.ToLower(operation.ServiceID), operation.OperationName, reply.ErrorCode(), asClause(reply.ErrorMessage()))
}
