package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/workflows/api"
)

// fileFlags give the path of a cluster file, and override the name and location in it.
type fileFlags struct {
	path, name string
	cluster    clusterFlags
}

func (f *fileFlags) add(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVarP(&f.path, "file", "f", "", "the cluster `file`, or - for standard input")
	flags.StringVar(&f.name, "name", "", "use this cluster name or ARN instead of the file's")
	f.cluster.add(flags)
}

// rejectFileArgument is cobra.NoArgs for a command that takes -f, where an argument is most likely the file.
func rejectFileArgument(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return fmt.Errorf("unexpected argument %q; give one file, as in: %s -f FILE", args[0], command.CommandPath())
}

func (f *fileFlags) read() (config.File, error) {
	if f.path == "" {
		return config.File{}, errors.New("give the file with -f")
	}
	return config.Read(f.path)
}

func (f *fileFlags) load(ctx context.Context, file config.File) (api.Cluster, error) {
	options, err := fileOptions()
	if err != nil {
		return api.Cluster{}, err
	}
	override, err := f.cluster.explicitRef(f.name)
	if err != nil {
		return api.Cluster{}, err
	}
	options.Override = override
	options.Region = override.Region
	if options.Region == "" {
		// Unreadable AWS settings matter only if the file has no region, which validation then reports.
		options.Region, _ = defaultRegion(ctx)
	}
	return file.Cluster(options)
}

func (a *app) applyCommand() *cobra.Command {
	var (
		in          api.ApplyInput
		file        fileFlags
		run         runFlags
		strategy    strategyFlags
		upgradeFile string
		ttl         api.Duration
	)
	command := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or update a cluster to match its file",
		Long: "Creates or updates a cluster to match its file: settings, access, version, compute,\n" +
			"add-ons, manifests, patches and Helm releases. Anything that the file omits is not changed.",
		Example: "  eksflow apply -f cluster.yaml --dry-run\n  eksflow apply -f cluster.yaml --name pr-123 --yes",
		Args:    rejectFileArgument,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if in.RunOptions, err = run.options(); err != nil {
				return err
			}
			if in.UpgradeStrategy, err = applyStrategy(upgradeFile, &strategy, command.Flags()); err != nil {
				return err
			}
			parsed, err := file.read()
			if err != nil {
				return err
			}
			if in.Spec, err = file.load(command.Context(), parsed); err != nil {
				return err
			}
			if command.Flags().Changed("ttl") {
				in.Spec.TTL = ttl
			}
			if err := a.resolveCaller(command.Context(), &in.Spec); err != nil {
				return err
			}
			return a.submit(command.Context(), applyRequest(in, run))
		},
	}
	file.add(command.Flags())
	command.Flags().BoolVar(&in.Prune, "prune", false, "delete what eksflow created and the file no longer lists")
	addTTLFlag(command.Flags(), &ttl)
	run.add(command.Flags())
	addPathFlag(command.Flags(), &upgradeFile, "upgrade-file", "", "an upgrade `file`, with hooks and checks")
	strategy.add(command.Flags())
	strategy.addHopFlags(command.Flags())
	return command
}

func applyRequest(in api.ApplyInput, run runFlags) request {
	return request{
		idPrefix: "apply", workflow: api.ApplyClusterType, goal: in.Goal(), cluster: in.Spec.Ref(), input: in,
		flags: run,
	}
}

func addTTLFlag(flags *pflag.FlagSet, ttl *api.Duration) {
	flags.TextVar(ttl, "ttl", api.Duration(0), "tear the new cluster down after this `duration`, such as 8h or 2d")
	flags.Lookup("ttl").DefValue = ""
}
