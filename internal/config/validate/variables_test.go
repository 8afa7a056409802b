package validate_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/workflows/api"
)

func fileWithFields(t *testing.T, fields string) (c api.Cluster) {
	require.NoError(t, json.Unmarshal([]byte(`{"name": "shop", "region": "us-west-2", `+fields+`}`), &c))
	return c
}

func TestAMisspeltVariableIsReportedAtItsField(t *testing.T) {
	const patch = `"patches": [{"name": "p", "target": {"apiVersion": "v1", "kind": "ConfigMap", "name": "a"}, `
	const release = `"releases": [{"name": "r", "namespace": "a", "chart": "./c", "values": `
	for fields, want := range map[string]string{
		`"addons": [{"name": "a", "configurationValues": "k: ${cluster:id}"}]`: "addons[0].configurationValues: ${",
		patch + `"apply": {"data": {"k": "${cluster:vpc}"}}}]`:                 "patches[0].apply: at data.k: ${",
		release + `{"a": "${role:node}"}}]`:                                    "values: at a: ${role:node} names no",
		`"iam": {}, ` + release + `{"a": "${role:cluster}"}}]`:                 "even if it is built in",
		`"iam": {"roles": [{"name": "json", "serviceAccounts": ["a/b"]}]}`:     "iam.roles[0].name: json has another",
	} {
		require.ErrorContains(t, validate.Cluster(fileWithFields(t, fields)).Err(), want)
	}
	for _, iam := range []string{`"iam": {"roles": [{"name": "cluster"}]}, `, `"iam": {}, "roleArn": "cluster", `} {
		require.Empty(t, validate.Cluster(fileWithFields(t,
			iam+release+`{"a": "${role:cluster}", "password": "${ssm:/${cluster:name}/db}"}}]`)))
	}
}

func TestOnlyAFileMayNameTheCaller(t *testing.T) {
	file := fileWithFields(t, `"accessEntries": [{"principalArn": "caller"}]`)
	require.Empty(t, validate.Cluster(file))
	require.ErrorContains(t, validate.Input[api.ApplyInput]{Value: api.ApplyInput{Spec: file}}.Validate(),
		"only the eksflow command can replace")
}
