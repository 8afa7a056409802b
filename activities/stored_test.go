package activities

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/health"
	"github.com/eksflow/eksflow/internal/observe"
)

// recorded is what earlier releases left in a cluster or in AWS, by path.
func recorded(t require.TestingT, pattern string) map[string]string {
	files, err := filepath.Glob("testdata/recorded/*/" + pattern)
	require.NoError(t, err)
	require.NotEmpty(t, files)
	contents := map[string]string{}
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		contents[file] = string(data)
	}
	return contents
}

func TestRecordedRolloutsStillOpen(t *testing.T) {
	for file, content := range recorded(t, "rollout.*.json") {
		stored := storedProof{record: &corev1.ConfigMap{}}
		require.NoError(t, json.Unmarshal([]byte(content), stored.record))
		require.Equal(t, stored.record.Name, proofName(strings.Split(filepath.Base(file), ".")[1]))
		require.True(t, stored.decode(), file)
		again, err := json.Marshal(stored.Proof)
		require.NoError(t, err)
		require.JSONEq(t, stored.record.Data[proofKey], string(again), "a field was lost or renamed")
		require.Equal(t, "8s", stored.Soaked.String())
	}
}

func TestFirstReleasesRolloutBaselineIsMigrated(t *testing.T) {
	stored := storedProof{record: &corev1.ConfigMap{}}
	require.NoError(t, json.Unmarshal([]byte(recorded(t, "rollout.*.json")["testdata/recorded/v0.1.0/rollout.shop3.json"]), stored.record))
	require.True(t, stored.decode())
	now := health.Snapshot{Workloads: map[string]*health.Workload{}}
	for name, age := range map[string]time.Duration{
		"Deployment default/hopeless": time.Hour, "Deployment default/web": 0, "Deployment default/later": -time.Second,
	} {
		now.Workloads[name] = &health.Workload{Name: name, Wanted: 2, Controllers: map[string]time.Time{name: stored.Baseline.Newest.Add(-age)}}
	}
	require.Equal(t, map[string]health.Level{"Deployment default/web": {Ready: 2, Wanted: 2}}, stored.Baseline.migrate(now).Levels)
}

func TestRecordedSurgeTagsStillOpen(t *testing.T) {
	for file, content := range recorded(t, "surge.tag") {
		key, value, _ := strings.Cut(strings.TrimSpace(content), "\n")
		require.Equal(t, key, observe.SurgeTag)
		s, ok := parseSurge(value, roster{})
		require.True(t, ok, file)
		require.Regexp(t, `^(i-[0-9a-f]+)?$`, s.instance)
		require.Equal(t, surge{instance: s.instance, since: s.since, size: 2, added: 1, ownMax: 2, raisedMax: 3}, s)
	}
}

func FuzzSurgeTag(f *testing.F) {
	for _, seed := range []string{"instance=i-1 size=2 max=3 ready=1", "instance=i-1 size=-2 max=3 ready=1", "instance=i-1 size=5 max=3 ready=1", "instance= size=2 max=3 ready=1x"} {
		f.Add(seed)
	}
	f.Add("size=2 added=1 max=2 raised=3 since=1790000000 instance=none")
	f.Add("size=2 added=-1 max=4 raised=3 since=1790000000 instance=i-1")
	f.Fuzz(func(t *testing.T, tag string) {
		if s, ok := parseSurge(tag, roster{}); ok && tag != "" {
			require.True(t, s.size >= 0 && s.added > 0 && 0 <= s.ownMax && s.ownMax <= s.raisedMax, "no surge has these sizes")
		}
	})
}

func FuzzRollout(f *testing.F) {
	f.Add(`{"format":1,"version":"1.34","baseline":{"newest":"2026-01-02T03:04:05Z","unhealthy":["a"]},"soaked":"1h","upgradedAt":"2026-01-02T03:04:05+01:00"}`)
	f.Add(`{"format":2}`)
	f.Fuzz(func(t *testing.T, text string) {
		stored := storedProof{record: &corev1.ConfigMap{Data: map[string]string{proofKey: text}}}
		if !stored.decode() {
			return
		}
		// It goes into a history, and is read back from there.
		sent, err := json.Marshal(stored.Proof)
		require.NoError(t, err)
		var received Proof
		require.NoError(t, json.Unmarshal(sent, &received))
		require.Equal(t, stored.Soaked, received.Soaked)
	})
}
