package plan

import (
	"cmp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/strict"
)

const (
	checkImmutable = "immutable-field"
	checkLockOut   = "lock-out"
	checkAuthMode  = "authentication-mode"
)

var theCluster = Resource{Part: ClusterPart}

// NewCluster is what to create.
type NewCluster struct {
	Version spec.Version `json:"version"`
	spec.Settings
}

// Migration is the switch to access entries alone.
type Migration struct {
	// Leaving are the principals in aws-auth that are meant to lose their access.
	Leaving []string `json:"leaving,omitempty"`
}

func (a *applying) checkCreatable() error {
	var ps strict.Problems
	if file := a.Spec; !a.live.Exists {
		for path, missing := range map[string]bool{
			"version": file.Version == 0, "roleArn": file.RoleARN == "", "resourcesVpcConfig.subnetIds": file.ResourcesVpcConfig.SubnetIDs == nil,
		} {
			if missing {
				ps.Add(path, "is missing, and is needed because there is no cluster %s in %s yet", file.Name, file.Region)
			}
		}
		slices.SortFunc(ps, func(x, y strict.Problem) int { return cmp.Compare(x.Path, y.Path) })
		if err := checkTarget(file.Version, a.live.State).Err(); err != nil && file.Version != 0 {
			return problem.New(problem.BadInput, "%v", err)
		}
	}
	for _, group := range a.Spec.NodeGroups {
		if group.NodeRole == "" && !slices.ContainsFunc(a.live.Groups, func(g Held[spec.NodeGroup]) bool { return named(g.ID, g.Spec.Name, group.Name) && g.Usable() }) {
			ps.Add("nodeGroups."+group.Name+".nodeRole", "is missing, and is needed to create the group")
		}
	}
	if err := ps.Err(); err != nil {
		return problem.New(problem.BadInput, "%v", err)
	}
	return nil
}

// withAutoMode has storage and load balancing follow compute, as EKS demands in one request.
func withAutoMode(s spec.Settings) spec.Settings {
	s.StorageConfig.BlockStorage.Enabled, s.KubernetesNetworkConfig.ElasticLoadBalancing.Enabled = s.ComputeConfig.Enabled, s.ComputeConfig.Enabled
	return s
}

func on(flag *bool, otherwise bool) bool { return *cmp.Or(flag, &otherwise) }

// settings are the cluster's once the plan is carried out.
func (a *applying) settings() spec.Settings {
	s := Overlay(a.live.Cluster.Spec, withAutoMode(a.Spec.Settings))
	if !a.live.Exists {
		s.AccessConfig.AuthenticationMode = cmp.Or(s.AccessConfig.AuthenticationMode, types.AuthenticationModeApiAndConfigMap)
		if on(s.ComputeConfig.Enabled, false) {
			s.BootstrapSelfManagedAddons = cmp.Or(s.BootstrapSelfManagedAddons, new(false))
		}
	}
	for i := range s.EncryptionConfig {
		s.EncryptionConfig[i].Resources = []string{"secrets"} // The only resource that EKS takes.
	}
	return s
}

func (a *applying) mode() types.AuthenticationMode {
	return a.settings().AccessConfig.AuthenticationMode
}

// SettingsDiff is Diff, with logs compared type by type.
func SettingsDiff(want, live spec.Settings) []Field {
	logs := func(s spec.Settings) map[types.LogType]bool {
		enabled := map[types.LogType]bool{}
		for _, setup := range s.Logging.ClusterLogging {
			for _, kind := range setup.Types {
				enabled[kind] = on(setup.Enabled, false)
			}
		}
		return enabled
	}
	fields := under("logging", Diff(logs(want), logs(live)))
	want.Logging = spec.Logging{}
	return append(fields, Diff(want, live)...)
}

