package kube

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/kube/kubetest"
)

func TestOnlyPlaceholdersThatAControllerFillsAreDropped(t *testing.T) {
	t.Parallel()
	const role = "apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, "
	const hooks = "apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, "
	for before, after := range map[string]string{
		role + "aggregationRule: {}, rules: []": role + "aggregationRule: {}",
		role + "rules: []":                      role + "rules: []",
		hooks + "webhooks: [{clientConfig: {caBundle: Cg==}}, {clientConfig: {caBundle: real}}]": hooks +
			"webhooks: [{clientConfig: {}}, {clientConfig: {caBundle: real}}]",
	} {
		object := kubetest.Parse(t, "{"+before+"}")
		DropPlaceholders(object)
		require.Equal(t, kubetest.Parse(t, "{"+after+"}"), object)
	}
}
