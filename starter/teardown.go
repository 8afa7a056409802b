package main

import (
	"github.com/spf13/cobra"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/workflows"
)

func (a *app) teardownCommand() *cobra.Command {
	var (
		in     workflows.TeardownInput
		common namedRunFlags
	)
	command := &cobra.Command{
		Use:   "teardown NAME --confirm NAME",
		Short: "Delete a cluster in the right order, and list what is left",
		Long: "Deletes a cluster: load balancers, volumes and Karpenter's nodes while their controllers run, then compute,\n" +
			"access and the cluster, then whatever outlived it. Repeating the command finishes the job. --yes needs --account.",
		Example: "  eksflow teardown shop --dry-run\n  eksflow teardown shop --confirm shop --volumes delete",
		Args:    oneName,
		RunE: func(command *cobra.Command, args []string) (err error) {
			if in.Cluster, in.RunOptions, err = common.read(command.Context(), args[0]); err != nil {
				return err
			}
			return a.launch(command.Context(), request{
				verb: "teardown", workflow: workflows.TeardownClusterType, goal: workflows.TeardownGoal(in), cluster: in.Cluster, input: in, flags: common.run,
			})
		},
	}
	flags := command.Flags()
	flags.StringVar(&in.Confirm, "confirm", "", "the cluster's `NAME` again")
	flags.StringVar((*string)(&in.Volumes), "volumes", string(spec.KeepVolumes), "keep, or delete those whose reclaim policy is Delete")
	flags.StringVar((*string)(&in.ExternalResources), "external-resources", string(spec.KeepExternal),
		"keep, or delete custom resources that own something outside the cluster, such as a database")
	flags.StringArrayVar(&in.Waive, "waive", nil, waiveUsage)
	flags.BoolVar(&in.AWSOnly, "aws-only", false, "for a cluster beyond reach: skip Kubernetes, and keep every volume")
	flags.BoolVar(&in.StripFinalizers, "strip-finalizers", false, "take off finalizers that do not clear within --timeout finalizer")
	common.add(flags)
	return command
}
