package main

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/eksflow/eksflow/internal/clusterfile"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/strict"
	"github.com/eksflow/eksflow/internal/temporalconn"
	"github.com/eksflow/eksflow/internal/text"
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
			in.MarkEncrypted() // Loading has dealt with literal secrets.
			if err := in.Validate(); err != nil {
				return inFlagTerms(err)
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

func (a *app) validateCommand() *cobra.Command {
	var file fileFlags
	command := &cobra.Command{
		Use: "validate -f FILE", Short: "Check a cluster or fleet file, and the local files that it names, offline", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			read, err := file.read()
			if err != nil {
				return err
			}
			if read.IsFleet() {
				return a.validateFleet(file.path, read)
			}
			loaded, err := file.load(command.Context(), read)
			switch {
			case err != nil:
				return err
			case a.wantsJSON():
				return a.printJSON(struct {
					Spec spec.Cluster `json:"spec"`
				}{loaded})
			}
			a.print("%s is valid: cluster %s in %s, with %s, %s and %s.", file.path, loaded.Name, loaded.Region,
				text.Count(len(loaded.NodeGroups), "node group"), text.Count(len(loaded.Addons), "add-on"), text.Count(len(loaded.Items()), "Kubernetes item"))
			return nil
		},
	}
	file.add(command.Flags())
	return command
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the JSON Schema of a cluster file, for editors", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return a.printJSON(strict.SchemaOf(reflect.TypeFor[spec.Cluster](), "eksflow cluster file"))
		},
	}
}

func (a *app) importCommand() *cobra.Command {
	var cluster clusterFlags
	command := &cobra.Command{
		Use: "import NAME", Short: "Print the file for a live cluster", Args: oneName,
		Example: "  eksflow import shop > cluster.yaml",
		RunE: func(command *cobra.Command, args []string) (err error) {
			var in workflows.ImportInput
			if in.Cluster, err = cluster.ref(command.Context(), args[0]); err != nil {
				return err
			}
			if err := in.Validate(); err != nil {
				return inFlagTerms(err)
			}
			return a.launch(command.Context(), request{
				verb: "import", workflow: workflows.ImportClusterType, goal: workflows.ImportGoal(in), cluster: in.Cluster, input: in,
			})
		},
	}
	cluster.add(command.Flags())
	return command
}

// printSpec ends an import. Only the file goes to stdout.
func (a *app) printSpec(s snapshot) error {
	data, err := clusterfile.Marshal(*s.Spec)
	if err == nil {
		_, err = a.stdout.Write(data)
	}
	if err != nil {
		return failed(fmt.Errorf("write the file: %w", err))
	}
	for _, item := range s.Attention {
		a.say("Needs attention: %s", item)
	}
	return reported(exitCodeOf(s.Outcome))
}
