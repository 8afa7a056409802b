package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/internal/eksctl"
	"github.com/eksflow/eksflow/workflows/api"
)

func (a *app) importCommand() *cobra.Command {
	var (
		cluster clusterFlags
		path    string
	)
	command := &cobra.Command{
		Use: "import {NAME | -f FILE}", Short: "Print the file for a live cluster, or convert an eksctl file",
		Example: "  eksflow import shop > cluster.yaml\n  eksflow import -f eksctl.yaml > cluster.yaml",
		Args: func(command *cobra.Command, args []string) error {
			switch {
			case path == "" && len(args) == 1 && strings.Contains(args[0], "."): // No cluster's name has a dot.
				return rejectFileArgument(command, args)
			case path == "":
				return requireClusterName(command, args)
			case len(args) > 0:
				return errors.New("give a live cluster's name, or an eksctl file with -f, and not both")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) (err error) {
			if path != "" {
				return a.convertEksctl(command.Context(), path, cluster)
			}
			var in api.ImportInput
			if in.Cluster, err = cluster.ref(command.Context(), args[0]); err != nil {
				return err
			}
			return a.submit(command.Context(), request{
				idPrefix: "import", workflow: api.ImportClusterType, goal: in.Goal(), cluster: in.Cluster, input: in,
			})
		},
	}
	command.Flags().StringVarP(&path, "file", "f", "",
		"an eksctl `file` to convert offline, for a new cluster, or - for standard input")
	cluster.add(command.Flags())
	return command
}

// convertEksctl prints the cluster file for an eksctl file. The report goes to stderr, and is in the file too.
func (a *app) convertEksctl(ctx context.Context, path string, cluster clusterFlags) error {
	file, err := config.Read(path)
	if err != nil {
		return err
	}
	var options config.Options
	if options.Override, err = cluster.explicitRef(""); err != nil {
		return err
	}
	// Unreadable AWS settings matter only if the file has no region, which the report then says.
	options.Region, _ = defaultRegion(ctx)
	result, err := eksctl.Convert(file, options)
	if err != nil {
		return err
	}
	outcome := api.OutcomeDone
	if result.NeedsAttention() {
		outcome = api.OutcomeNeedsAttention
	}
	if a.wantsJSON() {
		err = a.printJSON(struct {
			Outcome api.Outcome `json:"outcome"`
			eksctl.Result
		}{outcome, result})
	} else if _, err = io.WriteString(a.stdout, result.File); err != nil {
		err = failed(fmt.Errorf("write the file: %w", err))
	}
	if err != nil {
		return err
	}
	for _, line := range result.Report() {
		a.progress("%s", line)
	}
	return exitError(exitCodeOf(outcome))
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
