package validate_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/seeded"
	"github.com/eksflow/eksflow/workflows/api"
)

const shop = `"cluster":{"name":"shop","region":"us-west-2"}`

func decodeUpgrade(t require.TestingT, input string) (api.UpgradeInput, error) {
	var in validate.Input[api.UpgradeInput]
	require.NoError(t, json.Unmarshal([]byte(input), &in))
	return in.Value, in.Validate()
}

func TestUnquotedScalarsKeepTheirDigits(t *testing.T) {
	in, err := decodeUpgrade(t, `{"cluster":{"name":123,"region":"us-west-2","account":123456789012},"version":1.30,`+
		`"nodeGroups":{"a":{"launchTemplateVersion":7}}}`)
	require.NoError(t, err)
	require.Equal(t, "1.30", in.Version.String())
	require.Equal(t, api.ClusterRef{Name: "123", Region: "us-west-2", Account: "123456789012"}, in.Cluster)
	require.Equal(t, "7", in.NodeGroups["a"].LaunchTemplateVersion)
}

func TestMistakesAreNamedTogether(t *testing.T) {
	for input, want := range map[string][]string{
		`{` + shop + `,"version":"1.34","dryrun":true}`: {
			`dryrun: unknown field; did you mean "dryRun"?`,
		},
		`{` + shop + `,"version":"1.34","dryRun":true,"dryRun":false}`: {`dryRun: is given twice`},
		`{` + shop + `,"version":"1.34","dryRun":"true"}`:              {`dryRun: must be true or false`},
		`{` + shop + `,"version":"1.34.1"}`:                            {`version: "1.34.1" is not an EKS version`},
		`{` + shop + `,"version":"1.34","lockTimeout":60}`:             {`lockTimeout: "60" is not a duration`},
		`{` + shop + `,"version":"1.34","maxParallelNodeGroups":1.5}`:  {`must be a whole number`},
		`{` + shop + `,"version":"1.34","maxSurge":0,"nodeGroups":{"a":{"maxSurge":0.33}}}`: {
			`maxSurge: "0" is not a surge`, `nodeGroups.a.maxSurge: "0.33" is not a surge`,
		},
		`{` + shop + `,"version":"1.34","maxSurge":5,"nodeGroups":{"a":{"maxSurge":"5%","skip":true}}}`: {
			`nodeGroups.a: has skip, and also`,
		},
		`{` + shop + `,"version":"1.34","addons":{"a":{"version":"x"}}}`: {
			`addons.a.version: "x" is not default, latest`,
		},
		`{"cluster":{"name":"a/b","regoin":"x"},"version":["1.34"]}`: {
			`cluster.regoin: unknown field; did you mean "region"?`, `version: must be text`,
			`cluster.name: "a/b" is not`, `cluster.region: is missing`,
		},
		`"shop"`: {
			`must be an object`, `cluster.name: is missing`, `cluster.region: is missing`, `version: is missing`,
		},
	} {
		_, err := decodeUpgrade(t, input)
		require.Error(t, err, input)
		lines := strings.Split(err.Error(), "\n")
		require.Len(t, lines, len(want), err.Error())
		for i, line := range lines {
			require.Contains(t, line, want[i])
		}
	}
}

func TestUpgradeRequestSurvivesEncoding(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		in := api.UpgradeInput{
			Cluster: api.ClusterRef{
				Name: rapid.StringMatching(`[a-z0-9][a-z0-9_-]{0,20}`).Draw(t, "name"), Region: "eu-west-1",
			},
			Version: api.Target(rapid.IntRange(10, 120).Draw(t, "minor")),
		}
		in.Addons = map[string]api.AddonChoice{rapid.String().Draw(t, "addon"): {Skip: rapid.Bool().Draw(t, "skip")}}
		in.LockTimeout = api.Duration(rapid.Int64Range(0, int64(700*time.Hour)).Draw(t, "lock"))
		in.Timeouts.Verify = api.Duration(rapid.IntRange(0, 10_000).Draw(t, "minutes")) * api.Duration(time.Minute)
		data, err := json.MarshalIndent(in, "", "\t")
		require.NoError(t, err)
		out, err := decodeUpgrade(t, string(data))
		require.NoError(t, err)
		require.Equal(t, in, out)
	})
}

func TestMisspeltApprovalIsNoBlanketApproval(t *testing.T) {
	for input, valid := range map[string]bool{
		`{}`: true, `null`: true, `"0123456789abcdef"`: true, `{"planHash":"0123456789abcdef","by":"ci"}`: true,
		`{"hash":"0123456789abcdef"}`: false, `false`: false, `"no"`: false,
	} {
		var approval validate.Input[api.Approval]
		require.NoError(t, json.Unmarshal([]byte(input), &approval))
		require.Equal(t, valid, approval.Validate() == nil, input)
	}
}

func TestGoCallersSurgeIsChecked(t *testing.T) {
	in := api.UpgradeInput{Cluster: api.ClusterRef{Name: "shop", Region: "us-west-2"}, Version: 34}
	in.MaxSurge = api.SurgePercent(150)
	sent, err := json.Marshal(in)
	require.NoError(t, err)
	_, err = decodeUpgrade(t, string(sent))
	require.ErrorContains(t, err, `maxSurge: "150%" is not a surge`)
}