func (a *applying) planCluster() {
	end, live := a.settings(), a.live.Cluster.Spec
	if on(end.ComputeConfig.Enabled, false) && a.mode() == types.AuthenticationModeConfigMap {
		a.find(Blocker, checkAuthMode, "computeConfig.enabled", "set accessConfig.authenticationMode to API_AND_CONFIG_MAP", "Auto Mode needs access entries")
	}
	if !a.live.Exists {
		// These are on unless turned off, so a false must show in the plan and count in its hash.
		standard := spec.Settings{BootstrapSelfManagedAddons: new(true)}
		standard.ResourcesVpcConfig.EndpointPublicAccess, standard.AccessConfig.BootstrapClusterCreatorAdminPermissions = new(true), new(true)
		change := Change{Title: "Create cluster " + a.Spec.Name + " on " + a.target.String()}
		a.add(CreateCluster.New(theCluster, NewCluster{a.target, end}, change.With(SettingsDiff(end, standard), maxFields)))
		return
	}
	a.checkImmutable(end, live)
	a.planMode(live.AccessConfig.AuthenticationMode)

	// EKS takes one kind of change in a call.
	kind := ConfigureCluster
	update := func(setting string, change Change, want spec.Settings) {
		if fields := SettingsDiff(want, live); len(fields) > 0 {
			a.add(kind.New(theCluster, want, change.With(fields, maxFields), setting))
		}
	}
	vpc := end.ResourcesVpcConfig
	update("deletion-protection", Change{Title: "Change the cluster's deletion protection"}, spec.Settings{DeletionProtection: end.DeletionProtection})
	update("logging", Change{Title: "Change the cluster's logging"}, spec.Settings{Logging: a.Spec.Logging})
	update("upgrade-policy", Change{Title: "Change the cluster's upgrade policy"}, spec.Settings{UpgradePolicy: end.UpgradePolicy})
	update("network", Change{Title: "Change the cluster's subnets and security groups"},
		spec.Settings{ResourcesVpcConfig: spec.VpcConfig{SubnetIDs: vpc.SubnetIDs, SecurityGroupIDs: vpc.SecurityGroupIDs}})
	if len(live.EncryptionConfig) == 0 {
		update("encryption", Change{Title: "Encrypt the cluster with a KMS key", OneWay: true}, spec.Settings{EncryptionConfig: end.EncryptionConfig})
	}
	auto := end.ComputeConfig
	if !on(auto.Enabled, false) {
		auto = spec.ComputeConfig{Enabled: auto.Enabled}
	}
	update("auto-mode", Change{Title: "Change Auto Mode", Disruptive: on(live.ComputeConfig.Enabled, false)}, withAutoMode(spec.Settings{ComputeConfig: auto}))

	endpoint := spec.VpcConfig{EndpointPublicAccess: vpc.EndpointPublicAccess, EndpointPrivateAccess: vpc.EndpointPrivateAccess}
	if on(vpc.EndpointPublicAccess, true) {
		endpoint.PublicAccessCidrs = vpc.PublicAccessCidrs
	}
	closing := narrows(live.ResourcesVpcConfig, vpc)
	if closing {
		kind = RestrictEndpoint
		a.find(Warning, checkLockOut, "resourcesVpcConfig", "make sure that the worker's network keeps a way in; if not, open the endpoint again with the aws CLI",
			"this narrows who can reach the Kubernetes endpoint, so it is done last")
	}
	update("endpoint", Change{Title: "Change the cluster's endpoint access", Disruptive: closing}, spec.Settings{ResourcesVpcConfig: endpoint})
	a.tag(theCluster, a.live.Cluster.ARN, a.Spec.Tags, a.live.Cluster.Tags)
}

// narrows is true if some way to the endpoint closes.
func narrows(from, to spec.VpcConfig) bool {
	wasPublic := on(from.EndpointPublicAccess, true)
	return wasPublic && !on(to.EndpointPublicAccess, true) || on(from.EndpointPrivateAccess, false) && !on(to.EndpointPrivateAccess, false) ||
		wasPublic && !slices.Contains(to.PublicAccessCidrs, "0.0.0.0/0") && !covers(to.PublicAccessCidrs, from.PublicAccessCidrs)
}

func covers(all, some []string) bool {
	return !slices.ContainsFunc(some, func(s string) bool { return !slices.Contains(all, s) })
}

func (a *applying) checkImmutable(end, live spec.Settings) {
	fixed := spec.Settings{RoleARN: end.RoleARN, KubernetesNetworkConfig: end.KubernetesNetworkConfig}
	fixed.KubernetesNetworkConfig.ElasticLoadBalancing = spec.Switch{}
	if len(live.EncryptionConfig) > 0 {
		fixed.EncryptionConfig = end.EncryptionConfig
	}
	if on(live.ComputeConfig.Enabled, false) && live.ComputeConfig.NodeRoleARN != "" {
		fixed.ComputeConfig.NodeRoleARN = end.ComputeConfig.NodeRoleARN
	}
	for _, f := range Diff(fixed, live) {
		a.find(Blocker, checkImmutable, f.Path, "put the old value back; eksflow never replaces a cluster", "EKS cannot change it from %s to %s", f.From, f.To)
	}
}

// planMode goes one step at a time, and only forward.
func (a *applying) planMode(from types.AuthenticationMode) {
	order := []types.AuthenticationMode{types.AuthenticationModeConfigMap, types.AuthenticationModeApiAndConfigMap, types.AuthenticationModeApi}
	const path = "accessConfig.authenticationMode"
	have, want := slices.Index(order, from), slices.Index(order, a.mode())
	if want < have {
		a.find(Blocker, checkImmutable, path, "put the old value back", "EKS cannot take it back from %s to %s", from, a.mode())
		return
	}
	if have == 0 && want > 0 {
		change := Change{Title: "Turn on access entries", OneWay: true, Fields: []Field{{path, string(from), string(order[1])}}}
		a.add(EnableAccessEntries.New(theCluster, spec.Settings{AccessConfig: spec.AccessConfig{AuthenticationMode: order[1]}}, change))
	}
	if have < 2 && want == 2 {
		change := Change{Title: "Turn off aws-auth", OneWay: true, Fields: []Field{{path, string(order[1]), string(order[2])}}}
		a.add(DisableAwsAuth.New(theCluster, a.checkMigration(), change))
	}
}
