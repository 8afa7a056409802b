package eks

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// unsupportedZones are the IDs of the zones in which EKS's User Guide allows no cluster subnet.
var unsupportedZones = []string{"use1-az3", "usw1-az2", "cac1-az3"}

// checkSubnets requires that subnets exist and are in one VPC, which is vpc unless that is empty.
func (r *request) checkSubnets(ids []string, vpc string) error {
	for _, id := range ids {
		subnet, exists := r.subnets[id]
		if !exists {
			return invalidParameter("The subnet ID '%s' does not exist (Service: AmazonEC2; Status Code: 400; "+
				"Error Code: InvalidSubnetID.NotFound)", id)
		}
		if vpc = cmp.Or(vpc, subnet.VPC); subnet.VPC != vpc {
			return invalidParameter("Subnets specified must belong to the VPC: %s", vpc)
		}
	}
	return nil
}

func (r *request) checkClusterSubnets(ids []string, vpc string) error {
	if err := r.checkSubnets(ids, vpc); err != nil {
		return err
	}
	zones := map[string]bool{}
	for _, id := range ids {
		subnet := r.subnets[id]
		if zones[subnet.ZoneID] = true; slices.Contains(unsupportedZones, subnet.ZoneID) {
			return awsapi.Errorf(http.StatusBadRequest, "UnsupportedAvailabilityZoneException",
				"Cannot create cluster '%s' because EKS does not support creating control plane instances in %s, "+
					"the targeted availability zone.", r.Cluster, subnet.Zone)
		}
	}
	if len(zones) < 2 {
		return invalidParameter("Subnets specified must be in at least two different AZs")
	}
	return nil
}

func (r *request) checkFargateSubnets(ids []string) error {
	for _, id := range ids {
		if r.subnets[id].Public {
			return invalidParameter("Subnet %s provided in Fargate Profile is not a private subnet", id)
		}
	}
	return r.checkSubnets(ids, r.cluster.shape.VPC.VPCID)
}
