package plan

import (
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

const (
	checkAwsAuth  = "aws-auth"
	adminPolicy   = "AmazonEKSClusterAdminPolicy"
	fixGrantAdmin = "give it an access entry with " + adminPolicy + " in cluster scope"
)

// isAdmin reports whether an entry grants full access, whatever the cluster's RBAC says.
func isAdmin(entry spec.AccessEntry) bool {
	return slices.ContainsFunc(entry.AccessPolicies, func(p spec.AccessPolicy) bool {
		return strings.HasSuffix(p.PolicyARN, "/"+adminPolicy) && p.AccessScope.Type == types.AccessScopeTypeCluster
	})
}

// GrantsAdmin reports whether the entries make a principal a cluster admin.
func GrantsAdmin(entries []spec.AccessEntry, principal string) bool {
	return slices.ContainsFunc(entries, func(e spec.AccessEntry) bool { return SamePrincipal(e.PrincipalARN, principal) && isAdmin(e) })
}

func (a *applyPlanner) isWorkerPrincipal(arn string) bool {
	return SamePrincipal(arn, a.live.Principal)
}

func (a *applyPlanner) blockLockOut(fix, what string) {
	a.Findingf(Blocker, checkLockOut, a.live.Principal, fix, "eksflow acts as this principal, and %s would lock it out", what)
}

func (a *applyPlanner) planAccessEntries() {
	if len(a.Spec.AccessEntries) > 0 && a.authMode() == types.AuthenticationModeConfigMap {
		a.Findingf(Blocker, checkAuthMode, "accessEntries", "set accessConfig.authenticationMode to API_AND_CONFIG_MAP", "the cluster's mode CONFIG_MAP has no access entries")
		return
	}
	creatorIsAdmin := !a.live.Exists && ptr.Deref(a.Spec.AccessConfig.BootstrapClusterCreatorAdminPermissions, true)
	if !a.live.Exists && !creatorIsAdmin && !GrantsAdmin(a.Spec.AccessEntries, a.live.Principal) {
		a.blockLockOut(fixGrantAdmin, "bootstrapClusterCreatorAdminPermissions: false")
	}
	for _, want := range a.Spec.AccessEntries {
		a.planAccessEntry(want, creatorIsAdmin)
	}
	for _, existing := range a.live.Entries {
		if !existing.Ours() || slices.ContainsFunc(a.Spec.AccessEntries, func(e spec.AccessEntry) bool { return e.PrincipalARN == existing.ID }) {
			continue
		}
		if a.Prune && a.isWorkerPrincipal(existing.ID) {
			a.blockLockOut("keep the entry in the file, or run the worker as another principal", "pruning its access entry")
		}
		a.pruneOrList("access entry "+existing.ID, AccessEntryRemoval(existing.ID))
	}
}

func (a *applyPlanner) planAccessEntry(want spec.AccessEntry, creatorIsAdmin bool) {
	var have spec.AccessEntry
	verb := "Create"
	existing := FindObserved(a.live.Entries, want.PrincipalARN)
	if existing != nil {
		verb, have = "Change", existing.Spec
	}
	have.PrincipalARN = want.PrincipalARN
	fields := Diff(want, have)
	end := Overlay(have, want)
	if existing != nil && len(fields) == 0 {
		return
	}
	if existing != nil && end.Type != have.Type {
		a.Findingf(Blocker, checkImmutable, "access entry "+want.PrincipalARN, "put the old type back, or delete the entry first", "EKS cannot change its type from %s to %s", have.Type, end.Type)
	}
	// An entry overrides aws-auth, so even a new one can take access away.
	keepsAccess := isAdmin(end) || creatorIsAdmin && want.AccessPolicies == nil ||
		existing != nil && end.Username == have.Username && containsAll(end.KubernetesGroups, have.KubernetesGroups) && len(Diff(end.AccessPolicies, have.AccessPolicies)) == 0
	if a.isWorkerPrincipal(want.PrincipalARN) && !keepsAccess {
		a.blockLockOut("add "+adminPolicy+" in cluster scope to the entry", "this access entry")
	}
	change := Change{Title: verb + " the access entry of " + want.PrincipalARN}.With(fields, MaxFields)
	a.Add(PutAccessEntry.New(Resource{Part: AccessEntryPart, Name: want.PrincipalARN}, want, change))
}

// hasAccessEntry reports whether a principal has an access entry, or gets one from this plan.
func (a *applyPlanner) hasAccessEntry(arn string) bool {
	return slices.ContainsFunc(a.Spec.AccessEntries, func(e spec.AccessEntry) bool { return SamePrincipal(e.PrincipalARN, arn) }) ||
		slices.ContainsFunc(a.live.Entries, func(e Held[spec.AccessEntry]) bool { return SamePrincipal(e.ID, arn) })
}

// checkMappingsReadable reports whether aws-auth could be read, and adds a blocker if not.
func (a *applyPlanner) checkMappingsReadable() bool {
	if a.live.MappingsError != "" {
		a.Findingf(Blocker, checkAwsAuth, "ConfigMap kube-system/aws-auth", "repair it by hand", "%s", a.live.MappingsError)
	}
	return a.live.MappingsError == ""
}

// droppedMappings returns the mappings that eksflow added and the file no longer has, except those that managed nodes
// need.
func (a *applyPlanner) droppedMappings() []string {
	return slices.DeleteFunc(slices.Clone(a.live.OurMappings), func(arn string) bool {
		return slices.ContainsFunc(a.Spec.AwsAuth.All(), func(m spec.Mapping) bool { return m.ARN() == arn }) || isManagedRole(a.live, arn)
	})
}

// isManagedRole reports whether a role belongs to a managed node group or a Fargate profile.
func isManagedRole(live Live, arn string) bool {
	return slices.ContainsFunc(live.Groups, func(g Held[spec.NodeGroup]) bool { return SamePrincipal(g.Spec.NodeRole, arn) }) ||
		slices.ContainsFunc(live.Profiles, func(p Held[spec.FargateProfile]) bool { return SamePrincipal(p.Spec.PodExecutionRoleARN, arn) })
}

func (a *applyPlanner) planMappings() {
	wanted := a.Spec.AwsAuth.All()
	if len(wanted) > 0 && a.authMode() == types.AuthenticationModeApi {
		a.Findingf(Blocker, checkAuthMode, "awsAuth", "turn its mappings into accessEntries", "the cluster's mode API ignores aws-auth")
		return
	}
	if len(wanted) > 0 && !a.checkMappingsReadable() {
		return
	}
	var fields []Field
	for _, want := range wanted {
		have := spec.Mapping{}
		if i := slices.IndexFunc(a.live.Mappings, func(m spec.Mapping) bool { return m.ARN() == want.ARN() }); i >= 0 {
			have = a.live.Mappings[i]
		}
		want.RoleARN = spec.WithoutRolePath(want.RoleARN)
		fields = append(fields, PrefixFields(want.ARN(), Diff(want, have))...)
		end := Overlay(have, want)
		loses := !containsAll(end.Groups, have.Groups) || have.Username != "" && end.Username != have.Username
		if a.isWorkerPrincipal(want.ARN()) && !a.hasAccessEntry(want.ARN()) && loses && !slices.Contains(end.Groups, "system:masters") {
			a.blockLockOut("keep its groups, or "+fixGrantAdmin, "this mapping")
		}
	}
	if len(fields) > 0 {
		a.Add(MergeMappings.New(Resource{Part: MappingPart}, wanted, Change{Title: "Merge mappings into aws-auth"}.With(fields, MaxFields)))
	}
	for _, arn := range a.droppedMappings() {
		if a.Prune && a.isWorkerPrincipal(arn) && !a.hasAccessEntry(arn) {
			a.blockLockOut("keep the mapping in the file, or "+fixGrantAdmin, "pruning its mapping")
		}
		target := Resource{Part: MappingPart, Name: arn}
		a.pruneOrList(target.String(), RemoveMappings.New(target, []string{arn}, Change{Title: "Remove " + arn + " from aws-auth"}))
	}
}

// checkMigration adds a blocker for the principals that would lose access when aws-auth is turned off.
func (a *applyPlanner) checkMigration() Migration {
	var migration Migration
	if a.Prune {
		migration.Leaving = a.droppedMappings()
	}
	if !a.checkMappingsReadable() {
		return migration
	}
	var losingAccess []string
	for _, mapping := range a.live.Mappings {
		// EKS creates entries for managed nodes when access entries are turned on. The run checks that it did.
		arn := mapping.ARN()
		byEKS := a.HasAction(EnableAccessEntries.Is) && isManagedRole(a.live, mapping.ARN())
		if !a.hasAccessEntry(arn) && !byEKS && !slices.Contains(migration.Leaving, arn) {
			losingAccess = append(losingAccess, arn)
		}
	}
	if len(losingAccess) > 0 {
		a.Findingf(Blocker, checkAuthMode, "accessConfig.authenticationMode", "give each an access entry, or take it out of aws-auth",
			"API would end the access of principals that are only in aws-auth: %s", text.JoinFirst(losingAccess, 50))
	}
	return migration
}

// hasIdentityAgent reports whether the agent runs once the plan is carried out. Auto Mode has it built in.
func (a *applyPlanner) hasIdentityAgent() bool {
	if ptr.Deref(a.finalSettings().ComputeConfig.Enabled, false) ||
		slices.ContainsFunc(a.Spec.Addons, func(addon spec.Addon) bool { return addon.Name == IdentityAgent.Name }) ||
		a.fileHasObject(RefOf(IdentityAgent)) {
		return true
	}
	if addon := FindObserved(a.live.Installed, IdentityAgent.Name); addon != nil {
		return !a.Prune || !addon.Ours()
	}
	return a.live.HasIdentityAgent
}

func (a *applyPlanner) planPodIdentities() {
	if len(a.Spec.PodIdentities) > 0 && !a.hasIdentityAgent() {
		a.Findingf(Warning, "pod-identity-agent", "podIdentities", "add the add-on "+IdentityAgent.Name,
			"the cluster has no pod identity agent, so pods with these service accounts get no credentials")
	}
	for _, want := range a.Spec.PodIdentities {
		verb := "Create"
		have := spec.PodIdentity{Namespace: want.Namespace, ServiceAccount: want.ServiceAccount}
		if i := slices.IndexFunc(a.live.PodIdentities, func(h Held[spec.PodIdentity]) bool { return h.Spec.Key() == want.Key() }); i >= 0 {
			verb = "Change"
			have = a.live.PodIdentities[i].Spec
		}
		if fields := Diff(want, have); len(fields) > 0 {
			change := Change{Title: verb + " the pod identity of " + want.Key()}.With(fields, MaxFields)
			a.Add(PutPodIdentity.New(Resource{Part: PodIdentityPart, Name: want.Key()}, want, change))
		}
	}
	for _, existing := range a.live.PodIdentities {
		if key := existing.Spec.Key(); existing.Ours() && !slices.ContainsFunc(a.Spec.PodIdentities, func(p spec.PodIdentity) bool { return p.Key() == key }) {
			a.pruneOrList("pod identity "+key, PodIdentityRemoval(existing))
		}
	}
}
