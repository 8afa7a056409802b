// Package scenario describes a sandbox: its initial state, its behaviour and its injected faults. It is the format of
// the scenario file and of the sandbox's control API.
package scenario

// Scenario is the content of a scenario file. Every field is optional.
type Scenario struct {
	// Seed fixes every random choice: which calls a fault hits, list order and jitter.
	Seed uint64 `json:"seed,omitempty" yaml:"seed"`
	// ReuseAPIServers gives the API server of a cluster that the control API removes to a later cluster of the same
	// version, with its data reset. It saves a test suite seconds of CPU for each cluster.
	ReuseAPIServers bool `json:"reuseApiServers,omitempty" yaml:"reuseApiServers"`
	// Behavior is the default for every cluster.
	Behavior Behavior `json:"behavior,omitzero" yaml:"behavior"`
	// Versions replaces the support calendar.
	Versions []Version `json:"versions,omitempty" yaml:"versions"`
	// Addons adds to the add-on catalogue, replacing entries of the same name.
	Addons   []CatalogAddon `json:"addons,omitempty" yaml:"addons"`
	Clusters []Cluster      `json:"clusters,omitempty" yaml:"clusters"`
	Roles    []Role         `json:"roles,omitempty" yaml:"roles"`
	Existing Existing       `json:"existing,omitzero" yaml:"existing"`
	// EmptyAccounts have no default VPC, and nothing of Existing.
	EmptyAccounts []Account `json:"emptyAccounts,omitempty" yaml:"emptyAccounts"`
	Faults        []Fault   `json:"faults,omitempty" yaml:"faults"`
}

// Role restricts how a role is assumed. A role that is not listed has no restrictions.
type Role struct {
	ARN string `json:"arn" yaml:"arn"`
	// ExternalID, if set, is what AssumeRole must give.
	ExternalID string `json:"externalId,omitempty" yaml:"externalId"`
	// SessionLifetime cuts sessions short, even below the 15 minutes that STS allows.
	SessionLifetime Duration `json:"sessionLifetime,omitzero" yaml:"sessionLifetime"`
}

