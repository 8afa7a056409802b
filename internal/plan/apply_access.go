package plan

import (
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

const (
	checkAwsAuth = "aws-auth"
	adminPolicy  = "AmazonEKSClusterAdminPolicy"
	giveAdmin    = "give it an access entry with " + adminPolicy + " in cluster scope"
)

// isAdmin is true of an entry that may do anything, whatever the cluster's own roles say.
func isAdmin(entry spec.AccessEntry) bool {
	return slices.ContainsFunc(entry.AccessPolicies, func(p spec.AccessPolicy) bool {
		return strings.HasSuffix(p.PolicyARN, "/"+adminPolicy) && p.AccessScope.Type == types.AccessScopeTypeCluster
	})
}

// SamePrincipal ignores role paths, which a login does not show.
func SamePrincipal(a, b string) bool { return spec.WithoutRolePath(a) == spec.WithoutRolePath(b) }

// GrantsAdmin is true if the file lets a principal in.
func GrantsAdmin(entries []spec.AccessEntry, principal string) bool {
	return slices.ContainsFunc(entries, func(e spec.AccessEntry) bool { return SamePrincipal(e.PrincipalARN, principal) && isAdmin(e) })
}

func (a *applying) isUs(arn string) bool { return SamePrincipal(arn, a.live.Principal) }

func (a *applying) lockOut(fix, what string) {
	a.find(Blocker, checkLockOut, a.live.Principal, fix, "eksflow acts as this principal, and %s would lock it out", what)
}

func (a *applying) planEntries() {
	if len(a.Spec.AccessEntries) > 0 && a.mode() == types.AuthenticationModeConfigMap {
		a.find(Blocker, checkAuthMode, "accessEntries", "set accessConfig.authenticationMode to API_AND_CONFIG_MAP", "the cluster's mode CONFIG_MAP has no access entries")
		return
	}
	creatorIsAdmin := !a.live.Exists && on(a.Spec.AccessConfig.BootstrapClusterCreatorAdminPermissions, true)
	if !a.live.Exists && !creatorIsAdmin && !GrantsAdmin(a.Spec.AccessEntries, a.live.Principal) {
		a.lockOut(giveAdmin, "bootstrapClusterCreatorAdminPermissions: false")
	}
	for _, want := range a.Spec.AccessEntries {
		a.planEntry(want, creatorIsAdmin)
	}
	for _, held := range a.live.Entries {
		if !held.Ours() || slices.ContainsFunc(a.Spec.AccessEntries, func(e spec.AccessEntry) bool { return e.PrincipalARN == held.ID }) {
			continue
		}
		if a.Prune && a.isUs(held.ID) {
			a.lockOut("keep the entry in the file, or run the worker as another principal", "pruning its access entry")
		}
		a.drop("access entry "+held.ID, entryRemoval(held.ID))
	}
}

func (a *applying) planEntry(want spec.AccessEntry, creatorIsAdmin bool) {
	var have spec.AccessEntry
	verb, held := "Create", find(a.live.Entries, want.PrincipalARN)
	if held != nil {
		verb, have = "Change", held.Spec
	}
	have.PrincipalARN = want.PrincipalARN
	fields, end := Diff(want, have), Overlay(have, want)
	if held != nil && len(fields) == 0 {
		return
	}
	if held != nil && end.Type != have.Type {
		a.find(Blocker, checkImmutable, "access entry "+want.PrincipalARN, "put the old type back, or delete the entry first", "EKS cannot change its type from %s to %s", have.Type, end.Type)
	}
	// An entry overrides aws-auth, so even a new one can take access away.
	keepsAccess := isAdmin(end) || creatorIsAdmin && want.AccessPolicies == nil ||
		held != nil && end.Username == have.Username && covers(end.KubernetesGroups, have.KubernetesGroups) && len(Diff(end.AccessPolicies, have.AccessPolicies)) == 0
	if a.isUs(want.PrincipalARN) && !keepsAccess {
		a.lockOut("add "+adminPolicy+" in cluster scope to the entry", "this access entry")
	}
	change := Change{Title: verb + " the access entry of " + want.PrincipalARN}.With(fields, maxFields)
	a.add(PutAccessEntry.New(Resource{Part: AccessEntryPart, Name: want.PrincipalARN}, want, change))
}

// hasEntry is true if a principal has an access entry, or will when the plan's are made.
func (a *applying) hasEntry(arn string) bool {
	return slices.ContainsFunc(a.Spec.AccessEntries, func(e spec.AccessEntry) bool { return SamePrincipal(e.PrincipalARN, arn) }) ||
		slices.ContainsFunc(a.live.Entries, func(e Held[spec.AccessEntry]) bool { return SamePrincipal(e.ID, arn) })
}

func (a *applying) mappingsReadable() bool {
	if a.live.MappingsError != "" {
		a.find(Blocker, checkAwsAuth, "ConfigMap kube-system/aws-auth", "repair it by hand", "%s", a.live.MappingsError)
	}
	return a.live.MappingsError == ""
}

// droppedMappings are eksflow's own, less those that managed nodes have come to rely on.
func (a *applying) droppedMappings() []string {
	return slices.DeleteFunc(slices.Clone(a.live.OurMappings), func(arn string) bool {
		return slices.ContainsFunc(a.Spec.AwsAuth.All(), func(m spec.Mapping) bool { return m.ARN() == arn }) || a.isManagedRole(arn)
	})
}

func (a *applying) isManagedRole(arn string) bool {
	return slices.ContainsFunc(a.live.Groups, func(g Held[spec.NodeGroup]) bool { return SamePrincipal(g.Spec.NodeRole, arn) }) ||
		slices.ContainsFunc(a.live.Profiles, func(p Held[spec.FargateProfile]) bool { return SamePrincipal(p.Spec.PodExecutionRoleARN, arn) })
}

func (a *applying) planMappings() {
	wanted := a.Spec.AwsAuth.All()
	if len(wanted) > 0 && a.mode() == types.AuthenticationModeApi {
		a.find(Blocker, checkAuthMode, "awsAuth", "turn its mappings into accessEntries", "the cluster's mode API ignores aws-auth")
		return
	}
	if len(wanted) > 0 && !a.mappingsReadable() {
		return
	}
	var fields []Field
	for _, want := range wanted {
		have := spec.Mapping{}
		if i := slices.IndexFunc(a.live.Mappings, func(m spec.Mapping) bool { return m.ARN() == want.ARN() }); i >= 0 {
			have = a.live.Mappings[i]
		}
		want.RoleARN = spec.WithoutRolePath(want.RoleARN)
		fields = append(fields, under(want.ARN(), Diff(want, have))...)
		end := Overlay(have, want)
		loses := !covers(end.Groups, have.Groups) || have.Username != "" && end.Username != have.Username
		if a.isUs(want.ARN()) && !a.hasEntry(want.ARN()) && loses && !slices.Contains(end.Groups, "system:masters") {
			a.lockOut("keep its groups, or "+giveAdmin, "this mapping")
		}
	}
	if len(fields) > 0 {
		a.add(MergeMappings.New(Resource{Part: MappingPart}, wanted, Change{Title: "Merge mappings into aws-auth"}.With(fields, maxFields)))
	}
	for _, arn := range a.droppedMappings() {
		if a.Prune && a.isUs(arn) && !a.hasEntry(arn) {
			a.lockOut("keep the mapping in the file, or "+giveAdmin, "pruning its mapping")
		}
		target := Resource{Part: MappingPart, Name: arn}
		a.drop(target.String(), RemoveMappings.New(target, []string{arn}, Change{Title: "Remove " + arn + " from aws-auth"}))
	}
}

// checkMigration finds who would lose their access when aws-auth is turned off.
func (a *applying) checkMigration() Migration {
	var migration Migration
	if a.Prune {
		migration.Leaving = a.droppedMappings()
	}
	if !a.mappingsReadable() {
		return migration
	}
	var stranded []string
	for _, mapping := range a.live.Mappings {
		// EKS makes entries for managed nodes when entries are turned on. The run checks that it did.
		arn, byEKS := mapping.ARN(), a.has(EnableAccessEntries.Is) && a.isManagedRole(mapping.ARN())
		if !a.hasEntry(arn) && !byEKS && !slices.Contains(migration.Leaving, arn) {
			stranded = append(stranded, arn)
		}
	}
	if len(stranded) > 0 {
		a.find(Blocker, checkAuthMode, "accessConfig.authenticationMode", "give each an access entry, or take it out of aws-auth",
			"API would end the access of principals that are only in aws-auth: %s", text.Some(stranded, 50))
	}
	return migration
}

// IdentityAgent is what gives a pod the credentials of its pod identity.
var IdentityAgent = spec.ObjectRef{APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: "kube-system", Name: "eks-pod-identity-agent"}

// hasIdentityAgent is true if the agent runs once the plan is carried out. Auto Mode has it built in.
func (a *applying) hasIdentityAgent() bool {
	if on(a.settings().ComputeConfig.Enabled, false) ||
		slices.ContainsFunc(a.Spec.Addons, func(addon spec.Addon) bool { return addon.Name == IdentityAgent.Name }) ||
		a.fileHas(RefOf(IdentityAgent)) {
		return true
	}
	if addon := find(a.live.Installed, IdentityAgent.Name); addon != nil {
		return !a.Prune || !addon.Ours()
	}
	return a.live.HasIdentityAgent
}

func (a *applying) planPodIdentities() {
	if len(a.Spec.PodIdentities) > 0 && !a.hasIdentityAgent() {
		a.find(Warning, "pod-identity-agent", "podIdentities", "add the add-on "+IdentityAgent.Name,
			"the cluster has no pod identity agent, so pods with these service accounts get no credentials")
	}
	for _, want := range a.Spec.PodIdentities {
		verb, have := "Create", spec.PodIdentity{Namespace: want.Namespace, ServiceAccount: want.ServiceAccount}
		if i := slices.IndexFunc(a.live.PodIdentities, func(h Held[spec.PodIdentity]) bool { return h.Spec.Key() == want.Key() }); i >= 0 {
			verb, have = "Change", a.live.PodIdentities[i].Spec
		}
		if fields := Diff(want, have); len(fields) > 0 {
			change := Change{Title: verb + " the pod identity of " + want.Key()}.With(fields, maxFields)
			a.add(PutPodIdentity.New(Resource{Part: PodIdentityPart, Name: want.Key()}, want, change))
		}
	}
	for _, held := range a.live.PodIdentities {
		if key := held.Spec.Key(); held.Ours() && !slices.ContainsFunc(a.Spec.PodIdentities, func(p spec.PodIdentity) bool { return p.Key() == key }) {
			a.drop("pod identity "+key, podIdentityRemoval(held))
		}
	}
}

func entryRemoval(principal string) Action {
	target := Resource{Part: AccessEntryPart, Name: principal}
	change := Change{Title: "Delete the access entry of " + principal, OneWay: true}
	return DeleteAccessEntry.New(target, principal, change).Deleting(deletesInAWS(target))
}

func podIdentityRemoval(held Held[spec.PodIdentity]) Action {
	change := Change{Title: "Delete the pod identity of " + held.Spec.Key(), OneWay: true}
	return DeletePodIdentity.New(Resource{Part: PodIdentityPart, Name: held.Spec.Key()}, held.ID, change).
		Deleting(deletesInAWS(Resource{Part: PodIdentityPart, Name: held.ID}))
}
