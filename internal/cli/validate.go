package cli

import (
	"reflect"

	"github.com/spf13/cobra"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

func (a *app) validateCommand() *cobra.Command {
	var file fileFlags
	command := &cobra.Command{
		Use:   "validate -f FILE",
		Short: "Check a cluster, upgrade or fleet file, and the files that it names, offline",
		Args:  rejectFileArgument,
		RunE: func(command *cobra.Command, _ []string) error {
			parsed, err := file.read()
			if err != nil {
				return err
			}
			switch parsed.Kind() {
			case api.FleetKind:
				return a.validateFleet(file.path, parsed)
			case api.UpgradeKind:
				return a.validateUpgrade(file.path, parsed)
			}
			loaded, err := file.load(command.Context(), parsed)
			switch {
			case err != nil:
				return err
			case a.wantsJSON():
				return a.printJSON(struct {
					Spec api.Cluster `json:"spec"`
				}{loaded})
			}
			a.print("%s is valid: cluster %s in %s, with %s, %s and %s.", file.path, loaded.Name, loaded.Region,
				text.Count(len(loaded.NodeGroups), "node group"), text.Count(len(loaded.Addons), "add-on"),
				text.Count(len(spec.Items(loaded)), "Kubernetes item"))
			return nil
		},
	}
	file.add(command.Flags())
	command.Flags().Lookup("file").Usage = "the cluster, upgrade or fleet `file`, or - for standard input"
	return command
}

func (a *app) validateFleet(path string, file config.File) error {
	options, err := fileOptions()
	if err != nil {
		return err
	}
	fleet, err := file.Fleet(options)
	switch {
	case err != nil:
		return err
	case a.wantsJSON():
		return a.printJSON(struct {
			Fleet api.Fleet `json:"fleet"`
		}{fleet})
	}
	clusters := 0
	for _, stage := range fleet.Stages {
		clusters += len(stage.Clusters)
	}
	a.print("%s is valid: fleet %s, with %s in %s.", path, fleet.Name, text.Count(clusters, "cluster"),
		text.Count(len(fleet.Stages), "stage"))
	return nil
}

func (a *app) validateUpgrade(path string, file config.File) error {
	options, err := fileOptions()
	if err != nil {
		return err
	}
	upgrade, err := file.Upgrade(options)
	switch {
	case err != nil:
		return err
	case a.wantsJSON():
		return a.printJSON(struct {
			Upgrade api.Upgrade `json:"upgrade"`
		}{upgrade})
	}
	a.print("%s is valid: an upgrade with %s, %s and %s.", path, text.Count(len(upgrade.Releases), "release"),
		text.Count(len(upgrade.Hooks), "hook"), text.Count(len(upgrade.HealthChecks), "health check"))
	return nil
}

// fileSchemaCommand prints a cluster file's schema, and has a subcommand for an upgrade file's. It cannot be under
// upgrade, where it would hide a cluster named schema.
func (a *app) fileSchemaCommand() *cobra.Command {
	command := a.schemaCommand("cluster", reflect.TypeFor[api.Cluster]())
	upgrade := a.schemaCommand("upgrade", reflect.TypeFor[api.Upgrade]())
	upgrade.Use = "upgrade"
	command.AddCommand(upgrade)
	return command
}

func (a *app) schemaCommand(kind string, file reflect.Type) *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the JSON Schema of " + kind + " files, for editors", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return a.printJSON(strict.SchemaOf(file, "eksflow "+kind+" file"))
		},
	}
}
