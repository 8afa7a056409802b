package preflight

import (
	"errors"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// isDenied reports whether AWS or Kubernetes refused a read for lack of permission.
func isDenied(err error) bool {
	return kube.IsReadDenied(err) || aws.ClassifyRead(err) == aws.ReadDenied
}

// isRefused reports whether a read is invalid or unsupported, so that neither a retry nor a permission would help.
func isRefused(err error) bool {
	return kube.IsReadRefused(err) || aws.ClassifyRead(err) == aws.ReadRefused
}

// isTransient reports whether a read may succeed later. That includes a failed login, which is not
// specific to one check.
func isTransient(err error) bool { return !isDenied(err) && !isRefused(err) }

// notCheckedIfDenied turns a denied read into a not-checked entry. It is for a check that a role may predate, which
// must not stop that role's runs.
func notCheckedIfDenied(findings []api.Finding, err error, what string) ([]api.Finding, error) {
	if err == nil || !isDenied(err) {
		return findings, err
	}
	return append(findings, notChecked(wholeCluster, "%s, since a read was denied: %s", what, causeOf(err))), nil
}

// errorFinding returns the finding of a check that could not run.
func (c check) errorFinding(err error) api.Finding {
	switch {
	case isDenied(err):
		return newFinding(api.SeverityCouldNotCheck, wholeCluster, "allow the worker "+c.permissions,
			"a read was denied: %s", causeOf(err))
	case isRefused(err):
		return newFinding(api.SeverityCouldNotCheck, wholeCluster,
			"check this by hand, and waive it", "a read was refused: %s", causeOf(err))
	}
	if notYet, waiting := errors.AsType[*problem.NotYet](err); waiting {
		return newFinding(api.SeverityCouldNotCheck, wholeCluster, "try again later", "time ran out while %v", notYet)
	}
	return newFinding(api.SeverityCouldNotCheck, wholeCluster, "try again later",
		"a read kept failing: %s", causeOf(err))
}

// causeOf returns an error as a short clause, without the request ID that AWS errors carry.
func causeOf(err error) string {
	if heading, message, ok := aws.SplitError(err); ok {
		return heading + ": " + asClause(message)
	}
	return asClause(err.Error())
}
