package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/eksflow/eksflow/internal/clusterfile"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/temporalconn"
	"github.com/eksflow/eksflow/workflows"
)

// fileFlags name a cluster file, and override where its cluster is.
type fileFlags struct {
	path, name string
	cluster    clusterFlags
}

func (f *fileFlags) add(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVarP(&f.path, "file", "f", "", "the cluster `file`, or - for standard input")
	flags.StringVar(&f.name, "name", "", "use this cluster name in place of the file's")
	f.cluster.add(flags)
}

func (f *fileFlags) read() (clusterfile.File, error) {
	if f.path == "" {
		return clusterfile.File{}, errors.New("give the file with -f")
	}
	return clusterfile.Read(f.path)
}

func (f *fileFlags) load(ctx context.Context, file clusterfile.File) (spec.Cluster, error) {
	keys, err := temporalconn.Codec()
	if err != nil {
		return spec.Cluster{}, err
	}
	// Broken AWS settings matter only to a file with no region, which is then told so.
	ref, _ := f.cluster.ref(ctx, f.name)
	options := clusterfile.Options{Override: ref, Region: ref.Region, Encrypted: keys.Encrypts()}
	options.Override.Region = f.cluster.region
	return file.Cluster(options)
}

func (a *app) applyCommand() *cobra.Command {
	var (
		in   workflows.ApplyInput
		file fileFlags
		run  runFlags
		how  mannerFlags
	)
	command := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create a cluster, or bring it to what its file says",
		Long: "Creates a cluster, or brings it to what its file says: settings, access, version, compute,\n" +
			"add-ons, manifests, patches and Helm releases. What the file leaves out is left alone.",
		Example: "  eksflow apply -f cluster.yaml --dry-run\n  eksflow apply -f cluster.yaml --name pr-123 --yes",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if in.RunOptions, err = run.options(); err != nil {
				return err
			}
			if in.Manner, err = how.manner(); err != nil {
				return err
			}
			read, err := file.read()
			if err != nil {
				return err
			}
			if in.Spec, err = file.load(command.Context(), read); err != nil {
				return err
			}
			return a.launch(command.Context(), request{
				verb: "apply", workflow: workflows.ApplyClusterType, goal: workflows.ApplyGoal(in), cluster: in.Spec.Ref(), input: in, flags: run,
			})
		},
	}
	file.add(command.Flags())
	command.Flags().BoolVar(&in.Prune, "prune", false, "remove what eksflow made and the file no longer has")
	run.add(command.Flags())
	how.add(command.Flags())
	how.addForHops(command.Flags())
	return command
}
