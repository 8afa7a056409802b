package api_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"go/build"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestPackageImportsOnlyTheStandardLibraryAndEKSTypes(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	require.NoError(t, err)
	var others []string
	for _, path := range pkg.Imports {
		if host, _, _ := strings.Cut(path, "/"); strings.Contains(host, ".") {
			others = append(others, path)
		}
	}
	require.Equal(t, []string{"github.com/aws/aws-sdk-go-v2/service/eks/types"}, others,
		"every caller builds what this package imports")
}

// received returns an error as a client gets it from the server.
func received(err error) error {
	converter := temporal.GetDefaultFailureConverter()
	return fmt.Errorf("workflow execution error: %w", converter.FailureToError(converter.ErrorToFailure(err)))
}

func TestResultFromErrorReadsAFailureOrACancel(t *testing.T) {
	want := api.Result{Outcome: api.OutcomeFailed, Message: "it broke", Steps: []*api.Step{{Title: "Plan"}}}
	for _, err := range []error{
		temporal.NewNonRetryableApplicationError("it broke", "Failed", nil, want), temporal.NewCanceledError(want),
	} {
		result, found := api.ResultFromError(received(err))
		require.True(t, found, err)
		require.Equal(t, want, result)
	}
}

func TestResultFromErrorFindsNothingInOtherErrors(t *testing.T) {
	for _, err := range []error{
		nil, errors.New("plain"), received(temporal.NewCanceledError()),
		received(temporal.NewApplicationError("no details", "Failed")),
		received(temporal.NewApplicationError("other details", "Failed", "text")),
		received(temporal.NewHeartbeatTimeoutError(api.Result{Outcome: api.OutcomeDone})),
	} {
		result, found := api.ResultFromError(err)
		require.False(t, found, err)
		require.Zero(t, result)
	}
}

func TestJSONSurvivesARoundTrip(t *testing.T) {
	const cluster = `"cluster": {"name": "shop", "region": "us-west-2"}`
	for _, test := range []struct {
		into any
		text string
	}{
		{&api.UpgradeInput{}, `{` + cluster + `, "version": "1.30", "steady": "0s", "timeouts": {"addon": "1h30m"},
			"windows": [{"days": ["Mon"], "start": "22:00", "end": "04:00", "timeZone": "UTC"}],
			"rollout": {"stage": "a", "offers": {"coredns": {"defaults": {"1.30": "v1.0.0"}}}}}`},
		{&api.RollbackInput{}, `{` + cluster + `, "nodeGroups": {"web": {"force": true}}, "dryRun": true}`},
		{&api.TeardownInput{}, `{` + cluster + `, "confirm": "shop", "volumes": "delete", "awsOnly": true}`},
		{&api.ImportInput{}, `{` + cluster + `}`},
		{&api.CheckInput{}, `{` + cluster + `, "version": "1.34", "watch": "1h"}`},
		{&api.FleetInput{}, `{"fleet": {"name": "all", "version": "1.34",
			"stages": [{"name": "a", "soak": "24h", "clusters": [{"name": "shop", "region": "us-west-2"}]}]}}`},
		// An empty list, false and zero each differ from a field that is left out.
		{&api.ApplyInput{}, `{"prune": true, "spec": {"name": "shop", "region": "us-west-2",
			"deletionProtection": false,
			"nodeGroups": [{"name": "a", "labels": {}, "taints": [], "scalingConfig": {"minSize": 0}}, {"name": "b"}],
			"releases": [{"name": "r", "namespace": "a", "chart": "c", "values": {"a": null}, "wait": false}]}}`},
		{&api.Status{}, `{"phase": "blocked", "hasChanges": true, ` + cluster + `,
			"blocked": {"step": "Roll", "cause": "eviction", "forceNodeGroups": ["web"]},
			"steps": [{"title": "Roll", "state": "failed", "startedAt": "2027-01-04T00:00:00Z"}],
			"plan": {"hash": "a", "cluster": {"arn": "a", "createdAt": "2027-01-04T00:00:00Z"},
				"changes": [{"title": "Roll", "hop": "1.34", "target": {"part": "node group", "name": "web"}}]}}`},
	} {
		require.NoError(t, json.Unmarshal([]byte(test.text), test.into))
		encoded, err := json.Marshal(test.into)
		require.NoError(t, err)
		require.JSONEq(t, test.text, string(encoded))
	}
}
