package teardown

import (
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const checkCreated = "created-resources"

// Created is what a teardown knows of the resources that eksflow created around the cluster, besides Live's Network
// and IAM.
type Created struct {
	// Tenants has what others have put in each VPC.
	Tenants map[string][]string
	// Templates has the ID of each launch template, and any other cluster that uses it.
	Templates map[string]string
	// Unread says why the network or the roles could not be read, although there are signs of them.
	Unread []string
	// Unreachable is set if IAM did not answer, and there is no sign of roles.
	Unreachable bool
}

// TenantReason says why a VPC with tenants stays.
func TenantReason(tenants []string) string {
	return "somebody else has moved in: " + text.JoinFirst(tenants, 5) + ". It stays whole, and its NAT gateways " +
		"are still billed. Remove that, and tear down again"
}

// keptParts returns the parts of the network that somebody else relies on.
func (r State) keptParts() (kept []api.Survivor) {
	for _, part := range r.Network.Parts {
		var reason string
		switch tenants := r.Tenants[part.VPC]; {
		case part.ForeignUser != "":
			reason = part.ForeignUser + " uses it"
		case len(tenants) == 0:
			continue
		case part.Kind == api.AWSVPC:
			reason = TenantReason(tenants)
		default:
			reason = "it stays with VPC " + part.VPC
		}
		kept = append(kept, plan.NewIntendedSurvivor(part.Kind, part.ID, reason))
	}
	return kept
}

// withCreated returns the related resources without what the teardown deletes, and with what eksflow created and
// must keep.
func (r State) withCreated(related []api.Survivor) []api.Survivor {
	kept := r.keptParts()
	for _, role := range r.IAM.Roles {
		if reason := role.ReasonToKeep(); reason != "" {
			kept = append(kept, plan.NewIntendedSurvivor(api.AWSRole, role.ARN, reason))
		}
	}
	for id, user := range r.Templates {
		if user != "" {
			kept = append(kept, plan.NewIntendedSurvivor(api.AWSLaunchTemplate, id, user+" uses it"))
		}
	}
	return append(kept, slices.DeleteFunc(related, func(s api.Survivor) bool {
		_, isTemplate := r.Templates[s.ID]
		return isTemplate || slices.ContainsFunc(r.IAM.Roles, func(role plan.Role) bool { return role.ARN == s.ID }) ||
			s.Kind == api.AWSOIDCProvider && r.IAM.Provider(strings.TrimPrefix(s.ID, "https://")) != nil
	})...)
}

// planCreated plans the deletion of the roles, the provider, the launch templates and the network.
func (t *planner) planCreated() {
	r := t.state
	for _, cause := range r.Unread {
		t.Findingf(api.SeverityCouldNotCheck, checkCreated, "cluster "+r.Name,
			"attach deploy/iam/plan.json and create.json of this release to the worker; or waive this, and they stay",
			"eksflow created a network or roles for it, and cannot list them, since %s", cause)
		plan.Waive(t.Findings[len(t.Findings)-1:], t.options.Waive)
		t.Teardown.Skipped = append(t.Teardown.Skipped, "deleting a network or roles of eksflow's, since "+cause)
	}
	if r.Unreachable {
		t.AddNotChecked(api.NotChecked{
			Check: checkCreated, Object: "IAM", Reason: "whether eksflow created any roles, since IAM did not answer",
		})
	}
	for _, role := range r.IAM.Roles {
		if role.ReasonToKeep() == "" {
			t.Add(role.Removal())
		}
	}
	for _, provider := range r.IAM.Providers { // Its issuer goes with the cluster, so it is of no use to anybody.
		t.Add(provider.Removal())
	}
	var templates []string
	for id, user := range r.Templates {
		if user == "" {
			templates = append(templates, id)
		}
	}
	for _, id := range plan.SortedUnique(templates) {
		action := DeleteLaunchTemplate.New(api.Resource{}, id, oneWayChange("Delete launch template "+id), id)
		t.Add(plan.WithDeletes(action,
			plan.NewDeletes([]api.Deletion{{ResourceRef: guard.AWSRef(api.AWSLaunchTemplate, id)}})))
	}
	t.planParts(plan.DeleteNATGateways, "Delete the NAT gateways, and release their addresses",
		api.AWSNATGateway, api.AWSAddress)
	t.planParts(DeleteSubnets, "Delete the subnets, their route tables and the internet gateway",
		api.AWSSubnet, api.AWSRouteTable, api.AWSInternetGateway)
	t.planParts(DeleteVPC, "Delete the VPC", api.AWSVPC)
}

func (t *planner) planParts(kind plan.KindOf[plan.NetworkRemoval], title string, kinds ...api.AWSResourceKind) {
	kept := t.state.keptParts()
	parts := slices.DeleteFunc(t.state.Network.Of(kinds...), func(part plan.NetworkPart) bool {
		return slices.ContainsFunc(kept, func(s api.Survivor) bool { return s.ID == part.ID })
	})
	if len(parts) > 0 {
		removal, deletions := plan.RemovalOf(parts)
		t.Add(plan.WithDeletes(kind.New(api.Resource{}, removal, oneWayChange(title)), plan.NewDeletes(deletions)))
	}
}
