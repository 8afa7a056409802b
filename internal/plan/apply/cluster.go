package apply

import (
	"cmp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	checkImmutable = "immutable-field"
	checkLockOut   = "lock-out"
	checkAuthMode  = "authentication-mode"
)

// createHints say how to do without a field that a new cluster needs.
var createHints = map[string]string{
	"roleArn":                      "; with iam: {}, eksflow creates the role",
	"resourcesVpcConfig.subnetIds": "; with network: {}, eksflow creates the subnets",
}

func (a *planner) checkCreatable() error {
	var ps strict.Problems
	if file := a.Spec; !a.live.Exists {
		for path, missing := range map[string]bool{
			"version": a.target == 0, "roleArn": file.RoleARN == "",
			"resourcesVpcConfig.subnetIds": file.ResourcesVpcConfig.SubnetIDs == nil && file.Network == nil,
		} {
			if missing {
				ps.Add(path, "is missing, and is needed because there is no cluster %s in %s yet%s",
					file.Name, file.Region, createHints[path])
			}
		}
		slices.SortFunc(ps, func(x, y strict.Problem) int { return cmp.Compare(x.Path, y.Path) })
		if err := upgrade.ValidateTarget(file.Version, a.live.State).Err(); err != nil && file.Version != 0 {
			return problem.New(problem.BadInput, "%v", err)
		}
	}
	for _, group := range a.Spec.NodeGroups {
		if group.NodeRole == "" && a.liveGroup(group.Name) == nil {
			ps.Add("nodeGroups."+group.Name+".nodeRole", "is missing, and is needed to create the group")
		}
	}
	if err := ps.Err(); err != nil {
		return problem.New(problem.BadInput, "%v", err)
	}
	return nil
}

// withAutoMode sets storage and load balancing to follow compute, since EKS requires all three in one request.
func withAutoMode(s api.ClusterSettings) api.ClusterSettings {
	s.StorageConfig.BlockStorage.Enabled = s.ComputeConfig.Enabled
	s.KubernetesNetworkConfig.ElasticLoadBalancing.Enabled = s.ComputeConfig.Enabled
	return s
}

// finalSettings returns the cluster's settings once the plan is carried out.
func (a *planner) finalSettings() api.ClusterSettings {
	s := plan.Overlay(a.live.Cluster.Spec, withAutoMode(a.Spec.ClusterSettings))
	if !a.live.Exists {
		s.AccessConfig.AuthenticationMode = cmp.Or(s.AccessConfig.AuthenticationMode,
			types.AuthenticationModeApiAndConfigMap)
		if ptr.Deref(s.ComputeConfig.Enabled, false) {
			s.BootstrapSelfManagedAddons = cmp.Or(s.BootstrapSelfManagedAddons, new(false))
		}
	}
	for i := range s.EncryptionConfig {
		s.EncryptionConfig[i].Resources = []string{"secrets"} // The only resource that EKS takes.
	}
	return s
}

func (a *planner) authMode() types.AuthenticationMode {
	return a.finalSettings().AccessConfig.AuthenticationMode
}

func (a *planner) planCluster() {
	end := a.finalSettings()
	live := a.live.Cluster.Spec
	if ptr.Deref(end.ComputeConfig.Enabled, false) && a.authMode() == types.AuthenticationModeConfigMap {
		a.Findingf(api.SeverityBlocker, checkAuthMode, "computeConfig.enabled",
			"set accessConfig.authenticationMode to API_AND_CONFIG_MAP", "Auto Mode needs access entries")
	}
	if !a.live.Exists {
		// These default to true, so a false must show in the plan and count in its hash.
		standard := api.ClusterSettings{BootstrapSelfManagedAddons: new(true)}
		standard.ResourcesVpcConfig.EndpointPublicAccess = new(true)
		standard.AccessConfig.BootstrapClusterCreatorAdminPermissions = new(true)
		change := api.Change{Title: "Create cluster " + a.Spec.Name + " on " + a.target.String()}
		a.Add(plan.CreateCluster.New(plan.ThisCluster,
			plan.CreateClusterIntent{Version: a.target, ClusterSettings: end},
			plan.WithFields(change, plan.SettingsDiff(end, standard), plan.MaxFields)))
		return
	}
	a.checkImmutable(end, live)
	a.planAuthMode(live.AccessConfig.AuthenticationMode)

	// EKS accepts only one kind of change in a call.
	kind := plan.ConfigureCluster
	update := func(setting string, change api.Change, want api.ClusterSettings) {
		if fields := plan.SettingsDiff(want, live); len(fields) > 0 {
			a.Add(kind.New(plan.ThisCluster, want, plan.WithFields(change, fields, plan.MaxFields), setting))
		}
	}
	vpc := end.ResourcesVpcConfig
	update("deletion-protection", api.Change{Title: "Change the cluster's deletion protection"}, api.ClusterSettings{
		DeletionProtection: end.DeletionProtection,
	})
	update("logging", api.Change{Title: "Change the cluster's logging"}, api.ClusterSettings{Logging: a.Spec.Logging})
	update("upgrade-policy", api.Change{Title: "Change the cluster's upgrade policy"},
		api.ClusterSettings{UpgradePolicy: end.UpgradePolicy})
	update("network", api.Change{Title: "Change the cluster's subnets and security groups"},
		api.ClusterSettings{
			ResourcesVpcConfig: api.VpcConfig{SubnetIDs: vpc.SubnetIDs, SecurityGroupIDs: vpc.SecurityGroupIDs},
		})
	if len(live.EncryptionConfig) == 0 {
		update("encryption", api.Change{Title: "Encrypt the cluster with a KMS key", OneWay: true},
			api.ClusterSettings{EncryptionConfig: end.EncryptionConfig})
	}
	auto := end.ComputeConfig
	if !ptr.Deref(auto.Enabled, false) {
		auto = api.ComputeConfig{Enabled: auto.Enabled}
	}
	update("auto-mode", api.Change{Title: "Change Auto Mode", Disruptive: ptr.Deref(live.ComputeConfig.Enabled, false)},
		withAutoMode(api.ClusterSettings{ComputeConfig: auto}))

	endpoint := api.VpcConfig{
		EndpointPublicAccess: vpc.EndpointPublicAccess, EndpointPrivateAccess: vpc.EndpointPrivateAccess,
	}
	if ptr.Deref(vpc.EndpointPublicAccess, true) {
		endpoint.PublicAccessCidrs = vpc.PublicAccessCidrs
	}
	closing := restrictsEndpoint(live.ResourcesVpcConfig, vpc)
	if closing {
		kind = plan.RestrictEndpoint
		a.Findingf(api.SeverityWarning, checkLockOut, "resourcesVpcConfig",
			"make sure that the worker can still reach it; if not, open the endpoint again with the aws CLI",
			"this narrows who can reach the Kubernetes endpoint, so it is done last")
	}
	update("endpoint", api.Change{Title: "Change the cluster's endpoint access", Disruptive: closing},
		api.ClusterSettings{ResourcesVpcConfig: endpoint})
	a.planTags(plan.ThisCluster, a.live.Cluster.ARN, a.Spec.Tags, a.live.Cluster.Tags)
}

