package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/workflows/api"
)

func (a *app) fleetCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "fleet", Short: "Upgrade or patch many clusters in stages", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.fleetUpgradeCommand(), a.fleetPatchCommand(), a.skipCommand(),
		a.schemaCommand("fleet", reflect.TypeFor[api.Fleet]()))
	command.AddCommand(a.controlCommands()...)
	return command
}

// fleetFlags say how much of a fleet file to run, and override some of it.
type fleetFlags struct {
	to          api.Target
	skipBlocked bool
	untilStage  string
	maxSurge    api.Surge
}

func (f *fleetFlags) add(flags *pflag.FlagSet) {
	flags.BoolVar(&f.skipBlocked, "skip-blocked", false, "skip the fleet's clusters whose plans are blocked")
	flags.Func("until-stage", "stop after the fleet's stage with this `NAME`", func(name string) error {
		if f.untilStage = name; name == "" { // A script's unset variable must not run every stage.
			return errors.New("give a stage's name")
		}
		return nil
	})
}

func (f *fleetFlags) addTarget(flags *pflag.FlagSet, usage string) {
	flags.Func("to", usage, func(value string) error {
		if value == "" {
			return errors.New("give a version such as 1.34, or current or next")
		}
		return f.to.UnmarshalText([]byte(value))
	})
}

// input reads a fleet file, and returns the request to upgrade or to patch it.
func (f *fleetFlags) input(path string, patch bool, run runFlags) (in api.FleetInput, err error) {
	if path == "" {
		return in, errors.New("give the fleet file with -f")
	}
	in = api.FleetInput{SkipBlocked: f.skipBlocked, UntilStage: f.untilStage}
	if in.RunOptions, err = run.options(); err != nil {
		return in, err
	}
	file, err := config.Read(path)
	if err != nil {
		return in, err
	}
	options, err := fileOptions()
	if err != nil {
		return in, err
	}
	if in.Fleet, err = file.Fleet(options); err != nil {
		return in, err
	}
	in.Fleet.Version = cmp.Or(f.to, in.Fleet.Version)
	in.Fleet.Upgrade.MaxSurge = cmp.Or(f.maxSurge, in.Fleet.Upgrade.MaxSurge)
	if patch {
		in.Fleet = in.Fleet.AsPatch()
	}
	return in, nil
}

func fleetRequest(in api.FleetInput, flags runFlags) request {
	return request{
		idPrefix: "fleet", workflow: api.UpgradeFleetType, goal: in.Goal(),
		cluster: api.ClusterRef{Name: in.Fleet.Name}, input: in, flags: flags,
	}
}

func (a *app) fleetUpgradeCommand() *cobra.Command {
	return a.fleetRunCommand(false, &cobra.Command{
		Use:   "upgrade -f FILE",
		Short: "Upgrade every cluster of a fleet file",
		Long: "Plans every cluster, and then upgrades them stage by stage. Repeating the command attaches\n" +
			"to its run or, once that has ended, continues from the clusters' present state.",
		Example: "  eksflow fleet upgrade -f fleet.yaml --dry-run\n" +
			"  eksflow fleet upgrade -f fleet.yaml --to next --until-stage canary\n" +
			"  eksflow fleet upgrade -f fleet.yaml --plan-hash 5b1f0c9e2d7a4c83 --detach",
	})
}

func (a *app) fleetPatchCommand() *cobra.Command {
	return a.fleetRunCommand(true, &cobra.Command{
		Use:   "patch -f FILE",
		Short: "Patch the node images and add-ons of every cluster of a fleet file",
		Long: "Takes node images and add-ons to their latest, stage by stage. Each cluster stays on its minor,\n" +
			"whatever the file's version. Versions are fixed at approval, so every stage gets the same ones.",
		Example: "  eksflow fleet patch -f fleet.yaml --dry-run\n" +
			"  eksflow fleet patch -f fleet.yaml --skip-blocked --yes",
	})
}

// fleetRunCommand gives a command the flags and the body that start a fleet's upgrade or patch.
func (a *app) fleetRunCommand(patch bool, command *cobra.Command) *cobra.Command {
	var (
		path  string
		fresh bool
		fleet fleetFlags
		run   runFlags
	)
	command.Args = rejectFileArgument
	command.RunE = func(command *cobra.Command, _ []string) error {
		in, err := fleet.input(path, patch, run)
		if err != nil {
			return err
		}
		in.Fresh = fresh
		return a.submit(command.Context(), fleetRequest(in, run))
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVarP(&path, "file", "f", "", "the fleet `file`, or - for standard input")
	if !patch {
		fleet.addTarget(flags, "target `version`, in place of the file's: such as 1.34, or current or next")
	}
	fleet.add(flags)
	addSurgeFlag(flags, &fleet.maxSurge)
	flags.BoolVar(&fresh, "fresh", false,
		"take the newest images and add-on versions, not those of an unfinished rollout")
	run.add(flags)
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
