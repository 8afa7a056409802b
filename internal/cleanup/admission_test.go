package cleanup

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	policyName  = "ValidatingAdmissionPolicy eksflow-teardown"
	bindingName = "ValidatingAdmissionPolicyBinding eksflow-teardown"
)

func TestRecreationIsDeniedUntilItIsAllowedAgain(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, bucket("data"))
	cleaner := newCleaner(t, cluster, guard.Approval{Rules: []api.DeleteRule{guard.TeardownPolicy}})
	kinds := []string{"Bucket.s3.example.com"}

	requireWaiting(t, cleaner.DenyRecreation(t.Context(), kinds), "admission policy eksflow-teardown to take effect")
	cluster.Fail(http.MethodPost, "/apis/policy/v1/namespaces/kube-system/poddisruptionbudgets",
		apierrors.NewForbidden(schema.GroupResource{}, "probe", errors.New(denialMessage)))
	require.NoError(t, cleaner.DenyRecreation(t.Context(), kinds))

	require.Equal(t, []string{"create " + policyName, "create " + bindingName}, cluster.Writes())
	operations := map[string][]admissionv1.OperationType{}
	for _, rule := range parse[admissionv1.ValidatingAdmissionPolicy](t,
		jsonOf(cluster.Get(policyName))).Spec.MatchConstraints.ResourceRules {
		operations[rule.Resources[0]] = rule.Operations
	}
	require.Equal(t, map[string][]admissionv1.OperationType{
		"poddisruptionbudgets": {"CREATE"}, "ingresses": {"CREATE"}, "services": {"CREATE", "UPDATE"},
		"buckets": {"CREATE"},
	}, operations)

	for range 2 {
		require.NoError(t, cleaner.AllowRecreation(t.Context()))
	}
	require.Equal(t, []string{"Bucket data"}, cluster.Names())
}

func TestClusterWithoutAdmissionPoliciesIsTornDownWithoutOne(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t)
	cluster.Fail(http.MethodPatch, "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/eksflow-teardown",
		apierrors.NewNotFound(schema.GroupResource{}, ""))
	require.NoError(t, newCleaner(t, cluster, guard.Approval{}).DenyRecreation(t.Context(), nil))
	require.Empty(t, cluster.Writes())
}
