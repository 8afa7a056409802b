package apply

import (
	"cmp"
	"slices"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

const checkInUse = "still-in-use"

// planRolePrunes removes, or only lists, the roles and the provider that the file no longer has. Whatever is in use
// stays. It must run after the items are planned, since they may delete service accounts.
func (a *planner) planRolePrunes() {
	if a.Spec.IAM == nil {
		return
	}
	uses := a.finalRoleUses()
	// released has the roles that trust no service account afterwards.
	var released []string
	for _, role := range a.live.IAM.Roles {
		inFile := slices.ContainsFunc(a.roles, func(r fileRole) bool {
			named := a.live.IAM.Role(r.arn)
			return named != nil && named.ARN == role.ARN
		})
		switch {
		case !role.Owned:
		case inFile && !a.needsProvider:
			released = append(released, role.ARN)
		case !inFile && a.dropRole(role, uses):
			released = append(released, role.ARN)
		}
	}
	provider := a.live.IAM.Provider(a.live.Issuer)
	if provider == nil || !provider.Owned || a.wantsProvider() || a.needsProvider {
		return
	}
	if trusting := without(provider.TrustedBy, released); a.Prune && len(trusting) > 0 {
		a.warnInUse("the OIDC provider", "role "+trusting[0]+" trusts it")
		return
	}
	a.pruneOrList("the OIDC provider", provider.Removal())
}

// dropRole prunes or lists a role, and reports false if it stays because it is in use.
func (a *planner) dropRole(role plan.Role, uses []roleUse) bool {
	what := api.Resource{Kind: api.ResourceRole, Name: role.RoleName}.String()
	if user := cmp.Or(a.userOf(role, uses), role.ReasonToKeep()); a.Prune && user != "" {
		a.warnInUse(what, user)
		return false
	}
	a.pruneOrList(what, role.Removal())
	// EKS leaves a node role's entry behind, and would not let a later role of the same name use it.
	if entry := plan.FindObserved(a.live.AccessEntries, role.ARN); a.Prune && entry != nil &&
		!slices.Contains(a.targetsOf(plan.DeleteAccessEntry.Is), role.ARN) {
		a.Add(plan.AccessEntryRemoval(role.ARN))
	}
	return true
}

func (a *planner) warnInUse(what, user string) {
	a.Findingf(api.SeverityWarning, checkInUse, what, "end that use and prune again, or put it back in the file",
		"it is no longer in the file, but stays: %s", user)
}

// userOf says what in the cluster still uses a role once the plan is carried out, or returns "".
func (a *planner) userOf(role plan.Role, uses []roleUse) string {
	if i := slices.IndexFunc(uses, func(u roleUse) bool { return u.arn == role.ARN }); i >= 0 {
		return cmp.Or(uses[i].owner, "the cluster") + " uses it"
	}
	if slices.ContainsFunc(a.Spec.AwsAuth.MapRoles, func(m api.AwsAuthMapping) bool {
		return spec.MappingARN(m) == spec.WithoutRolePath(role.ARN)
	}) {
		return "the file's awsAuth maps it"
	}
	for _, profile := range role.Profiles {
		if profile.OfNodePool {
			return "Karpenter or Auto Mode has it in instance profile " + profile.Name
		}
	}
	if a.live.Exists && a.live.NoKubeAccess && len(role.Trust.ServiceAccounts) > 0 {
		return "a service account may use it, and Kubernetes could not be read"
	}
	// An add-on's own service account loses the annotation when the add-on loses the role.
	var ofAddons []string
	for _, addon := range a.live.Addons {
		if addon.Spec.ServiceAccountRoleARN == role.ARN {
			ofAddons = append(ofAddons, spec.AddonServiceAccounts(addon.ID)...)
		}
	}
	deleted := deletedSet{}
	for _, action := range a.Actions {
		deleted.add(action.Deletes.Objects)
	}
	for _, account := range a.live.IAM.Annotated[role.ARN] {
		if !deleted.has(account) && !slices.Contains(ofAddons, account.Namespace+"/"+account.Name) {
			return account.String() + " is annotated with it"
		}
	}
	return ""
}
