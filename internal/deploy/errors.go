package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

var immutableFieldMessage = regexp.MustCompile(
	`immutable|may not change|cannot change|updates to statefulset spec|pod updates may not`)

func isImmutable(err error) bool {
	return apierrors.IsInvalid(err) && immutableFieldMessage.MatchString(err.Error())
}

// classifyError names the object in a write's error, and turns the error into a wait or a permanent failure where it
// is one.
func classifyError(ref api.ObjectRef, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kube.ErrUnknownKind):
		return problem.Await("the cluster to serve %s in %s, for %s", ref.Kind, ref.APIVersion, ref)
	case isMissingDependency(err):
		return problem.Await("a dependency of %s to exist: %v", ref, err)
	case kube.IsRejected(err):
		return problem.New(problem.Rejected, "the Kubernetes API refused %s: %v. Fix that, then run again", ref, err)
	}
	return fmt.Errorf("%s: %w", ref, err)
}

// explainTerminatingNamespace turns the API server's refusal to create an object in a terminating Namespace into a
// wait that says what holds the Namespace. It returns any other error unchanged.
func (d Deployer) explainTerminatingNamespace(ctx context.Context, ref api.ObjectRef, err error) error {
	if !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return err
	}
	namespace := namespaceRef(ref.Namespace)
	live, readErr := d.Kube.Get(ctx, namespace)
	if live == nil {
		return cmp.Or(readErr, err)
	}
	return problem.Await("%s to be gone; %s cannot be created in a terminating Namespace",
		kube.DescribeTerminating(namespace, live), ref)
}

var missingDependencyMessage = regexp.MustCompile(
	`(serviceaccount|RuntimeClass) ".*" not found|no PriorityClass with name|status unknown for quota`)

// isMissingDependency reports whether a write was rejected only because another object does not exist yet.
func isMissingDependency(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && missingDependencyMessage.MatchString(err.Error())
}
