package network

import (
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// defaultQuota is how many VPCs, and how many Elastic IP addresses, a new account may have in a region.
const defaultQuota = 5

// findAddress returns the Elastic IP address that matches a filter, or nil.
func (r request) findAddress(name, value string) (*types.Address, error) {
	out, err := r.ec2.DescribeAddresses(r.ctx, &ec2.DescribeAddressesInput{Filters: filter(name, value)})
	if err != nil || len(out.Addresses) == 0 {
		return nil, err
	}
	return &out.Addresses[0], nil
}

func (r request) checkAddressQuota() error {
	out, err := r.ec2.DescribeAddresses(r.ctx, nil)
	if err == nil && r.Accounts.IsEmpty(r.scope.Account) && len(out.Addresses) >= defaultQuota {
		return refuse("AddressLimitExceeded", "The maximum number of addresses has been reached.")
	}
	return err
}

func (r request) checkAddressUnused() error {
	address, err := r.findAddress("allocation-id", r.form.Get("AllocationId"))
	if address != nil && address.AssociationId != nil {
		return refuse("InvalidIPAddress.InUse", "Address %s is in use.", *address.PublicIp)
	}
	return err
}

// checkAddressNotHeld refuses to take a NAT gateway's address away.
func (r request) checkAddressNotHeld() error {
	address, err := r.findAddress("association-id", r.form.Get("AssociationId"))
	if address == nil {
		return err
	}
	if _, held := r.held[aws.ToString(address.NetworkInterfaceId)]; held {
		return awsapi.Errorf(http.StatusBadRequest, "AuthFailure",
			"You do not have permission to access the specified resource.")
	}
	return nil
}
