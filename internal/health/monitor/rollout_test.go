package monitor

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/health"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

// readRecorded returns the files that earlier releases left in a cluster, by path.
func readRecorded(t require.TestingT, pattern string) map[string]string {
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

func TestRecordedRolloutsStillDecode(t *testing.T) {
	for file, content := range readRecorded(t, "rollout.*.json") {
		stored := storedRollout{configMap: &corev1.ConfigMap{}}
		require.NoError(t, json.Unmarshal([]byte(content), stored.configMap))
		require.Equal(t, stored.configMap.Name, rolloutName(strings.Split(filepath.Base(file), ".")[1]))
		require.True(t, stored.decode(), file)
		again, err := json.Marshal(stored.RolloutRecord)
		require.NoError(t, err)
		require.JSONEq(t, stored.configMap.Data[rolloutKey], string(again), "a field was lost or renamed")
		require.Equal(t, "8s", stored.Soaked.String())
	}
}

func TestLegacyRolloutBaselineIsMigrated(t *testing.T) {
	stored := storedRollout{configMap: &corev1.ConfigMap{}}
	require.NoError(t,
		json.Unmarshal([]byte(readRecorded(t, "rollout.*.json")["testdata/recorded/v0.1.0/rollout.shop3.json"]),
			stored.configMap))
	require.True(t, stored.decode())
	now := health.Snapshot{Workloads: map[string]*health.Workload{}}
	for name, age := range map[string]time.Duration{
		"Deployment default/hopeless": time.Hour, "Deployment default/web": 0, "Deployment default/later": -time.Second,
	} {
		now.Workloads[name] = &health.Workload{
			Name: name, Wanted: 2, Controllers: map[string]time.Time{name: stored.Baseline.Newest.Add(-age)},
		}
	}
	require.Equal(t, map[string]health.Level{"Deployment default/web": {Ready: 2, Wanted: 2}},
		stored.Baseline.migrate(now).Levels)
}

func FuzzRollout(f *testing.F) {
	f.Add(`{"format":1,"version":"1.34","baseline":{"newest":"2026-01-02T03:04:05Z","unhealthy":["a"]},"soaked":"1h",` +
		`"upgradedAt":"2026-01-02T03:04:05+01:00"}`)
	f.Add(`{"format":2}`)
	f.Fuzz(func(t *testing.T, data string) {
		stored := storedRollout{configMap: &corev1.ConfigMap{Data: map[string]string{rolloutKey: data}}}
		if !stored.decode() {
			return
		}
		// It goes into a history, and is read back from there.
		sent, err := json.Marshal(stored.RolloutRecord)
		require.NoError(t, err)
		var received RolloutRecord
		require.NoError(t, json.Unmarshal(sent, &received))
		require.Equal(t, stored.Soaked, received.Soaked)
	})
}

func TestSoakCountsOnlyForTheUpgradeThatSoaked(t *testing.T) {
	c := steptest.New(t)
	ctx := awstest.WriteContext(t, guard.Approval{})
	version := api.MinorOf("1.33")
	hour := api.Duration(time.Hour)
	upgrade := func(id string, at int) {
		c.AWS.Respond("GET /clusters/shop/updates", `{"updateIds":["`+id+`"]}`)
		c.AWS.Respond("GET /clusters/shop/updates/"+id,
			fmt.Sprintf(
				`{"update":{"status":"Successful","createdAt":%d,"params":[{"type":"Version","value":"1.33"}]}}`, at))
	}
	soaked := func(version api.Version) api.Duration {
		record, err := ReadRollout(ctx, c.Attempt(), version)
		require.NoError(t, err)
		return record.Soaked
	}
	upgrade("first", 3000)
	require.NoError(t, RecordSoak(ctx, c.Attempt(), version, hour))
	require.Equal(t, hour, soaked(version))
	require.Zero(t, soaked(version+1), "another version")

	require.NoError(t, BeginRollout(ctx, c.Attempt(), version))
	require.Zero(t, soaked(version), "the cluster is about to change")

	require.NoError(t, RecordSoak(ctx, c.Attempt(), version, hour))
	upgrade("again", 4000)
	require.Zero(t, soaked(version), "an upgrade after a rollback")
}