// restrictsEndpoint reports whether the change removes any access to the Kubernetes endpoint.
func restrictsEndpoint(from, to api.VpcConfig) bool {
	wasPublic := ptr.Deref(from.EndpointPublicAccess, true)
	return wasPublic && !ptr.Deref(to.EndpointPublicAccess, true) ||
		ptr.Deref(from.EndpointPrivateAccess, false) && !ptr.Deref(to.EndpointPrivateAccess, false) ||
		wasPublic && !slices.Contains(to.PublicAccessCidrs, "0.0.0.0/0") &&
			!containsAll(to.PublicAccessCidrs, from.PublicAccessCidrs)
}

func containsAll(all, some []string) bool {
	return !slices.ContainsFunc(some, func(s string) bool { return !slices.Contains(all, s) })
}

func (a *planner) checkImmutable(end, live api.ClusterSettings) {
	fixed := api.ClusterSettings{RoleARN: end.RoleARN, KubernetesNetworkConfig: end.KubernetesNetworkConfig}
	fixed.KubernetesNetworkConfig.ElasticLoadBalancing = api.Toggle{}
	if len(live.EncryptionConfig) > 0 {
		fixed.EncryptionConfig = end.EncryptionConfig
	}
	if ptr.Deref(live.ComputeConfig.Enabled, false) && live.ComputeConfig.NodeRoleARN != "" {
		fixed.ComputeConfig.NodeRoleARN = end.ComputeConfig.NodeRoleARN
	}
	for _, f := range plan.Diff(fixed, live) {
		a.Findingf(api.SeverityBlocker, checkImmutable, f.Path,
			"put the old value back; eksflow never replaces a cluster",
			"EKS cannot change it from %s to %s", f.From, f.To)
	}
}

// planAuthMode changes the authentication mode one step at a time, and only forward.
func (a *planner) planAuthMode(from types.AuthenticationMode) {
	order := []types.AuthenticationMode{
		types.AuthenticationModeConfigMap, types.AuthenticationModeApiAndConfigMap, types.AuthenticationModeApi,
	}
	const path = "accessConfig.authenticationMode"
	have := slices.Index(order, from)
	want := slices.Index(order, a.authMode())
	if want < have {
		a.Findingf(api.SeverityBlocker, checkImmutable, path, "put the old value back",
			"EKS cannot take it back from %s to %s", from, a.authMode())
		return
	}
	if have == 0 && want > 0 {
		change := api.Change{
			Title: "Turn on access entries", OneWay: true,
			Fields: []api.FieldChange{{Path: path, From: string(from), To: string(order[1])}},
		}
		a.Add(plan.EnableAccessEntries.New(plan.ThisCluster,
			api.ClusterSettings{AccessConfig: api.AccessConfig{AuthenticationMode: order[1]}}, change))
	}
	if have < 2 && want == 2 {
		change := api.Change{
			Title: "Turn off aws-auth", OneWay: true,
			Fields: []api.FieldChange{{Path: path, From: string(order[1]), To: string(order[2])}},
		}
		a.Add(plan.DisableAwsAuth.New(plan.ThisCluster, a.checkMigration(), change))
	}
}
