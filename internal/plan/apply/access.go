package apply

import (
	"cmp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	checkAwsAuth  = "aws-auth"
	adminPolicy   = "AmazonEKSClusterAdminPolicy"
	fixGrantAdmin = "give it an access entry with " + adminPolicy + " in cluster scope"
)

// isAdmin reports whether an entry grants full access, whatever the cluster's RBAC says.
func isAdmin(entry api.AccessEntry) bool {
	return slices.ContainsFunc(entry.AccessPolicies, func(p api.AccessPolicy) bool {
		return strings.HasSuffix(p.PolicyARN, "/"+adminPolicy) && p.AccessScope.Type == types.AccessScopeTypeCluster
	})
}

// GrantsAdmin reports whether the entries make a principal a cluster admin.
func GrantsAdmin(entries []api.AccessEntry, principal string) bool {
	return slices.ContainsFunc(entries, func(e api.AccessEntry) bool {
		return plan.SamePrincipal(e.PrincipalARN, principal) && isAdmin(e)
	})
}

func (a *planner) isWorkerPrincipal(arn string) bool {
	return plan.SamePrincipal(arn, a.live.Principal)
}

func (a *planner) blockLockOut(fix, what string) {
	a.Findingf(api.SeverityBlocker, checkLockOut, a.live.Principal, fix,
		"eksflow acts as this principal, and %s would lock it out", what)
}

func (a *planner) planAccessEntries() {
	if len(a.Spec.AccessEntries) > 0 && a.authMode() == types.AuthenticationModeConfigMap {
		a.Findingf(api.SeverityBlocker, checkAuthMode, "accessEntries",
			"set accessConfig.authenticationMode to API_AND_CONFIG_MAP",
			"the cluster's mode CONFIG_MAP has no access entries")
		return
	}
	creatorIsAdmin := !a.live.Exists && ptr.Deref(a.Spec.AccessConfig.BootstrapClusterCreatorAdminPermissions, true)
	if !a.live.Exists && !creatorIsAdmin && !GrantsAdmin(a.Spec.AccessEntries, a.live.Principal) {
		a.blockLockOut(fixGrantAdmin, "bootstrapClusterCreatorAdminPermissions: false")
	}
	for _, want := range a.Spec.AccessEntries {
		a.planAccessEntry(want, creatorIsAdmin)
	}
	for _, existing := range a.live.AccessEntries {
		if !a.isDroppedAccessEntry(existing) {
			continue
		}
		if a.Prune && a.isWorkerPrincipal(existing.ID) {
			a.blockLockOut("keep the entry in the file, or run the worker as another principal",
				"pruning its access entry")
		}
		a.pruneOrList("access entry "+existing.ID, plan.AccessEntryRemoval(existing.ID))
	}
}

// isDroppedAccessEntry reports whether eksflow created an entry that neither the file nor managed nodes still need.
func (a *planner) isDroppedAccessEntry(entry plan.Observed[api.AccessEntry]) bool {
	inFile := slices.ContainsFunc(a.Spec.AccessEntries, func(e api.AccessEntry) bool {
		return e.PrincipalARN == entry.ID
	})
	return entry.IsOwned() && !inFile && (!entry.Spec.Type.ForNodes() || !a.staysManagedRole(entry.ID))
}

func (a *planner) planAccessEntry(want api.AccessEntry, creatorIsAdmin bool) {
	var have api.AccessEntry
	verb := "Create"
	existing := plan.FindObserved(a.live.AccessEntries, want.PrincipalARN)
	if existing != nil {
		verb, have = "Change", existing.Spec
	}
	have.PrincipalARN = want.PrincipalARN
	fields := plan.Diff(want, have)
	end := plan.Overlay(have, want)
	if existing != nil && len(fields) == 0 {
		return
	}
	if existing != nil && end.Type != have.Type {
		a.Findingf(api.SeverityBlocker, checkImmutable, "access entry "+want.PrincipalARN,
			"put the old type back, or delete the entry first",
			"EKS cannot change its type from %s to %s", have.Type, end.Type)
	}
	// An entry overrides aws-auth, so even a new one can take access away.
	keepsAccess := isAdmin(end) || creatorIsAdmin && want.AccessPolicies == nil ||
		existing != nil && end.Username == have.Username && containsAll(end.KubernetesGroups, have.KubernetesGroups) &&
			len(plan.Diff(end.AccessPolicies, have.AccessPolicies)) == 0
	if a.isWorkerPrincipal(want.PrincipalARN) && !keepsAccess {
		a.blockLockOut("add "+adminPolicy+" in cluster scope to the entry", "this access entry")
	}
	change := plan.WithFields(api.Change{Title: verb + " the access entry of " + want.PrincipalARN}, fields,
		plan.MaxFields)
	a.Add(plan.PutAccessEntry.New(api.Resource{Kind: api.ResourceAccessEntry, Name: want.PrincipalARN}, want, change))
}

