package api_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestDurationsAreReadWithDaysAndWrittenWithout(t *testing.T) {
	for text, want := range map[string]string{
		"1d": "24h", "1.5d": "36h", "1d12h": "36h", "30d": "720h", "0d": "0s", "90s": "1m30s", "1h30m": "1h30m",
		"10m": "10m", "1h0m10s": "1h0m10s", "0": "0s",
	} {
		var d api.Duration
		require.NoError(t, d.UnmarshalText([]byte(text)), text)
		require.Equal(t, want, d.String(), text)
	}
}

func TestBadDurationIsRefusedWithExamples(t *testing.T) {
	for _, text := range []string{"", "60", "d", "1D", "1 d", "1day", "12h1d", "1d1d", "-1d", "-1s", "31d", "1w"} {
		d := api.Duration(time.Second)
		require.ErrorContains(t, d.UnmarshalText([]byte(text)), `from 0s to 720h; write it like "90s"`, text)
		require.Equal(t, api.Duration(time.Second), d, text)
	}
}

func TestVersionIsAMinorWithOrWithoutAV(t *testing.T) {
	for text, want := range map[string]api.Version{"1.34": 34, "v1.34": 34, "1.30": 30, "1.100": 100} {
		version, err := api.ParseVersion(text)
		require.NoError(t, err, text)
		require.Equal(t, want, version)
	}
}

func TestBadVersionSaysHowToWriteIt(t *testing.T) {
	const example = `write it like "1.34"`
	for text, want := range map[string]string{
		"": example, "34": example, "2.1": example, "1.034": example, "vv1.34": example, "latest": example,
		"1.34.1": `write "1.34"`, "v1.33.4-eks-1a2b3c4": `write "1.33"`, "1.3": `if you meant "1.30", put it in quotes`,
	} {
		_, err := api.ParseVersion(text)
		require.ErrorContains(t, err, want, text)
	}
}

func TestMinorOfReadsWhatServersReport(t *testing.T) {
	for text, want := range map[string]api.Version{"v1.33.4-eks-1a2b3c4": 33, "1.34+": 34, "1.3456": 0, "": 0} {
		require.Equal(t, want, api.MinorOf(text), text)
	}
}

func TestDayIsAFullOrShortNameInAnyCase(t *testing.T) {
	for text, want := range map[string]api.Day{"Monday": "Mon", "mon": "Mon", "SUNDAY": "Sun", "Sat": "Sat"} {
		var day api.Day
		require.NoError(t, day.UnmarshalText([]byte(text)), text)
		require.Equal(t, want, day)
	}
	for _, text := range []string{"", "Mo", "Mondays", "Mon-Fri", "1"} {
		require.ErrorContains(t, new(api.Day).UnmarshalText([]byte(text)), "write it like Mon or Monday", text)
	}
}
