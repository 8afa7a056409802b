package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/spf13/cobra"

	"github.com/eksflow/eksflow/workflows/api"
)

// requireClusterName checks the arguments of a command that takes a cluster's name.
func requireClusterName(command *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("give one cluster name: " + command.UseLine())
	}
	return nil
}

// expandARN returns the cluster with its name, region and account taken from its ARN, if its name is an ARN. It is an
// error if the region or the account is already set to something else.
func expandARN(given api.ClusterRef) (api.ClusterRef, error) {
	if !strings.HasPrefix(given.Name, "arn:") {
		return given, nil
	}
	parsed, err := arn.Parse(given.Name)
	name, isCluster := strings.CutPrefix(parsed.Resource, "cluster/")
	switch {
	case err != nil, parsed.Service != "eks", !isCluster, name == "", parsed.Region == "", parsed.AccountID == "":
		return given, fmt.Errorf("%.200q is not an EKS cluster's ARN; give the cluster's name, "+
			"or arn:aws:eks:REGION:ACCOUNT:cluster/NAME", given.Name)
	case given.Region != "" && given.Region != parsed.Region:
		return given, fmt.Errorf("--region is %s, but the cluster's ARN is in %s; drop --region, or correct the ARN",
			given.Region, parsed.Region)
	case given.Account != "" && given.Account != parsed.AccountID:
		return given, fmt.Errorf("--account is %s, but the cluster's ARN is in %s; drop --account, or correct the ARN",
			given.Account, parsed.AccountID)
	}
	return api.ClusterRef{
		Name: name, Region: parsed.Region, Account: parsed.AccountID, AssumeRole: given.AssumeRole,
	}, nil
}

// memberName returns the name by which a fleet knows a cluster: ACCOUNT/REGION/NAME for an ARN, and any
// other name as it is.
func memberName(name string) (string, error) {
	cluster, err := expandARN(api.ClusterRef{Name: name})
	if err != nil || cluster.Name == name {
		return name, err
	}
	return cluster.Account + "/" + cluster.Region + "/" + cluster.Name, nil
}
