package upgrade

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
)

func TestAddonValuesAreValidatedAndNeverQuoted(t *testing.T) {
	const schema = `{"$schema": "http://json-schema.org/draft-06/schema#", "$ref": "#/definitions/All",
		"definitions": {"All": {
		"type": "object", "additionalProperties": false, "properties": {
			"env": {"additionalProperties": {"type": "string", "format": "boolean"}},
			"replicas": {"type": "integer", "maximum": 9},
			"name": {"pattern": "^[a-z]+$"}, "lookahead": {"pattern": "^(?!x)"}, "login": {"required": ["user"]},
			"either": {"oneOf": [{"type": "integer"}, {"enum": ["all"]}]}}}}}`
	for values, want := range map[string]string{
		`{"replicas": 2, "env": {"A": "true"}, "lookahead": "hunter2"}`: "",
		"replicas: 2\nenv: {A: \"yes\"}\n":                              "",
		"# nothing yet\n":                                               "",
		`{"token": "hunter2", "env": {"A": 2}}`: "env.A must be of type string, " +
			"token is unknown",
		`{"name": "hunter2", "login": {"password": "hunter2"}}`: "login.user is missing, " +
			"name breaks the rule pattern",
		`{"either": "hunter2", "replicas": 10}`: "either breaks the rule oneOf, " +
			"replicas breaks the rule maximum",
		"{\n\t\"login\": {\"user\": \"https:\\/\\/a\"}}": "",
		"password: \"hunter2":                            "they are not valid JSON or YAML",
	} {
		var p plan.Plan
		require.Equal(t, want == "",
			CheckAddonValues(&p, AddonWrite{Name: "dns", Version: "v2", values: values}, schema, nil), values)
		if want != "" {
			require.Equal(t, "its current configuration values do not fit the schema of v2: "+want,
				p.Blockers()[0].Message)
		}
	}
}

func TestAnUnusableSchemaOnlyWarns(t *testing.T) {
	for _, schema := range []string{"", "No configuration support", `{"$ref": "other.json"}`} {
		var p plan.Plan
		CheckAddonValues(&p, AddonWrite{Name: "dns", values: "a: 1"}, schema, nil)
		require.Len(t, p.Findings, 1, schema)
		require.Empty(t, p.Blockers(), schema)
	}
}