// Behavior holds durations and each point on which sources about EKS disagree.
// A field that is left out keeps its default.
type Behavior struct {
	// Operations take at least this long, and longer if the real work does.
	ControlPlane *Duration `json:"controlPlane,omitempty" yaml:"controlPlane"`
	NodeGroup    *Duration `json:"nodeGroup,omitempty" yaml:"nodeGroup"`
	Addon        *Duration `json:"addon,omitempty" yaml:"addon"`
	Config       *Duration `json:"config,omitempty" yaml:"config"`
	Fargate      *Duration `json:"fargate,omitempty" yaml:"fargate"`
	// InsightsRefresh is how long a refresh takes. Unset, it is Addon.
	InsightsRefresh *Duration `json:"insightsRefresh,omitempty" yaml:"insightsRefresh"`
	// NodeBoot is how long an instance takes from its launch until it is a Ready node.
	NodeBoot *Duration `json:"nodeBoot,omitempty" yaml:"nodeBoot"`
	// PodShutdown is how long a running pod takes to stop once it is deleted, within its grace period.
	PodShutdown *Duration `json:"podShutdown,omitempty" yaml:"podShutdown"`
	// TerminationDelay is how long a managed roll waits between draining a node and terminating it.
	TerminationDelay *Duration `json:"terminationDelay,omitempty" yaml:"terminationDelay"`
	// ScaleDownStep is how long a managed roll takes, at its end, to give up each node that it scaled up by.
	ScaleDownStep *Duration `json:"scaleDownStep,omitempty" yaml:"scaleDownStep"`
	// Jitter is the largest share by which an operation's duration is made longer or shorter.
	Jitter *float64 `json:"jitter,omitempty" yaml:"jitter"`
	// StatusLag is how long a resource still reads ACTIVE after an update began.
	StatusLag *Duration `json:"statusLag,omitempty" yaml:"statusLag"`
	// BusyAfterUpdate is how long writes get 409 after a Successful control
	// plane update, while no running update is listed.
	BusyAfterUpdate *Duration `json:"busyAfterUpdate,omitempty" yaml:"busyAfterUpdate"`
	// DrainTimeout is how long evictions from a node may fail before PodEvictionFailure.
	DrainTimeout *Duration `json:"drainTimeout,omitempty" yaml:"drainTimeout"`
	// ControllerDelay is how long a simulated controller waits after seeing a deletion before it acts.
	ControllerDelay *Duration `json:"controllerDelay,omitempty" yaml:"controllerDelay"`
	// TokenLifetime is the age at which a Kubernetes login token is refused.
	TokenLifetime *Duration `json:"tokenLifetime,omitempty" yaml:"tokenLifetime"`
	// PageSize caps every page of a list.
	PageSize *int `json:"pageSize,omitempty" yaml:"pageSize"`
	// MaxNodeSkew is how many minors node groups may lag the version that the
	// control plane moves to. 1 means that they must match it before it moves.
	MaxNodeSkew *int `json:"maxNodeSkew,omitempty" yaml:"maxNodeSkew"`
	// ReplayTokens says whether a repeated clientRequestToken returns the first result.
	ReplayTokens *bool `json:"replayTokens,omitempty" yaml:"replayTokens"`
	// NodeGroupsSkipMinors says whether one update may move a node group by several minors.
	NodeGroupsSkipMinors *bool `json:"nodeGroupsSkipMinors,omitempty" yaml:"nodeGroupsSkipMinors"`
	// VPCCNIOneMinor says whether vpc-cni may move only one minor per update.
	VPCCNIOneMinor *bool `json:"vpcCniOneMinor,omitempty" yaml:"vpcCniOneMinor"`
	// CoreDNSEC2Annotation gives a new cluster's CoreDNS the old annotation that keeps it off Fargate.
	CoreDNSEC2Annotation *bool `json:"coreDnsEc2Annotation,omitempty" yaml:"coreDnsEc2Annotation"`
	// NotFoundAsClientError reports a missing cluster as ClientException, not 404.
	NotFoundAsClientError *bool `json:"notFoundAsClientError,omitempty" yaml:"notFoundAsClientError"`
	// InsightsBlockUpgrade says whether an upgrade insight in ERROR blocks an upgrade that is not forced.
	InsightsBlockUpgrade *bool `json:"insightsBlockUpgrade,omitempty" yaml:"insightsBlockUpgrade"`
	// RollbackWindow is how long after an upgrade it can be rolled back.
	RollbackWindow *Duration `json:"rollbackWindow,omitempty" yaml:"rollbackWindow"`
	// NodeGroupsGoBack says whether an update may lower a node group by one minor.
	NodeGroupsGoBack *bool `json:"nodeGroupsGoBack,omitempty" yaml:"nodeGroupsGoBack"`
	// FreeAddresses is how many addresses each of a cluster's subnets has left, unless moto knows the subnet.
	FreeAddresses *int `json:"freeAddresses,omitempty" yaml:"freeAddresses"`
	// NATGateway is how long a NAT gateway takes to become available, and to be deleted.
	NATGateway *Duration `json:"natGateway,omitempty" yaml:"natGateway"`
	// RolePropagation is how long a new role is unknown to EKS.
	RolePropagation *Duration `json:"rolePropagation,omitempty" yaml:"rolePropagation"`
	// EC2Propagation is how long a new VPC, or a new part of one, is unknown to other calls.
	EC2Propagation *Duration `json:"ec2Propagation,omitempty" yaml:"ec2Propagation"`
}

// Version is one row of the support calendar.
type Version struct {
	Version string `json:"version" yaml:"version"`
	// Status is STANDARD_SUPPORT, EXTENDED_SUPPORT or UNSUPPORTED.
	Status       string `json:"status" yaml:"status"`
	StandardEnds string `json:"standardEnds,omitempty" yaml:"standardEnds"`
	ExtendedEnds string `json:"extendedEnds,omitempty" yaml:"extendedEnds"`
}

