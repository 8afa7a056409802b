package kube

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
)

func TestCoreDNSIsFreedToRunOnFargate(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, `{kind: Deployment, metadata: {namespace: kube-system, name: coredns},
	  spec: {selector: {matchLabels: {k8s-app: kube-dns}},
	    template: {metadata: {annotations: {eks.amazonaws.com/compute-type: ec2}}}}}`)
	client := connect(t, cluster, guard.Approval{})
	needsEC2 := func() bool {
		needs, err := client.CoreDNSNeedsEC2(t.Context())
		require.NoError(t, err)
		return needs
	}
	require.True(t, needsEC2())
	require.NoError(t, client.RestartCoreDNS(t.Context(), "now"))
	require.False(t, needsEC2())
	cluster.Add(`{kind: Pod, metadata: {namespace: kube-system, name: dns, labels: {k8s-app: kube-dns}}, spec: ` +
		`{schedulerName: default-scheduler}}`)
	require.True(t, needsEC2())
}
