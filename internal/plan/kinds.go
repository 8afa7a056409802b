package plan

import "github.com/eksflow/eksflow/workflows/api"

// The kinds of action on a cluster's settings and access. Their names are in the plan's hash, and in JSON output.
const (
	CreateCluster       KindOf[CreateClusterIntent]  = "cluster.create"
	EnableAccessEntries KindOf[api.ClusterSettings]  = "cluster.enable-access-entries"
	ConfigureCluster    KindOf[api.ClusterSettings]  = "cluster.configure"
	DisableAwsAuth      KindOf[DisableAwsAuthIntent] = "cluster.disable-aws-auth"
	// RestrictEndpoint may cut off the worker's access to Kubernetes.
	RestrictEndpoint KindOf[api.ClusterSettings] = "cluster.restrict-endpoint"
	TagResource      KindOf[TagIntent]           = "resource.tag"
	// DeleteFailed deletes a resource that an earlier run failed to create, so that it can be created again.
	DeleteFailed KindOf[DeleteIntent] = "resource.delete-failed"

	PutAccessEntry    KindOf[api.AccessEntry]      = "access-entry.put"
	DeleteAccessEntry KindOf[string]               = "access-entry.delete"
	MergeMappings     KindOf[[]api.AwsAuthMapping] = "aws-auth.merge"
	RemoveMappings    KindOf[[]string]             = "aws-auth.remove"
	PutPodIdentity    KindOf[api.PodIdentity]      = "pod-identity.put"
	DeletePodIdentity KindOf[string]               = "pod-identity.delete"
)

// The kinds of action on compute and add-ons.
const (
	CreateNodeGroup      KindOf[NewNodeGroup]       = "nodegroup.create"
	ConfigureNodeGroup   KindOf[api.NodeGroup]      = "nodegroup.configure"
	RetireNodeGroup      KindOf[Retirement]         = "nodegroup.retire"
	CreateFargateProfile KindOf[api.FargateProfile] = "fargate-profile.create"
	DeleteFargateProfile KindOf[DeleteIntent]       = "fargate-profile.delete"
	MoveCoreDNS          KindOf[struct{}]           = "coredns.move-to-fargate"
	// InstallNetworkAddon is for an add-on that nodes need to become Ready.
	InstallNetworkAddon KindOf[api.Addon]     = "addon.install-networking"
	InstallAddon        KindOf[api.Addon]     = "addon.install"
	ConfigureAddon      KindOf[VersionUpdate] = "addon.configure"
	DeleteAddon         KindOf[DeleteIntent]  = "addon.delete"
)

// The kinds of action on manifests, patches and releases.
const (
	ApplyManifest KindOf[ItemIntent] = "manifest.apply"
	ApplyPatch    KindOf[ItemIntent] = "patch.apply"
	// RecheckPatch applies a patch again if another action of the run has undone it.
	RecheckPatch  KindOf[ItemIntent]  = "patch.recheck"
	DeployRelease KindOf[ItemIntent]  = "release.deploy"
	RemoveItem    KindOf[ItemRemoval] = "item.remove"
)

// The kinds of action in a hop.
const (
	UpdateControlPlane  KindOf[VersionUpdate] = "control-plane.move"
	UpdateAddon         KindOf[VersionUpdate] = "addon.update"
	RollNodeGroup       KindOf[VersionUpdate] = "nodegroup.roll"
	ReplaceNodeGroup    KindOf[VersionUpdate] = "nodegroup.replace"
	RollScalingGroup    KindOf[VersionUpdate] = "autoscaling-group.roll"
	RecreateFargatePods KindOf[VersionUpdate] = "fargate-pods.recreate"
)

// RunFleetStage is a fleet's only kind of action. Each of its clusters has a plan of its own.
const RunFleetStage KindOf[FleetStage] = "fleet.stage"
