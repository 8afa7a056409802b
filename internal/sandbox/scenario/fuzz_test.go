package scenario

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzScenario(f *testing.F) {
	for _, seed := range []string{
		"seed: 1\nbehavior: {controlPlane: 1.5s, replayTokens: false, pageSize: 2}\nclusters:\n  - name: shop\n" +
			"    version: 1.32\n    nodeGroups: [{name: web, size: 2}]\n    addons: [{name: coredns}]\n",
		`{"faults": [{"kind": "loseReply", "operation": "UpdateClusterVersion", "times": 1, "probability": 0.5, ` +
			`"for": "1m"}]}`,
		"faults: [{kind: throttle, probability: .nan}]",
		"roles: [{arn: 'arn:aws:iam::123456789012:role/a', sessionLifetime: 5s}]", "&a {clusters: [*a, ~]}",
		"---\n---\n", "s\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		read, err := parse(data)
		if err != nil {
			return
		}
		// `eksflow-sandbox check` prints this, and the control API takes it.
		printed, err := json.Marshal(read)
		require.NoError(t, err)
		var received Scenario
		require.NoError(t, json.Unmarshal(printed, &received))
		require.NoError(t, received.Validate())
	})
}
