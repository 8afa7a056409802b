package teardown

import (
	"cmp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// VPCResource is something in a VPC, other than its subnets, route tables and NAT gateways.
type VPCResource struct {
	AWSResource
	// Description and Groups are a network interface's. Foreign is set on one that another account owns.
	Description string
	Groups      []string
	Foreign     bool
}

// GoesWithCluster reports whether EKS deletes the resource with the cluster, or the sweep does.
func (a AWSResource) GoesWithCluster(cluster string) bool {
	ofNodeGroup := a.Tags["eks:cluster-name"] == cluster && a.hasAnyTag("eks:nodegroup-name")
	return ofNodeGroup || a.IsTaggedFor(cluster) && a.reasonToKeep(cluster, false) == ""
}

// OwnResources identifies what the cluster itself has in its VPC.
type OwnResources struct {
	Cluster string
	// NodeGroups and FargateGroup are set only while the cluster exists. FargateGroup is the security group of its
	// Fargate pods, if it has profiles.
	NodeGroups   []string
	FargateGroup string
}

// Tenants names what somebody else has put in one of eksflow's VPCs.
func Tenants(vpc string, own OwnResources, network plan.Network, resources []VPCResource) (tenants []string) {
	for _, o := range resources {
		if o.GoesWithCluster(own.Cluster) || own.has(o) || isListedOtherwise(o, network, resources) {
			continue
		}
		name := o.String()
		if o.Description != "" {
			name += " (" + o.Description + ")"
		}
		tenants = append(tenants, name)
	}
	for _, part := range network.Foreign {
		if part.VPC == vpc && !part.Deleting {
			tenants = append(tenants, part.String())
		}
	}
	return tenants
}

// has reports whether EKS made the resource for the cluster, where its tags do not say so.
func (r OwnResources) has(o VPCResource) bool {
	switch o.Kind {
	case api.AWSSecurityGroup:
		return o.Name == "default" || strings.HasPrefix(o.Name, "eks-remoteAccess-") &&
			slices.Contains(r.NodeGroups, cmp.Or(o.Tags["eks:nodegroup-name"], o.Tags["eks"]))
	case api.AWSNetworkInterface:
		return o.Description == "Amazon EKS "+r.Cluster || slices.Contains(o.Groups, r.FargateGroup)
	default:
		return o.Deleting
	}
}

// isListedOtherwise reports whether an interface only serves something that is judged in its own right. It may outlast
// that for a while.
func isListedOtherwise(o VPCResource, network plan.Network, resources []VPCResource) bool {
	if o.Kind != api.AWSNetworkInterface || o.Foreign {
		return false
	}
	return strings.HasPrefix(o.Description, "ELB ") || slices.Contains(network.GatewayInterfaces, o.ID) ||
		slices.ContainsFunc(resources, func(other VPCResource) bool { return other.ID == o.Instance })
}
