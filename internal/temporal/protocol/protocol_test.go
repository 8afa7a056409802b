package protocol_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestOnlyARunThatAnotherReleaseStartedHasAnotherFormat(t *testing.T) {
	data := converter.GetDefaultDataConverter()
	payload := func(value any) *common.Payload {
		encoded, err := data.ToPayload(value)
		require.NoError(t, err)
		return encoded
	}
	type fields = map[string]*common.Payload
	encrypted := &common.Payload{Metadata: map[string][]byte{converter.MetadataEncoding: []byte("binary/encrypted")}}
	for name, test := range map[string]struct {
		memo fields
		want bool
	}{
		"no worker has started it":   {fields{protocol.MemoName: payload("shop")}, false},
		"this release":               {fields{protocol.MemoFormat: payload(protocol.HistoryFormat)}, false},
		"the key is missing":         {fields{protocol.MemoFormat: encrypted}, false},
		"a release with no format":   {fields{protocol.MemoState: payload("running")}, true},
		"a release with another one": {fields{protocol.MemoFormat: payload(protocol.HistoryFormat + 1)}, true},
	} {
		require.Equal(t, test.want, protocol.HasOtherFormat(data, &common.Memo{Fields: test.memo}), name)
	}
	require.False(t, protocol.HasOtherFormat(data, nil))
}

func TestProgressReachesOnlyItsOwnRunningStep(t *testing.T) {
	status := &api.Status{}
	status.Steps = []*api.Step{
		{Action: "roll/a", Title: "Roll", State: api.StepFailed},
		{Action: "roll/a", Title: "Roll", State: api.StepRunning},
		{Action: "roll/b", Title: "Roll", State: api.StepRunning},
		{Title: "Verify", State: api.StepRunning},
	}
	protocol.ApplyProgress(status, protocol.Progress{Step: "Roll", Action: "roll/a", WaitingFor: "a node"})
	protocol.ApplyProgress(status, protocol.Progress{Step: "Roll", Action: "roll/a", LastError: "throttled"})
	protocol.ApplyProgress(status, protocol.Progress{Step: "Verify", WaitingFor: "coredns"})
	var shown []string
	for _, step := range status.Steps {
		shown = append(shown, step.WaitingFor+"|"+step.LastError)
	}
	require.Equal(t, []string{"|", "a node|throttled", "|", "coredns|"}, shown)
}

func TestResumeWaitsOfEveryReleaseAreRecognized(t *testing.T) {
	for title, want := range map[string]bool{
		"Wait for resume (blocked)": true, "Wait for resume (paused)": true, "Blocked": true, "Paused": true,
		"Wait for the maintenance window": false,
	} {
		require.Equal(t, want, protocol.IsResumeWait(title), title)
	}
}

func TestOnlyTheNamespacesSearchAttributesAreKnown(t *testing.T) {
	require.False(t, protocol.HasSearchAttribute(api.ClusterAttribute))
	protocol.UseSearchAttributes([]string{api.ClusterAttribute})
	t.Cleanup(func() { protocol.UseSearchAttributes(nil) })
	require.True(t, protocol.HasSearchAttribute(api.ClusterAttribute))
	require.False(t, protocol.HasSearchAttribute(api.StageAttribute))
}
