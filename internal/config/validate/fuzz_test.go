package validate_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/workflows/api"
)

// checkRoundTrip reports whether a request is valid. If so, it must be valid and unchanged after it is encoded again.
func checkRoundTrip[T any](t *testing.T, data []byte) (valid bool) {
	var request, received validate.Input[T]
	if json.Unmarshal(data, &request) != nil {
		require.False(t, json.Valid(data), "mistakes are for Validate to report")
		return false
	}
	if err := request.Validate(); err != nil {
		require.NotEmpty(t, err.Error())
		return false
	}
	sent, err := json.Marshal(request)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(sent, &received))
	require.NoError(t, received.Validate(), "%s", sent)
	resent, err := json.Marshal(received)
	require.NoError(t, err)
	require.Equal(t, string(sent), string(resent))
	return true
}

func FuzzRequests(f *testing.F) {
	const (
		cluster = `"cluster":{"name":"shop","region":"us-west-2",` +
			`"assumeRole":{"roleArn":"arn:aws:iam::123456789012:role/a"}}`
		windows = `"windows":[{"days":["Mon"],"start":"22:00","end":"4:00","timeZone":"UTC"}]`
		job     = `{"apiVersion":"batch/v1","kind":"Job","spec":{"template":{"spec":{"restartPolicy":"Never",` +
			`"containers":[{"name":"a"}]}}}}`
	)
	kinds := []struct {
		try  func(*testing.T, []byte) bool
		seed string
	}{
		{
			checkRoundTrip[api.UpgradeInput],
			`{` + cluster + `,"version":1.30,"addons":{"coredns":{"version":"latest"}},"timeouts":{"addon":"90s"},` +
				windows + `}`,
		},
		{
			checkRoundTrip[api.RollbackInput],
			`{` + cluster + `,"nodeGroups":{"web":{"skip":true}},"planHash":"0123456789abcdef"}`,
		},
		{checkRoundTrip[api.TeardownInput], `{` + cluster + `,"confirm":"shop","volumes":"delete"}`},
		{checkRoundTrip[api.ImportInput], `{` + cluster + `}`},
		{
			checkRoundTrip[api.CheckInput],
			`{` + cluster +
				`,"version":"1.34","healthChecks":[{"name":"a","url":"http://a"},{"name":"b","job":` + job + `}]}`,
		},
		{
			checkRoundTrip[api.FleetInput],
			`{"fleet":{"name":"all","version":"1.34","stages":[{"name":"a","soak":"1h",` + windows +
				`,"clusters":[{"name":"shop","region":"us-west-2"}]}]}}`,
		},
		{checkRoundTrip[api.ApplyInput], `{"spec":{"name":"shop","region":"us-west-2","nodeGroups":[{"name":"a",` +
			`"scalingConfig":{"minSize":1,"maxSize":2}}],` +
			`"addons":[{"name":"coredns","configurationValues":"a: 1"}],"manifests":[{"name":"m",` +
			`"objects":[{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"a"}}]}],` +
			`"releases":[{"name":"r","namespace":"a","repo":"https://a","chart":"r","version":"1.0.0",` +
			`"values":{"a":"${ssm:/a}"},"dependsOn":["m"]}]}}`},
		{checkRoundTrip[api.Approval], `"0123456789abcdef"`},
		{checkRoundTrip[api.Resume], `{"skip":true,"forceNodeGroups":["web"],"by":"ann"}`},
		{checkRoundTrip[api.Skip], `{"cluster":"us-west-2/shop"}`},
	}
	seeds := map[string]uint8{}
	for i, kind := range kinds {
		seeds[kind.seed] = uint8(i)
		f.Add(uint8(i), []byte(kind.seed))
		f.Add(uint8(i), []byte(`null`))
	}
	f.Fuzz(func(t *testing.T, kind uint8, data []byte) {
		valid := kinds[int(kind)%len(kinds)].try(t, data)
		if own, isSeed := seeds[string(data)]; isSeed && own == kind {
			require.True(t, valid, "a seed that is refused leads the fuzzer nowhere")
		}
	})
}

func FuzzWindows(f *testing.F) {
	f.Add("22:00", "04:00", "America/New_York", uint8(0), uint32(1804982400))
	f.Add("2:10", "02:50", "Europe/Berlin", uint8(1), uint32(1806192000))
	f.Add("00:00", "24:00", "Pacific/Apia", uint8(32), uint32(1325116800))
	f.Add("24:00", "00:00", "UTC", uint8(0), uint32(1800000000))
	f.Add("24:00", "01:00", "Australia/Lord_Howe", uint8(64), uint32(1800000000))
	f.Fuzz(func(t *testing.T, start, end, zone string, days uint8, seconds uint32) {
		window := api.Window{Start: start, End: end, TimeZone: zone}
		for i, day := range api.Day("").Values() {
			if days>>i&1 == 1 {
				window.Days = append(window.Days, day)
			}
		}
		request := api.UpgradeInput{Cluster: api.ClusterRef{Name: "shop", Region: "us-west-2"}, Version: 34}
		request.Windows = []api.Window{window}
		if (validate.Input[api.UpgradeInput]{Value: request}).Validate() != nil {
			return
		}
		now := time.Unix(int64(seconds), 0)
		next, err := spec.NextOpening(request.Windows, now)
		require.NoError(t, err)
		require.True(t, next.Closes.After(now) && next.Closes.After(next.Opens),
			"a valid window opens some time, but the next is %v", next)
		require.Less(t, next.Opens.Sub(now), 15*24*time.Hour)
	})
}

func FuzzVersionsAndDurations(f *testing.F) {
	for _, seed := range []string{"1.34", "v1.34", "1.3", "v1.33.4-eks-1a2b3c4", "1h0m0s", "1.5d", "721h", "-1s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if version, err := api.ParseVersion(text); err == nil {
			require.Equal(t, strings.TrimPrefix(text, "v"), version.String())
		}
		var duration, again api.Duration
		if duration.UnmarshalText([]byte(text)) == nil {
			require.NoError(t, again.UnmarshalText([]byte(duration.String())))
			require.Equal(t, duration, again)
		}
	})
}
