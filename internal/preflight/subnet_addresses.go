package preflight

import (
	"context"

	"github.com/eksflow/eksflow/workflows/api"
)

// addressesNeeded is the most that EKS takes for the new control plane's interfaces.
const addressesNeeded = 5

var subnetAddressesCheck = check{
	name: "subnet-addresses", applies: movesControlPlane, awsOnly: true, permissions: "ec2:DescribeSubnets",
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		cluster, err := s.Cluster.Describe(ctx)
		if err != nil || cluster.ResourcesVpcConfig == nil || len(cluster.ResourcesVpcConfig.SubnetIds) == 0 {
			return nil, err
		}
		subnets := cluster.ResourcesVpcConfig.SubnetIds
		free, err := s.Cluster.AWS.FreeAddresses(ctx, subnets)
		if err != nil {
			return nil, err
		}
		return checkSubnets(subnets, free), nil
	},
}

func checkSubnets(subnets []string, free map[string]int) []api.Finding {
	const fix = "free some IP addresses, or give the cluster other subnets in the same zones"
	var findings []api.Finding
	most := 0
	for _, id := range subnets {
		count, exists := free[id]
		most = max(most, count)
		if !exists {
			findings = append(findings,
				newFinding(api.SeverityBlocker, "subnet "+id, "give the cluster subnets that exist, in the same zones",
					"it no longer exists, and EKS may place the new control plane in it"))
		} else if count < addressesNeeded {
			findings = append(findings, newFinding(api.SeverityWarning, "subnet "+id, fix,
				"the control plane needs up to %d free addresses, and it has %d", addressesNeeded, count))
		}
	}
	if len(free) > 0 && most < addressesNeeded {
		findings = append(findings, newFinding(api.SeverityBlocker, "control plane subnets", fix,
			"the control plane needs up to %d free addresses, and the most in any of %s is %d", addressesNeeded,
			listNames("subnet", subnets), most))
	}
	return findings
}