// hasAccessEntry reports whether a principal has an access entry once the plan is carried out.
func (a *planner) hasAccessEntry(arn string) bool {
	return slices.ContainsFunc(a.Spec.AccessEntries, func(e api.AccessEntry) bool {
		return plan.SamePrincipal(e.PrincipalARN, arn)
	}) ||
		slices.ContainsFunc(a.live.AccessEntries, func(e plan.Observed[api.AccessEntry]) bool {
			return plan.SamePrincipal(e.ID, arn) && (!a.Prune || !a.isDroppedAccessEntry(e))
		})
}

// checkMappingsReadable reports whether aws-auth could be read, and adds a blocker if not.
func (a *planner) checkMappingsReadable() bool {
	if a.live.MappingsError != "" {
		a.Findingf(api.SeverityBlocker, checkAwsAuth,
			"ConfigMap kube-system/aws-auth", "repair it by hand", "%s", a.live.MappingsError)
	}
	return a.live.MappingsError == ""
}

// droppedMappings returns the mappings that eksflow added and the file no longer has, except those that managed nodes
// need.
func (a *planner) droppedMappings() []string {
	return slices.DeleteFunc(slices.Clone(a.live.OwnedMappings), func(arn string) bool {
		return slices.ContainsFunc(a.Spec.AwsAuth.All(), func(m api.AwsAuthMapping) bool {
			return spec.MappingARN(m) == arn
		}) || isManagedRole(a.observed, arn)
	})
}

// isManagedRole reports whether a role belongs to a managed node group or a Fargate profile.
func isManagedRole(live plan.Live, arn string) bool {
	return slices.ContainsFunc(live.NodeGroups, func(g plan.Observed[api.NodeGroup]) bool {
		return plan.SamePrincipal(g.Spec.NodeRole, arn)
	}) ||
		slices.ContainsFunc(live.FargateProfiles, func(p plan.Observed[api.FargateProfile]) bool {
			return plan.SamePrincipal(p.Spec.PodExecutionRoleARN, arn)
		})
}

func (a *planner) planMappings() {
	wanted := a.Spec.AwsAuth.All()
	if len(wanted) > 0 && a.authMode() == types.AuthenticationModeApi {
		a.Findingf(api.SeverityBlocker, checkAuthMode, "awsAuth", "turn its mappings into accessEntries",
			"the cluster's mode API ignores aws-auth")
		return
	}
	if len(wanted) > 0 && !a.checkMappingsReadable() {
		return
	}
	var fields []api.FieldChange
	for _, want := range wanted {
		have := api.AwsAuthMapping{}
		isWanted := func(m api.AwsAuthMapping) bool { return spec.MappingARN(m) == spec.MappingARN(want) }
		if i := slices.IndexFunc(a.live.Mappings, isWanted); i >= 0 {
			have = a.live.Mappings[i]
		}
		want.RoleARN = spec.WithoutRolePath(want.RoleARN)
		fields = append(fields, plan.PrefixFields(spec.MappingARN(want), plan.Diff(want, have))...)
		end := plan.Overlay(have, want)
		loses := !containsAll(end.Groups, have.Groups) || have.Username != "" && end.Username != have.Username
		if a.isWorkerPrincipal(spec.MappingARN(want)) && !a.hasAccessEntry(spec.MappingARN(want)) && loses &&
			!slices.Contains(end.Groups, "system:masters") {
			a.blockLockOut("keep its groups, or "+fixGrantAdmin, "this mapping")
		}
	}
	if len(fields) > 0 {
		a.Add(plan.MergeMappings.New(api.Resource{Kind: api.ResourceAwsAuthMapping}, wanted,
			plan.WithFields(api.Change{Title: "Merge mappings into aws-auth"}, fields, plan.MaxFields)))
	}
	for _, arn := range a.droppedMappings() {
		if a.Prune && a.isWorkerPrincipal(arn) && !a.hasAccessEntry(arn) {
			a.blockLockOut("keep the mapping in the file, or "+fixGrantAdmin, "pruning its mapping")
		}
		target := api.Resource{Kind: api.ResourceAwsAuthMapping, Name: arn}
		a.pruneOrList(target.String(), plan.RemoveMappings.New(target, []string{arn}, api.Change{
			Title: "Remove " + arn + " from aws-auth",
		}))
	}
}

// checkMigration adds a blocker for the principals that would lose access when aws-auth is turned off.
func (a *planner) checkMigration() plan.DisableAwsAuthIntent {
	var migration plan.DisableAwsAuthIntent
	if a.Prune {
		migration.Leaving = a.droppedMappings()
	}
	if !a.checkMappingsReadable() {
		return migration
	}
	var losingAccess []string
	for _, mapping := range a.live.Mappings {
		// EKS creates entries for managed nodes when access entries are turned on. The run checks that it did.
		arn := spec.MappingARN(mapping)
		byEKS := a.HasAction(plan.EnableAccessEntries.Is) && isManagedRole(a.observed, spec.MappingARN(mapping))
		if !a.hasAccessEntry(arn) && !byEKS && !slices.Contains(migration.Leaving, arn) {
			losingAccess = append(losingAccess, arn)
		}
	}
	if len(losingAccess) > 0 {
		a.Findingf(api.SeverityBlocker, checkAuthMode, "accessConfig.authenticationMode",
			"give each an access entry, or take it out of aws-auth",
			"API would end the access of principals that are only in aws-auth: %s", text.JoinFirst(losingAccess, 50))
	}
	return migration
}

