package cli

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestFlagsGoOverAnUpgradeFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "upgrade.yaml")
	require.NoError(t, os.WriteFile(path, []byte(`{apiVersion: eksflow/v1, kind: Upgrade, soak: 1h, steady: 5m,
  maxParallelNodeGroups: 3, rollSelfManaged: true, waive: ["pdb:a"],
  addons: {coredns: {version: latest}, b: {skip: true}}, maxSurge: 33%,
  nodeGroups: {web: {launchTemplateVersion: 7}, db: {force: true, maxSurge: 1}},
  hooks: [{name: a, when: afterNodes, url: "https://example.com"}]}`),
		0o600))
	options := func(prepare func(api.UpgradeOptions) api.UpgradeOptions, args ...string) api.UpgradeOptions {
		var f upgradeFlags
		flags := pflag.NewFlagSet("upgrade", pflag.ContinueOnError)
		f.add(flags)
		require.NoError(t, flags.Parse(append(args, "-f", path)))
		file, err := readUpgradeFile(f.file)
		require.NoError(t, err)
		o, err := f.over(prepare(file.UpgradeOptions), flags)
		require.NoError(t, err)
		return o
	}

	o := options(func(o api.UpgradeOptions) api.UpgradeOptions { return o },
		"--steady", "30s", "--waive", "pdb:b", "--roll-self-managed=false", "--force-node-group", "web,db",
		"--max-surge", "5")
	require.Equal(t, api.Surge(5), o.MaxSurge)
	require.Equal(t, api.Surge(1), o.NodeGroups["db"].MaxSurge)
	require.Nil(t, o.Steady, "the default was asked for")
	require.False(t, o.RollSelfManaged)
	require.Equal(t, api.Duration(time.Hour), o.Soak)
	require.Equal(t, 3, o.MaxParallelNodeGroups)
	require.Equal(t, []string{"pdb:a", "pdb:b"}, o.Waive)
	require.Equal(t, api.NodeGroupChoice{LaunchTemplateVersion: "7", Force: true}, o.NodeGroups["web"])
	require.Len(t, o.Hooks, 1)

	o = options(forRollback)
	require.Equal(t, map[string]api.AddonChoice{"b": {Skip: true}}, o.Addons)
	require.Equal(t, map[string]api.NodeGroupChoice{"db": {MaxSurge: 1}}, o.NodeGroups,
		"the file's template version is the new one")
	require.Equal(t, api.SurgePercent(33), o.MaxSurge)
	require.Empty(t, o.Hooks)
	require.Zero(t, o.Soak)
	require.True(t, o.RollSelfManaged)
}

func TestUpgradeFileIsCheckedBeforeAnyRun(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		const example = "../../examples/upgrade.yaml"
		require.Contains(t, f.eksflow(0, "validate -f "+example), "2 releases, 3 hooks and 1 health check")
		require.Contains(t, f.eksflow(0, "schema upgrade"), `"waitFor"`)
		require.Contains(t, f.eksflow(2, "upgrade shop --to 1.37 -f "+example), "has no chart version for 1.37")
		require.Contains(t, f.eksflow(2, "upgrade shop --to 1.36 --file="), "give one file's path")
		require.Contains(t, f.eksflow(2, "apply -f "+example), "this is an upgrade file")
		require.Contains(t, f.eksflow(2, "apply -f ../../examples/minimal.yaml --upgrade-file "+example),
			"from its cluster file")
	})
}
