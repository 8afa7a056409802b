package kube

import (
	"errors"
	"fmt"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// errorClass returns a permanent error's kind, "not yet" or "transient".
func errorClass(err error) string {
	if permanent, ok := errors.AsType[*problem.Error](err); ok {
		return string(permanent.Kind)
	}
	if _, ok := errors.AsType[*problem.NotYet](err); ok {
		return "not yet"
	}
	return "transient"
}

func TestKubernetesErrorsArePermanentNotYetOrTransient(t *testing.T) {
	t.Parallel()
	pods := schema.GroupResource{Resource: "pods"}
	forbidden := func(message string) *apierrors.StatusError {
		return apierrors.NewForbidden(pods, "web", errors.New(message))
	}
	internal := func(message string) error { return apierrors.NewInternalError(errors.New(message)) }
	request := func(err error) error { return &url.Error{Op: "Get", URL: "/api", Err: err} }
	terminating := forbidden("namespace shop is being terminated")
	terminating.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}

	for name, test := range map[string]struct {
		err          error
		firstContact bool
		class, text  string
	}{
		"webhook down": {
			internal(`failed calling webhook "a"`), false, "not yet", "an admission webhook to answer: apply web: ",
		},
		"unknown login, at first": {
			apierrors.NewUnauthorized("no"), true, "BadInput", "API of shop does not know the-role. Map it",
		},
		"unknown login, later": {apierrors.NewUnauthorized("no"), false, "transient", "does not know the-role"},
		"RBAC, at first": {
			forbidden(`User "a" cannot list`), true, "BadInput", "does not allow the-role enough: pods",
		},
		"RBAC, later":           {forbidden(`User "a" cannot list`), false, "transient", "create-access-entry"},
		"quota":                 {forbidden("exceeded quota"), false, "Rejected", "refused a request: apply web: "},
		"policy":                {internal(`admission webhook "a" denied the request`), false, "Rejected", "denied"},
		"schema mismatch":       {internal("failed to create typed patch object"), false, "Rejected", "typed patch"},
		"bad request":           {apierrors.NewBadRequest("100% wrong"), false, "Rejected", "100% wrong"},
		"terminating namespace": {terminating, false, "transient", "the Kubernetes API answered"},
		"conflict": {
			apierrors.NewConflict(pods, "web", errors.New("stale")), false, "transient", "stale",
		},
		"server error": {internal("leader changed"), true, "transient", "the Kubernetes API answered"},
		"no connection": {
			request(errors.New("refused")), true, "transient", "cannot reach the Kubernetes API",
		},
		"withheld delete": {request(problem.New(problem.Refused, "withheld")), false, "Refused", "withheld"},
		"wait":            {request(problem.Await("a CRD")), false, "not yet", "waiting for a CRD"},
	} {
		t.Run(name, func(t *testing.T) {
			caller := Caller{Cluster: "shop", Principal: "the-role", FirstContact: test.firstContact}
			err := Classify(fmt.Errorf("apply web: %w", test.err), caller)
			require.Equal(t, test.class, errorClass(err))
			require.ErrorContains(t, err, test.text)
		})
	}
}

func TestOtherErrorsAreReturnedUnchanged(t *testing.T) {
	t.Parallel()
	other := errors.New("disk full")
	require.Same(t, other, Classify(other, Caller{}))
	require.NoError(t, Classify(nil, Caller{}))
}

func TestAccessFixNamesThePolicyInTheCallersPartition(t *testing.T) {
	t.Parallel()
	caller := Caller{
		Cluster: "shop", Region: "us-gov-west-1", Principal: "arn:aws-us-gov:iam::123456789012:role/eksflow",
	}
	require.Contains(t, caller.AccessFix(),
		"--region us-gov-west-1 --cluster-name shop --principal-arn "+caller.Principal)
	require.Contains(t, caller.AccessFix(), "--policy-arn arn:aws-us-gov:eks::aws:cluster-access-policy/")
	require.Contains(t, Caller{Principal: "the worker's identity"}.AccessFix(), "--policy-arn arn:aws:eks::")
}

func TestWriteErrorsNameTheObjectAndWaitForWhatIsMissing(t *testing.T) {
	t.Parallel()
	pods := schema.GroupResource{Resource: "pods"}
	ref := api.ObjectRef{APIVersion: "v1", Kind: "Pod", Namespace: "shop", Name: "web"}
	for err, class := range map[error]string{
		ErrUnknownKind:                      "not yet",
		apierrors.NewNotFound(pods, "shop"): "not yet",
		apierrors.NewForbidden(pods, "web", errors.New(`serviceaccount "web" not found`)): "not yet",
		apierrors.NewForbidden(pods, "web", errors.New("exceeded quota")):                 "Rejected",
		errServer: "transient",
	} {
		require.Equal(t, class, errorClass(ClassifyWrite(ref, err)), err)
		require.ErrorContains(t, ClassifyWrite(ref, err), "Pod shop/web")
	}
	require.NoError(t, ClassifyWrite(ref, nil))
}
