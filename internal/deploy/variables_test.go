package deploy

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/variables"
	"github.com/eksflow/eksflow/workflows/api"
)

func lookUpIn(vpc string) variables.Lookup {
	return func(v variables.Variable) (string, error) {
		return map[string]string{"name": "123", "vpcId": vpc, "web": "arn:aws:iam::1:role/web"}[v.Name], nil
	}
}

func TestManifestHasItsVariablesExpanded(t *testing.T) {
	c := newCluster(t)
	c.mustApply(manifestOf("base", configMap("'of-${cluster:name}'",
		`name: "${cluster:name}", role: "${role:web}", kept: "$${cluster:name} ${HOME} ${cluster:regex}"`)))
	require.Equal(t, map[string]string{
		"name": "123", "role": "arn:aws:iam::1:role/web", "kept": "${cluster:name} ${HOME} ${cluster:regex}",
	}, c.data("ConfigMap default/of-123"))
}

func TestItemsPlannedBeforeTheClusterExistsAreAppliedWithItsVPC(t *testing.T) {
	c := newCluster(t, configMap("target", "vpc: none"))
	for key, request := range map[string]Request{
		"ConfigMap default/a": manifestOf("base", configMap("a", `vpc: "${cluster:vpcId}"`)),
		"ConfigMap default/b": withValues(releaseOf(t, configMap("b", "vpc: {{ .Values.vpc }}")),
			`{vpc: "${cluster:vpcId}"}`),
		patchTarget: patchOf("ConfigMap", "", `{data: {vpc: "${cluster:vpcId}"}}`, ""),
	} {
		early := Deployer{Secrets: newResolver(), Variables: lookUpIn(variables.UnknownVPC)}
		planned, err := early.Plan(t.Context(), request)
		require.NoError(t, err)
		if request.Release != nil {
			require.Contains(t, planned.Change.Fields,
				api.FieldChange{Path: "values.vpc", To: "(the new cluster's VPC)"})
		}
		require.NoError(t, c.applyPlanned(request, planned))
		require.Equal(t, "vpc-1", c.data(key)["vpc"])
		require.Nil(t, c.plan(request).Change)
	}
}

func TestPatchIsRestoredWithTheValuesThatItHad(t *testing.T) {
	c := newCluster(t, configMap("target", "k: v"))
	request := patchOf("ConfigMap", "", "{data: {k: x}}", `{data: {k: "${cluster:name} $${cluster:name}"}}`)
	c.mustApply(request)
	c.mustRemove(request)
	require.Equal(t, "123 ${cluster:name}", c.data(patchTarget)["k"])
}

func TestVariableMayNameASecret(t *testing.T) {
	c := newCluster(t)
	c.mustApply(withValues(releaseOf(t, configMap("a", "k: {{ .Values.k }}")), `{k: "${ssm:/${cluster:name}/db}"}`))
	require.Equal(t, secretValue, c.data("ConfigMap default/a")["k"])
	c.mustApply(manifestOf("base", object("v1", "Secret", "db", "",
		`stringData: {cluster: "${cluster:name}", password: "${ssm:/${cluster:name}/db}"}`)))
	require.Equal(t, "MTIz", c.Get("Secret default/db").Object["data"].(map[string]any)["cluster"])
}

func TestMisspeltVariableInAManifestIsBadInput(t *testing.T) {
	c := newCluster(t)
	_, err := c.attempt(t.Context()).Plan(t.Context(), manifestOf("base", configMap("a", `k: "${cluster:id}"`)))
	requirePermanent(t, err, problem.BadInput, "at data.k: ${cluster:id} is not a variable")
}