// CatalogAddon is an add-on that EKS offers.
type CatalogAddon struct {
	Name     string           `json:"name" yaml:"name"`
	Versions []CatalogVersion `json:"versions" yaml:"versions"`
}

// CatalogVersion is one build of an add-on.
type CatalogVersion struct {
	Version string `json:"version" yaml:"version"`
	// Kubernetes lists the minors that it runs on, and DefaultFor those whose default it is.
	Kubernetes []string `json:"kubernetes" yaml:"kubernetes"`
	DefaultFor []string `json:"defaultFor,omitempty" yaml:"defaultFor"`
}

// Cluster is a cluster that exists from the start, ACTIVE and with its nodes Ready.
type Cluster struct {
	Name    string `json:"name" yaml:"name"`
	Region  string `json:"region,omitempty" yaml:"region"`
	Version string `json:"version" yaml:"version"`
	// Light runs no Kubernetes of its own: its endpoint forwards to the one API server that all light clusters of its
	// version share.
	Light bool `json:"light,omitempty" yaml:"light"`
	// WatchCache gives the API server a watch cache, as on EKS. Without one it starts sooner, but reads every pod to
	// list those of one node.
	WatchCache bool `json:"watchCache,omitempty" yaml:"watchCache"`
	// AuthenticationMode defaults to API_AND_CONFIG_MAP.
	AuthenticationMode string `json:"authenticationMode,omitempty" yaml:"authenticationMode"`
	// Creator is the IAM ARN with administrator access. It defaults to the identity in DIR/env.
	Creator string `json:"creator,omitempty" yaml:"creator"`
	// Tags may include those that only AWS can set, such as aws:cloudformation:stack-name.
	Tags map[string]string `json:"tags,omitempty" yaml:"tags"`
	// SupportType is the upgrade policy: STANDARD, or by default EXTENDED.
	SupportType       string             `json:"supportType,omitempty" yaml:"supportType"`
	NodeGroups        []NodeGroup        `json:"nodeGroups,omitempty" yaml:"nodeGroups"`
	AutoScalingGroups []AutoScalingGroup `json:"autoScalingGroups,omitempty" yaml:"autoScalingGroups"`
	FargateProfiles   []FargateProfile   `json:"fargateProfiles,omitempty" yaml:"fargateProfiles"`
	// Capacity applies once the starting instances have launched.
	Capacity Capacity `json:"capacity,omitzero" yaml:"capacity"`
	// AutoMode switches Auto Mode on, with one node.
	AutoMode bool    `json:"autoMode,omitempty" yaml:"autoMode"`
	Addons   []Addon `json:"addons,omitempty" yaml:"addons"`
	// SelfManagedAddons makes vpc-cni, kube-proxy and coredns plain workloads even
	// if Addons lists them, which then sets their versions. Unlisted ones always are.
	SelfManagedAddons bool `json:"selfManagedAddons,omitempty" yaml:"selfManagedAddons"`
	// Insights appear from the start, in addition to those that the sandbox computes.
	Insights Insights `json:"insights,omitempty" yaml:"insights"`
	// Manifests is YAML that is applied once the nodes are Ready.
	Manifests string   `json:"manifests,omitempty" yaml:"manifests"`
	Behavior  Behavior `json:"behavior,omitzero" yaml:"behavior"`
}

// NodeGroup is a managed node group of a starting cluster.
type NodeGroup struct {
	Name string `json:"name" yaml:"name"`
	// Version defaults to the cluster's.
	Version string `json:"version,omitempty" yaml:"version"`
	Size    int    `json:"size" yaml:"size"`
	AMIType string `json:"amiType,omitempty" yaml:"amiType"`
	// ReleaseVersion defaults to a release from November 2025, or else the minor's first.
	ReleaseVersion string `json:"releaseVersion,omitempty" yaml:"releaseVersion"`
	// LaunchTemplate gives the group a launch template with versions 1 and 2, on version 1.
	LaunchTemplate bool `json:"launchTemplate,omitempty" yaml:"launchTemplate"`
	// UserData is plain text for both versions of the launch template, which it implies.
	UserData string `json:"userData,omitempty" yaml:"userData"`
	// Zones are those of the group's subnets, among a, b and c. They default to a and b.
	Zones []string `json:"zones,omitempty" yaml:"zones"`
	// UpdateConfig defaults to one node at a time, as in EKS.
	UpdateConfig UpdateConfig `json:"updateConfig,omitzero" yaml:"updateConfig"`
}

