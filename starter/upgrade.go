package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/workflows"
)

// upgradeFlags say how to upgrade.
type upgradeFlags struct {
	addons, templates      map[string]string
	skipAddons, skipGroups []string
	parallel               int
}

func (f *upgradeFlags) add(flags *pflag.FlagSet) {
	flags.StringToStringVar(&f.addons, "addon", nil, "end with an add-on on `NAME=VERSION`: default, latest or an exact version")
	flags.StringSliceVar(&f.skipAddons, "skip-addon", nil, "leave the add-on with this `NAME` as it is")
	flags.StringToStringVar(&f.templates, "launch-template-version", nil, "move a node group to a launch template version, as `NAME=NUMBER`")
	flags.StringSliceVar(&f.skipGroups, "skip-node-group", nil, "leave the node group with this `NAME` as it is")
	flags.IntVar(&f.parallel, "max-parallel-node-groups", 1, "how many node groups roll at once")
	flags.Lookup("addon").DefValue, flags.Lookup("launch-template-version").DefValue = "", ""
}

func (f *upgradeFlags) options() (spec.UpgradeOptions, error) {
	o := spec.UpgradeOptions{Addons: map[string]spec.AddonChoice{}, NodeGroups: map[string]spec.NodeGroupChoice{}, MaxParallelNodeGroups: f.parallel}
	if f.parallel < 1 {
		return o, fmt.Errorf("--max-parallel-node-groups: is %d; give 1 or more", f.parallel)
	}
	for name, version := range f.addons {
		o.Addons[name] = spec.AddonChoice{Version: version}
	}
	for _, name := range f.skipAddons {
		o.Addons[name] = spec.AddonChoice{Version: f.addons[name], Skip: true}
	}
	for name, version := range f.templates {
		o.NodeGroups[name] = spec.NodeGroupChoice{LaunchTemplateVersion: version}
	}
	for _, name := range f.skipGroups {
		o.NodeGroups[name] = spec.NodeGroupChoice{LaunchTemplateVersion: f.templates[name], Skip: true}
	}
	return o, nil
}

func (a *app) upgradeCommand() *cobra.Command {
	var (
		in      workflows.UpgradeInput
		cluster clusterFlags
		run     runFlags
		how     upgradeFlags
	)
	command := &cobra.Command{
		Use:   "upgrade NAME --to VERSION",
		Short: "Upgrade a cluster, its add-ons and its managed node groups",
		Long: "Upgrades a cluster one minor at a time: control plane, add-ons, node groups, verification.\n" +
			"It also finishes a cluster that is half upgraded. Repeating the command attaches to its run.",
		Example: "  eksflow upgrade shop --to 1.34 --dry-run\n  eksflow upgrade shop --to 1.34 --plan-hash 5b1f0c9e2d7a4c83",
		Args:    oneName,
		RunE: func(command *cobra.Command, args []string) (err error) {
			ctx := command.Context()
			if in.Cluster, err = cluster.ref(ctx, args[0]); err != nil {
				return err
			}
			if in.RunOptions, err = run.options(); err != nil {
				return err
			}
			if in.UpgradeOptions, err = how.options(); err != nil {
				return err
			}
			if err := in.Validate(); err != nil {
				return inFlagTerms(err)
			}
			return a.launch(ctx, request{
				verb: "upgrade", workflow: workflows.UpgradeClusterType, goal: workflows.UpgradeGoal(in),
				cluster: in.Cluster, input: in, flags: run,
			})
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.TextVar(&in.Version, "to", spec.Version(0), "Kubernetes `version` to reach, such as 1.34")
	cluster.add(flags)
	run.add(flags)
	how.add(flags)
	return command
}
