package main

import (
	"github.com/spf13/cobra"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/workflows"
)

func (a *app) upgradeCommand() *cobra.Command {
	var (
		in     workflows.UpgradeInput
		common namedRunFlags
		how    upgradeFlags
	)
	command := &cobra.Command{
		Use:   "upgrade NAME --to VERSION",
		Short: "Upgrade a cluster, its add-ons and its nodes",
		Long: "Upgrades a cluster one minor at a time: preflight, control plane, add-ons, nodes, verification.\n" +
			"It also finishes a cluster that is half upgraded. Repeating the command attaches to its run.",
		Example: "  eksflow upgrade shop --to 1.34 --dry-run\n  eksflow upgrade shop --to 1.34 --plan-hash 5b1f0c9e2d7a4c83",
		Args:    oneName,
		RunE: func(command *cobra.Command, args []string) (err error) {
			if in.Cluster, in.RunOptions, err = common.read(command.Context(), args[0]); err != nil {
				return err
			}
			if in.UpgradeOptions, err = how.options(); err != nil {
				return err
			}
			return a.launch(command.Context(), request{
				verb: "upgrade", workflow: workflows.UpgradeClusterType, goal: workflows.UpgradeGoal(in),
				cluster: in.Cluster, input: in, flags: common.run,
			})
		},
	}
	flags := command.Flags()
	flags.TextVar(&in.Version, "to", spec.Version(0), "Kubernetes `version` to reach, such as 1.34")
	common.add(flags)
	how.add(flags)
	how.addForHops(flags)
	flags.BoolVar(&how.replaceAL2, "replace-al2", false, "replace AL2 node groups with AL2023 ones, where the version needs it")
	return command
}

func (a *app) rollbackCommand() *cobra.Command {
	var (
		in     workflows.RollbackInput
		common namedRunFlags
		how    upgradeFlags
	)
	command := &cobra.Command{
		Use:   "rollback NAME",
		Short: "Undo a cluster's last upgrade by one minor",
		Long: "Takes nodes, add-ons and then the control plane back by one minor.\n" +
			"EKS allows that once, within 7 days of an upgrade.",
		Example: "  eksflow rollback shop --dry-run",
		Args:    oneName,
		RunE: func(command *cobra.Command, args []string) (err error) {
			if in.Cluster, in.RunOptions, err = common.read(command.Context(), args[0]); err != nil {
				return err
			}
			if in.UpgradeOptions, err = how.options(); err != nil {
				return err
			}
			return a.launch(command.Context(), request{
				verb: "rollback", workflow: workflows.RollbackClusterType, goal: workflows.RollbackGoal(in),
				cluster: in.Cluster, input: in, flags: common.run,
			})
		},
	}
	flags := command.Flags()
	common.add(flags)
	how.add(flags)
	return command
}
