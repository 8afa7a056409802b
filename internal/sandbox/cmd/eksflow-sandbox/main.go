// Command eksflow-sandbox runs a local Amazon EKS and a Temporal server.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/sandbox"
)

func main() {
	root := &cobra.Command{
		Use:           "eksflow-sandbox",
		Short:         "A local Amazon EKS for trying and testing eksflow",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(upCommand(), checkCommand())
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "eksflow-sandbox:", err)
		os.Exit(1)
	}
}

func upCommand() *cobra.Command {
	var options sandbox.Options
	var scenarioFile string
	cmd := &cobra.Command{
		Use:   "up --dir DIR",
		Short: "Run a sandbox in the foreground, and write DIR/env when it is ready",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Dir == "" {
				return errors.New("--dir is required: the folder for the sandbox's settings, journal and state")
			}
			if scenarioFile != "" {
				if options.Scenario, err = sandbox.LoadScenario(scenarioFile); err != nil {
					return err
				}
			}
			options.Tools = cmp.Or(options.Tools, os.Getenv("EKSFLOW_TOOLS"), toolsBesideExecutable())
			options.Progress = cmd.ErrOrStderr()
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			if err := sandbox.Run(ctx, options); !errors.Is(err, context.Canceled) {
				return err
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&options.Dir, "dir", "", "folder for the settings, journal and state")
	cmd.Flags().StringVar(&scenarioFile, "scenario", "",
		"YAML or JSON file with starting clusters, behaviour and faults")
	cmd.Flags().StringVar(&options.Tools, "tools", "",
		"folder of programs (default $EKSFLOW_TOOLS, else ../.tools from this program)")
	return cmd
}

func toolsBesideExecutable() string {
	self, err := os.Executable()
	if err != nil {
		return ".tools"
	}
	return filepath.Join(filepath.Dir(self), "..", ".tools")
}

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check FILE",
		Short: "Validate a scenario file and print it as it was understood",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := sandbox.LoadScenario(args[0])
			if err != nil {
				return err
			}
			text, err := yaml.Marshal(s)
			if err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(text)
			return err
		},
	}
}
