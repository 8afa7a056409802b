package apply

import (
	"maps"
	"slices"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// importCreated describes the network and the roles that eksflow created for the cluster as network and iam, and refers
// to them by name. The file can then create the cluster again.
func importCreated(file *api.Cluster, live plan.Live) {
	if len(live.Network.Parts)+len(live.IAM.Roles) == 0 {
		return
	}
	*file = spec.Reshape[api.Cluster](*file) // Its lists are still those of live.
	a := &planner{Plan: plan.New(live.Identity, nil), Request: Request{Spec: *file}, live: live}
	a.NetworkIDs = live.Network.IDs()
	a.importNetwork(file)
	a.importIAM(file)
}

func (a *planner) importNetwork(file *api.Cluster) {
	vpc := a.part(plan.VPCName)
	foreign := func(id string) bool { return a.live.Network.ByID(id) == nil }
	if vpc == nil || slices.ContainsFunc(file.ResourcesVpcConfig.SubnetIDs, foreign) {
		return
	}
	network := &api.Network{CIDR: vpc.CIDR, Zones: a.zonesOf(spec.SortedKeys(a.NetworkIDs)), Tags: userTags(vpc.Tags)}
	for _, part := range a.live.Network.Parts {
		keepShared(network.Tags, part.Tags)
	}
	choices := []api.NAT{api.NoNAT, api.SingleNAT, api.PerZoneNAT}
	network.NAT = choices[min(len(a.live.Network.Of(api.AWSNATGateway)), len(choices)-1)]
	file.Network = network
	for _, list := range subnetLists(file) {
		for i, id := range *list {
			if subnet := a.live.Network.ByID(id); subnet != nil {
				(*list)[i] = subnet.Name
			}
		}
	}
}

// keepShared removes from tags those that other lacks.
func keepShared(tags, other map[string]string) {
	maps.DeleteFunc(tags, func(key, value string) bool {
		has, found := other[key]
		return !found || has != value
	})
}

func (a *planner) importIAM(file *api.Cluster) {
	uses := a.finalRoleUses()
	names := map[string]string{}
	for _, have := range a.live.IAM.Roles {
		role, describable := a.importRole(have, uses)
		path, _ := plan.SplitRoleARN(have.ARN)
		if !describable || slices.Contains(slices.Collect(maps.Values(names)), role.Name) ||
			file.IAM != nil && file.IAM.Path != path {
			continue
		}
		if file.IAM == nil {
			file.IAM = &api.IAM{Path: path, PermissionsBoundary: have.Boundary, Tags: userTags(have.Tags)}
		}
		if file.IAM.PermissionsBoundary != have.Boundary {
			file.IAM.PermissionsBoundary = ""
		}
		keepShared(file.IAM.Tags, have.Tags)
		names[have.ARN] = role.Name
		file.IAM.Roles = append(file.IAM.Roles, role)
	}
	if file.IAM == nil {
		return
	}
	if provider := a.live.IAM.Provider(a.live.Issuer); provider != nil {
		file.IAM.OIDCProvider = &provider.Owned
	}
	for _, field := range spec.RoleFields(file) {
		if name := names[*field.Value]; name != "" {
			*field.Value = name
		}
	}
}

// importRole returns a role without its base policies. It reports false for one that nothing could assume.
func (a *planner) importRole(have plan.Role, uses []roleUse) (role api.Role, describable bool) {
	role = api.Role{
		Name: have.Tags[plan.NameTag], PolicyARNs: have.OwnPolicies(), Policy: have.Inline[plan.FilePolicy],
		ServiceAccounts: have.Trust.ServiceAccounts,
	}
	if spec.RoleName(a.Spec, role) != have.RoleName {
		role.RoleName = have.RoleName
	}
	needs := a.needsOf(role, have.ARN, uses)
	role.PolicyARNs = without(role.PolicyARNs, needs.managed)
	return role, have.Owned && role.Name != "" && needs.trust.String() != ""
}
