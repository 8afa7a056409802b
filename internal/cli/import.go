package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/workflows/api"
)

func (a *app) importCommand() *cobra.Command {
	var cluster clusterFlags
	command := &cobra.Command{
		Use: "import NAME", Short: "Print the file for a live cluster", Args: requireClusterName,
		Example: "  eksflow import shop > cluster.yaml",
		RunE: func(command *cobra.Command, args []string) (err error) {
			var in api.ImportInput
			if in.Cluster, err = cluster.ref(command.Context(), args[0]); err != nil {
				return err
			}
			return a.submit(command.Context(), request{
				idPrefix: "import", workflow: api.ImportClusterType, goal: in.Goal(), cluster: in.Cluster, input: in,
			})
		},
	}
	cluster.add(command.Flags())
	return command
}

// printClusterFile prints the result of an import. Only the cluster file goes to stdout.
func (a *app) printClusterFile(s snapshot) error {
	data, err := config.Marshal(*s.Spec)
	if err == nil {
		_, err = a.stdout.Write(data)
	}
	if err != nil {
		return failed(fmt.Errorf("write the file: %w", err))
	}
	for _, item := range s.Attention {
		a.progress("Needs attention: %s", item)
	}
	return exitError(exitCodeOf(s.Outcome))
}
