package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
)

func TestATrustPolicyIsEksflowsOnlyUntilSomebodyWidensIt(t *testing.T) {
	const cluster = "arn:aws:eks:us-west-2:1:cluster/shop"
	trust := plan.Trust{
		Services:        []plan.Trusted{plan.TrustsEKS, plan.TrustsFargate, plan.TrustsPods},
		ServiceAccounts: []string{"a/b"},
	}
	// IAM gives a list of one back as a string.
	document := strings.ReplaceAll(trust.Document(cluster, "issuer"), `["sts:AssumeRole"]`, `"sts:AssumeRole"`)
	parsed, issuer, own := plan.ParseTrust(document, cluster)
	require.Equal(t, trust, parsed)
	require.Equal(t, "issuer", issuer)
	require.True(t, own)
	require.Equal(t, 3, strings.Count(document, "/shop"), "each service is trusted for this cluster alone")

	for from, to := range map[string]string{
		`"Statement":[`:            `"Statement":[{"Effect":"Allow","Principal":{"AWS":"2"}},`,
		`"pods.eks.amazonaws.com"`: `"pods.eks.amazonaws.com","lambda.amazonaws.com"`,
		`cluster/shop`:             `cluster/*`,
		`"Sid":"IRSA",`:            `"Sid":"IRSA","NotAction":"x",`,
	} {
		_, _, own := plan.ParseTrust(strings.Replace(document, from, to, 1), cluster)
		require.False(t, own, to)
	}
}
