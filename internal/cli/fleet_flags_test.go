package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

const twoStages = `apiVersion: eksflow/v1
kind: Fleet
name: all
version: "1.34"
upgrade: {minImageAge: 72h}
stages:
  - {name: canary, clusters: [{name: dev, region: us-west-2}]}
  - {name: prod, clusters: [{name: shop, region: us-west-2}]}
`

func TestFleetFlagsReplaceTheFilesVersion(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		file := f.writeFile("fleet.yaml", twoStages)
		f.eksflow(exitOK, "fleet patch --skip-blocked --until-stage canary --fresh -f "+file)
		in := lastInput[api.FleetInput](f)
		require.Equal(t, "Patch fleet all, up to stage canary", in.Goal())
		require.Equal(t, api.Patching{MinImageAge: api.Duration(72 * time.Hour)}.WithLatest(),
			in.Fleet.Upgrade.Patching)
		require.True(t, in.SkipBlocked && in.Fresh)

		f.eksflow(exitOK, "fleet upgrade --to next --max-surge 33% -f "+file)
		require.Equal(t, api.SurgePercent(33), lastInput[api.FleetInput](f).Fleet.Upgrade.MaxSurge)
		require.Equal(t, api.Next, lastInput[api.FleetInput](f).Fleet.Version)
		require.Empty(t, lastInput[api.FleetInput](f).Fleet.Upgrade.NodeImages)

		for flags, want := range map[string]string{
			"--until-stage canry": `--until-stage: the fleet has no stage "canry"`,
			"--until-stage=":      "give a stage's name",
			"--max-surge 0":       "is not a surge",
			"--to=":               "give a version",
		} {
			require.Contains(t, f.eksflow(exitBadInput, "fleet upgrade -f "+file+" "+flags), want)
		}
		require.Len(t, f.runs, 2)
	})
}

func TestBadFreezeIsRefusedWithItsField(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		for freeze, want := range map[string]string{
			"{start: 20/12/2027, end: 2028-01-02, timeZone: UTC}":           "freezes[0].start",
			"{start: 2027-12-20T18:00:00Z, end: 2028-01-02, timeZone: UTC}": "write it like 2027-12-20",
			"{start: 2027-12-20, end: 2027-01-02, timeZone: UTC}":           "freezes[0].end: is not after start",
			"{start: 2027-02-01, end: 2027-02-30, timeZone: UTC}":           "freezes[0].end",
			"{start: 2027-12-20, end: 2027-12-20}":                          "freezes[0].timeZone",
		} {
			file := f.writeFile("fleet.yaml", twoStages+"freezes: ["+freeze+"]\n")
			require.Contains(t, f.eksflow(exitBadInput, "validate -f "+file), want)
		}
	})
}

func TestBadScheduleIsRefusedBeforeTemporalIsAsked(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		fleet := "-f " + f.writeFile("fleet.yaml", twoStages)
		broken := "-f " + f.writeFile("broken.yaml", strings.Replace(twoStages, "us-west-2", "oregon", 1))
		for flags, want := range map[string]string{
			fleet: "--cron: is missing",
			fleet + " --cron @daily --time-zone Berlin": `--time-zone: "Berlin" is not a time zone`,
			fleet + " --cron @daily --name a/b":         "--name",
			fleet + " --cron @daily --region us-west-2": "--region is only for a schedule of one cluster",
			fleet + " --cron @daily --until-stage none": "--until-stage",
			fleet + " --cron @daily --local":            "needs a Temporal server and a worker that stay up",
			fleet + " --cron 0 3 * * 2":                 "put the cron expression in quotes",
			broken + " --cron @daily":                   "stages[0].clusters[0].region",
			"shop --cron @daily --skip-blocked":         "--skip-blocked is only for a schedule of a fleet",
			fleet + " --max-surge 5":                    "--cron: is missing",
			"--cron @daily":                             "give a fleet file with -f, or a cluster's name",
		} {
			require.Contains(t, f.eksflow(exitBadInput, "schedule create "+flags), want)
		}
	})
}

func TestCronHasFiveFieldsAndFires(t *testing.T) {
	for _, valid := range []string{
		"0 3 * * Tue", "30 22 1-7 * 7", "*/15 0-6 * JAN,jul mon-fri", "0 0 29 2 *", "@weekly",
	} {
		require.NoError(t, checkCron(valid))
	}
	for expression, want := range map[string]string{
		"0 0 3 * * 2": "five fields", "@every 1s": "five fields", "0 25 * * *": "not valid", "0 3 30 2 *": "never fire",
	} {
		require.ErrorContains(t, checkCron(expression), want)
	}
}

func TestFleetShowsWhatEachRunningClusterWaitsFor(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		for id, step := range map[string]*api.Step{
			"upgrade": {Title: "Roll node group web", WaitingFor: "pod default/db-0 to be evicted"},
			"check":   {Title: "Check health", WaitingFor: "health to hold for 30s"},
		} {
			step.State = api.StepRunning
			f.openRun(id, api.PhaseRunning).status.Steps = []*api.Step{step}
		}
		fleet := f.openRun("fleet", api.PhaseRunning)
		fleet.workflowType = api.UpgradeFleetType
		fleet.status.Cluster = api.ClusterRef{Name: "all"}
		fleet.status.Stages = []*api.StageStatus{{Name: "prod", Clusters: []*api.FleetCluster{
			{Name: "shop", Region: "r", State: api.ClusterUpgrading, WorkflowID: "upgrade"},
			{Name: "blog", Region: "r", State: api.ClusterUpgraded, CheckID: "check"},
		}}}

		status, log := f.eksflow(exitOK, "status all"), f.eksflow(exitDetached, "watch all")
		for name, line := range map[string]string{
			"shop": "Roll node group web, waiting for pod default/db-0 to be evicted",
			"blog": "Check health, waiting for health to hold for 30s",
		} {
			require.Regexp(t, name+" .* "+line, status)
			require.Equal(t, 1, strings.Count(log, name+" (r): "+line), log)
		}
		require.Contains(t, f.eksflow(exitOK, "status all -o json"), `"waitingFor": "health to hold for 30s"`)
	})
}