// hasIdentityAgent reports whether the agent runs once the plan is carried out. Auto Mode has it built in.
func (a *planner) hasIdentityAgent() bool {
	if ptr.Deref(a.finalSettings().ComputeConfig.Enabled, false) ||
		slices.ContainsFunc(a.Spec.Addons, func(addon api.Addon) bool {
			return addon.Name == plan.PodIdentityAgent.Name
		}) ||
		a.fileHasObject(plan.RefOf(plan.PodIdentityAgent)) {
		return true
	}
	if addon := plan.FindObserved(a.live.Addons, plan.PodIdentityAgent.Name); addon != nil {
		return !a.Prune || !addon.IsOwned()
	}
	return a.live.HasIdentityAgent
}

// checkIdentityAgent reports pod identities that would give no credentials. Without them, the CNI keeps every node
// from becoming Ready.
func (a *planner) checkIdentityAgent() {
	if a.hasIdentityAgent() {
		return
	}
	report := func(severity api.Severity, object string) {
		a.Findingf(severity, "pod-identity-agent", object, "add the add-on "+plan.PodIdentityAgent.Name,
			"the cluster has no pod identity agent, so pods with these service accounts get no credentials")
	}
	if slices.ContainsFunc(a.Spec.PodIdentities, func(p api.PodIdentity) bool { return p.Key() == cniAccount }) {
		report(api.SeverityBlocker, "podIdentities")
	} else if len(a.Spec.PodIdentities) > 0 {
		report(api.SeverityWarning, "podIdentities")
	}
	for _, addon := range a.Spec.Addons {
		if object := "add-on " + addon.Name; len(addon.PodIdentityAssociations) > 0 && addon.Name == plan.VPCCNI {
			report(api.SeverityBlocker, object)
		} else if len(addon.PodIdentityAssociations) > 0 {
			report(api.SeverityWarning, object)
		}
	}
}

// checkAddonIdentities blocks an add-on's association for a service account that has one of its own, since EKS allows
// only one.
func (a *planner) checkAddonIdentities() {
	var taken []string
	for _, identity := range a.Spec.PodIdentities {
		taken = append(taken, identity.Key())
	}
	for _, identity := range a.live.PodIdentities {
		taken = append(taken, identity.Spec.Key())
	}
	for _, addon := range a.Spec.Addons {
		namespace, _, _ := strings.Cut(cmp.Or(append(spec.AddonServiceAccounts(addon.Name), "kube-system")...), "/")
		for _, identity := range addon.PodIdentityAssociations {
			if key := namespace + "/" + identity.ServiceAccount; slices.Contains(taken, key) {
				a.Findingf(api.SeverityBlocker, checkNameTaken, "add-on "+addon.Name,
					"keep it in podIdentities only, or delete that association first",
					"service account %s already has a pod identity of its own", key)
			}
		}
	}
}

func (a *planner) planPodIdentities() {
	a.checkIdentityAgent()
	a.checkAddonIdentities()
	for _, want := range a.Spec.PodIdentities {
		verb := "Create"
		have := api.PodIdentity{Namespace: want.Namespace, ServiceAccount: want.ServiceAccount}
		isWanted := func(h plan.Observed[api.PodIdentity]) bool { return h.Spec.Key() == want.Key() }
		if slices.ContainsFunc(a.live.AddonIdentities, isWanted) {
			a.Findingf(api.SeverityBlocker, checkNameTaken, "pod identity "+want.Key(),
				"move it to that add-on's podIdentityAssociations", "an add-on owns this service account's association")
		}
		if i := slices.IndexFunc(a.live.PodIdentities, isWanted); i >= 0 {
			verb = "Change"
			have = a.live.PodIdentities[i].Spec
		}
		if fields := plan.Diff(want, have); len(fields) > 0 {
			change := plan.WithFields(api.Change{Title: verb + " the pod identity of " + want.Key()}, fields,
				plan.MaxFields)
			a.Add(plan.PutPodIdentity.New(api.Resource{Kind: api.ResourcePodIdentity, Name: want.Key()}, want, change))
		}
	}
	for _, existing := range a.live.PodIdentities {
		if key := existing.Spec.Key(); existing.IsOwned() &&
			!slices.ContainsFunc(a.Spec.PodIdentities, func(p api.PodIdentity) bool { return p.Key() == key }) {
			a.pruneOrList("pod identity "+key, plan.PodIdentityRemoval(existing))
		}
	}
}
