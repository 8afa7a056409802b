package kube

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A forced drain ignores refusals, so a failure of the API server must not count as one.
func TestOnlyAPolicyRefusalOfAnEvictionCountsAsRefused(t *testing.T) {
	t.Parallel()
	pods := schema.GroupResource{Resource: "pods"}
	for err, refused := range map[*apierrors.StatusError]bool{
		apierrors.NewTooManyRequests(`admission webhook "zpdb" denied the request: 1 pod not ready in another zone`,
			0): true,
		apierrors.NewInternalError(
			errors.New(`failed calling webhook "drain-cleaner": connection refused`)): true,
		apierrors.NewForbidden(pods, "web",
			errors.New(`User "eksflow" cannot create resource "pods/eviction"`)): true,
		apierrors.NewTooManyRequests("Too many requests, please try again later.",
			1): false,
		apierrors.NewInternalError(
			errors.New("etcdserver: leader changed")): false,
		apierrors.NewConflict(pods, "web",
			errors.New("the UID in the precondition does not match")): false,
	} {
		answer, fatal := classifyEviction(err)
		require.NoError(t, fatal)
		require.Equal(t, evictionResult{refused: refused, reason: err.Error()}, answer)
	}
	_, fatal := classifyEviction(apierrors.NewUnauthorized("expired"))
	require.Error(t, fatal)
}
