package api_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestSurgeOfAGroup(t *testing.T) {
	for _, test := range []struct {
		surge       api.Surge
		nodes, want int
	}{
		{0, 0, 1}, {0, 10, 1}, {0, 11, 2}, {0, 5000, 100},
		{5, 96, 5}, {api.SurgePercent(33), 96, 32}, {api.SurgePercent(1), 3, 1}, {api.SurgePercent(100), 450, 100},
	} {
		require.Equal(t, test.want, test.surge.Of(test.nodes), test)
	}
}

func TestSurgeDecodesFromTextAndNumbers(t *testing.T) {
	for given, want := range map[string]api.Surge{
		`5`: 5, `"5"`: 5, `5.0`: 5, `100`: 100, `"33%"`: api.SurgePercent(33), `" 33 % "`: api.SurgePercent(33),
	} {
		var surge api.Surge
		require.NoError(t, json.Unmarshal([]byte(given), &surge), given)
		require.Equal(t, want, surge, given)
		require.Regexp(t, surge.SchemaPattern(), surge.String())

		encoded, err := json.Marshal(surge)
		require.NoError(t, err)
		require.JSONEq(t, `"`+want.String()+`"`, string(encoded))
	}
	for _, given := range []string{`0`, `-33`, `101`, `0.33`, `"0%"`, `"101%"`, `"33.5%"`, `"%"`, `""`, `true`, `[5]`} {
		require.ErrorContains(t, json.Unmarshal([]byte(given), new(api.Surge)), "write a count from 1 to 100", given)
	}
}

func TestSurgeThatIsNotGivenIsNotEncoded(t *testing.T) {
	encoded, err := json.Marshal(api.NodeGroupChoice{})
	require.NoError(t, err)
	require.JSONEq(t, `{}`, string(encoded))

	var choice api.NodeGroupChoice
	require.NoError(t, json.Unmarshal([]byte(`{"maxSurge":null}`), &choice))
	require.Zero(t, choice)
}
