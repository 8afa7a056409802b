package cli

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/spf13/cobra"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/workflows/api"
)

func (a *app) fleetCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "fleet", Short: "Upgrade many clusters in stages", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.fleetUpgradeCommand(), a.skipCommand(), a.schemaCommand("fleet", reflect.TypeFor[api.Fleet]()))
	command.AddCommand(a.controlCommands()...)
	return command
}

func (a *app) fleetUpgradeCommand() *cobra.Command {
	var path string
	var run runFlags
	command := &cobra.Command{
		Use:   "upgrade -f FILE",
		Short: "Upgrade every cluster of a fleet file",
		Long: "Plans every cluster, and then upgrades them stage by stage. Repeating the command attaches\n" +
			"to its run or, once that has ended, continues from the clusters' present state.",
		Example: "  eksflow fleet upgrade -f fleet.yaml --dry-run\n" +
			"  eksflow fleet upgrade -f fleet.yaml --plan-hash 5b1f0c9e2d7a4c83 --detach",
		Args: rejectFileArgument,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			var in api.FleetInput
			if path == "" {
				return errors.New("give the fleet file with -f")
			}
			if in.RunOptions, err = run.options(); err != nil {
				return err
			}
			file, err := config.Read(path)
			if err != nil {
				return err
			}
			options, err := fileOptions()
			if err != nil {
				return err
			}
			if in.Fleet, err = file.Fleet(options); err != nil {
				return err
			}
			return a.submit(command.Context(), request{
				idPrefix: "fleet", workflow: api.UpgradeFleetType, goal: in.Goal(),
				cluster: api.ClusterRef{Name: in.Fleet.Name}, input: in, flags: run,
			})
		},
	}
	command.Flags().SortFlags = false
	command.Flags().StringVarP(&path, "file", "f", "", "the fleet `file`, or - for standard input")
	run.add(command.Flags())
	return command
}

func (a *app) skipCommand() *cobra.Command {
	var cluster string
	command := a.existingRunCommand("skip",
		"Skip one cluster in a fleet's run", func(ctx context.Context, run listedRun) error {
			switch err := requireOpen(run); {
			case err != nil:
				return err
			case run.Type != api.UpgradeFleetType:
				return fmt.Errorf("%s is a cluster; give the fleet's name, and the cluster with --cluster", run.Name)
			case cluster == "":
				return errors.New("give the cluster with --cluster")
			}
			member, err := memberName(cluster)
			if err != nil {
				return fmt.Errorf("--cluster: %w", err)
			}
			if err := a.update(ctx, run.runRef, api.SkipUpdate, api.Skip{Cluster: member, By: userName()}); err != nil {
				return err
			}
			a.progress("Skipped %s. If it is being upgraded, it stops at its next safe point.", member)
			return a.detach(run.runRef)
		})
	command.Flags().StringVar(&cluster, "cluster", "",
		"the cluster, as `NAME`, REGION/NAME, ACCOUNT/REGION/NAME or its ARN")
	return command
}
