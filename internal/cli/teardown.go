package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/eksflow/eksflow/workflows/api"
)

func (a *app) teardownCommand() *cobra.Command {
	var (
		in     api.TeardownInput
		common namedRunFlags
	)
	command := &cobra.Command{
		Use:   "teardown NAME --confirm NAME",
		Short: "Delete a cluster in the right order, and list what is left",
		Long: "Deletes a cluster: load balancers, volumes and Karpenter's nodes while their controllers run, " +
			"then compute,\n" +
			"access and the cluster, then leftover AWS resources. Repeating the command finishes the job. " +
			"--yes needs --account.",
		Example: "  eksflow teardown shop --dry-run\n  eksflow teardown shop --confirm shop --volumes delete",
		Args:    requireClusterName,
		RunE: func(command *cobra.Command, args []string) (err error) {
			if in.Cluster, in.RunOptions, err = common.read(command.Context(), args[0]); err != nil {
				return err
			}
			if err := expandConfirmARN(&in); err != nil {
				return err
			}
			return a.submit(command.Context(), request{
				idPrefix: "teardown", workflow: api.TeardownClusterType, goal: in.Goal(), cluster: in.Cluster,
				input: in, flags: common.run,
			})
		},
	}
	flags := command.Flags()
	flags.StringVar(&in.Confirm, "confirm", "", "the cluster's `NAME` again")
	flags.StringVar((*string)(&in.Volumes), "volumes", string(api.KeepVolumes),
		"keep, or delete those whose reclaim policy is Delete")
	flags.StringVar((*string)(&in.ExternalResources), "external-resources", string(api.KeepExternal),
		"keep, or delete custom resources that own something outside the cluster, such as a database")
	flags.StringArrayVar(&in.Waive, "waive", nil, waiveUsage)
	flags.BoolVar(&in.AWSOnly, "aws-only", false, "for an unreachable cluster: skip Kubernetes, and keep every volume")
	flags.BoolVar(&in.StripFinalizers, "strip-finalizers", false,
		"remove finalizers that do not clear within --timeout finalizer")
	common.add(flags)
	return command
}

// expandConfirmARN replaces an ARN in --confirm with the cluster's name, and holds the run to the ARN's account. The
// ARN must be in the region and account that the request names.
func expandConfirmARN(in *api.TeardownInput) error {
	confirmed, err := expandARN(api.ClusterRef{Name: in.Confirm})
	switch {
	case err != nil:
		return fmt.Errorf("--confirm: %w", err)
	case confirmed.Name == in.Confirm:
		return nil
	case confirmed.Region != in.Cluster.Region, in.Cluster.Account != "" && confirmed.Account != in.Cluster.Account:
		return errors.New(
			"--confirm: this ARN is in another region or account than the cluster; give the same ARN as NAME")
	}
	in.Confirm = confirmed.Name
	in.Cluster.Account = confirmed.Account
	return nil
}
