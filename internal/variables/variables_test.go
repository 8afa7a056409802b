package variables_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/variables"
)

func lookup(v variables.Variable) (string, error) {
	return map[string]string{"name": "123", "region": "true", "vpcId": "vpc-1", "web": `role/a"b`}[v.Name], nil
}

func TestValuesStayText(t *testing.T) {
	expanded, err := variables.Expand(json.RawMessage(`{"a": "${cluster:name}", "b": ["${cluster:region}"],
		"kubernetes.io/cluster/${cluster:name}": "${cluster:vpcId}${role:web}", "c": "$${cluster:name}"}`), lookup)
	require.NoError(t, err)
	require.JSONEq(t, `{"a": "123", "b": ["true"], "kubernetes.io/cluster/123": "vpc-1role/a\"b",
		"c": "${cluster:name}"}`, string(expanded))
}

func TestOtherToolsVariablesAreLeftAlone(t *testing.T) {
	for _, text := range []string{
		"${cluster}", "${CLUSTER_NAME}", "${cluster_name:=dev}", "$${cluster_name}", "${AWS::Region}",
		"${cluster:-dev}", "${role:=web}", "${role:?unset}", "${role:+x}", "${cluster:0:3}", "${role:2}",
		"${cluster: -3}", "${cluster:regex}", "$${cluster:pipe}", "${role:csv}", "${cluster:date:iso}",
		"${ssm:/a}", "$${ssm:/a}", "${aws:username}", "${mycluster:name}",
	} {
		expanded, err := variables.ExpandText(text, lookup)
		require.NoError(t, err, text)
		require.Equal(t, text, expanded)
	}
}

func TestAMistakeNamesItsField(t *testing.T) {
	noRole := func(name string) error { return errors.New("no role " + name) }
	for document, want := range map[string]string{
		`{"a": {"b": [1, "x${cluster:vpcid}"]}}`: "at a.b[1]: ${cluster:vpcid} is not a variable",
		`{"a": {"${cluster:nam}": 1}}`:           "at a: ${cluster:nam} is not",
		`{"a": "${cluster: name}"}`:              "at a: ${cluster: name} is not",
		`{"arn": "${role:wbe}"}`:                 "at arn: no role wbe",
	} {
		require.ErrorContains(t, variables.Check(json.RawMessage(document), noRole), want)
	}
	require.NoError(t, variables.Check(json.RawMessage(`{"a": "$${cluster:nam} $${role:wbe}"}`), noRole))
}