// UpdateConfig is how a managed node group rolls.
type UpdateConfig struct {
	MaxUnavailable int `json:"maxUnavailable,omitempty" yaml:"maxUnavailable"`
	Percentage     int `json:"maxUnavailablePercentage,omitempty" yaml:"maxUnavailablePercentage"`
	// Strategy is MINIMAL, or by default DEFAULT.
	Strategy string `json:"updateStrategy,omitempty" yaml:"updateStrategy"`
}

// AutoScalingGroup is a self-managed group of a starting cluster. Its instances
// are on version 1 of its launch template.
type AutoScalingGroup struct {
	// Name is unique in the account and region.
	Name string `json:"name" yaml:"name"`
	// Version is the minor of its image. It defaults to the cluster's.
	Version string `json:"version,omitempty" yaml:"version"`
	// Size is the minimum, the maximum and the desired capacity.
	Size int `json:"size" yaml:"size"`
	// CustomAMI replaces EKS's image with acme-node-MINOR, and adds a version 2 with the next minor.
	CustomAMI bool `json:"customAmi,omitempty" yaml:"customAmi"`
	// LaunchTemplateVersion is what the group refers to: 1 by default, $Latest or $Default.
	LaunchTemplateVersion string `json:"launchTemplateVersion,omitempty" yaml:"launchTemplateVersion"`
	// Zones are among a, b and c. They default to a alone.
	Zones []string `json:"zones,omitempty" yaml:"zones"`
	// WarmPool is the minimum size of a warm pool, which starts with that many instances of version 1.
	WarmPool int `json:"warmPool,omitempty" yaml:"warmPool"`
	// Tags are added to kubernetes.io/cluster/NAME=owned.
	Tags map[string]string `json:"tags,omitempty" yaml:"tags"`
}

// FargateProfile is a Fargate profile of a starting cluster.
type FargateProfile struct {
	Name       string   `json:"name" yaml:"name"`
	Namespaces []string `json:"namespaces" yaml:"namespaces"`
}

// Insights are the insights injected into one cluster.
type Insights []Insight

// Insight is an injected insight.
type Insight struct {
	Name string `json:"name" yaml:"name"`
	// Category defaults to UPGRADE_READINESS.
	Category string `json:"category,omitempty" yaml:"category"`
	// KubernetesVersion defaults to the minor that an upgrade or rollback would move to.
	KubernetesVersion string `json:"kubernetesVersion,omitempty" yaml:"kubernetesVersion"`
	// Status is PASSING, WARNING, ERROR or UNKNOWN.
	Status         string `json:"status" yaml:"status"`
	Reason         string `json:"reason,omitempty" yaml:"reason"`
	Recommendation string `json:"recommendation,omitempty" yaml:"recommendation"`
}

// Addon is a managed add-on of a starting cluster.
type Addon struct {
	Name string `json:"name" yaml:"name"`
	// Version defaults to the default for the cluster's version.
	Version               string `json:"version,omitempty" yaml:"version"`
	ConfigurationValues   string `json:"configurationValues,omitempty" yaml:"configurationValues"`
	ServiceAccountRoleARN string `json:"serviceAccountRoleArn,omitempty" yaml:"serviceAccountRoleArn"`
}

// SelfManagedNodes are nodes that EKS does not manage. They join if their role is mapped as a node.
type SelfManagedNodes struct {
	RoleARN string `json:"roleArn"`
	Count   int    `json:"count"`
}
