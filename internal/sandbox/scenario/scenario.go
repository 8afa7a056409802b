// Package scenario describes a sandbox: what it starts with, how it behaves
// and what goes wrong in it. It is the format of the scenario file and of the
// sandbox's control API.
package scenario

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Duration is written as text, such as "1.5s".
type Duration = metav1.Duration

// Scenario is the content of a scenario file. Every field is optional.
type Scenario struct {
	// Seed fixes every random choice: which calls a fault hits, list order and jitter.
	Seed uint64 `json:"seed,omitempty"`
	// Behavior is the default for every cluster.
	Behavior Behavior `json:"behavior,omitzero"`
	// Versions replaces the support calendar.
	Versions []Version `json:"versions,omitempty"`
	// Addons adds to the add-on catalogue, replacing entries of the same name.
	Addons   []CatalogAddon `json:"addons,omitempty"`
	Clusters []Cluster      `json:"clusters,omitempty"`
	Roles    []Role         `json:"roles,omitempty"`
	Existing Existing       `json:"existing,omitzero"`
	Faults   []Fault        `json:"faults,omitempty"`
}

// Role sets the terms on which a role is assumed. One that is not listed has none.
type Role struct {
	ARN string `json:"arn"`
	// ExternalID, if set, is what AssumeRole must give.
	ExternalID string `json:"externalId,omitempty"`
	// SessionLifetime cuts sessions short, even below the 15 minutes that STS allows.
	SessionLifetime Duration `json:"sessionLifetime,omitzero"`
}

// Behavior holds durations and each point on which sources about EKS disagree.
// A field that is left out keeps its default.
type Behavior struct {
	// Operations take at least this long, and longer if the real work does.
	ControlPlane *Duration `json:"controlPlane,omitempty"`
	NodeGroup    *Duration `json:"nodeGroup,omitempty"`
	Addon        *Duration `json:"addon,omitempty"`
	Config       *Duration `json:"config,omitempty"`
	Fargate      *Duration `json:"fargate,omitempty"`
	// InsightsRefresh is how long a refresh takes. Unset, it is Addon.
	InsightsRefresh *Duration `json:"insightsRefresh,omitempty"`
	// Jitter is the largest share by which an operation's duration is made longer or shorter.
	Jitter *float64 `json:"jitter,omitempty"`
	// StatusLag is how long a resource still reads ACTIVE after an update began.
	StatusLag *Duration `json:"statusLag,omitempty"`
	// BusyAfterUpdate is how long writes get 409 after a Successful control
	// plane update, while no running update is listed.
	BusyAfterUpdate *Duration `json:"busyAfterUpdate,omitempty"`
	// DrainTimeout is how long a node may resist eviction before PodEvictionFailure.
	DrainTimeout *Duration `json:"drainTimeout,omitempty"`
	// ControllerDelay is how long a simulated controller waits after seeing a deletion before it acts.
	ControllerDelay *Duration `json:"controllerDelay,omitempty"`
	// TokenLifetime is the age at which a Kubernetes login token is refused.
	TokenLifetime *Duration `json:"tokenLifetime,omitempty"`
	// PageSize caps every page of a list.
	PageSize *int `json:"pageSize,omitempty"`
	// MaxNodeSkew is how many minors node groups may lag the version that the
	// control plane moves to. 1 means that they must match it before it moves.
	MaxNodeSkew *int `json:"maxNodeSkew,omitempty"`
	// ReplayTokens says whether a repeated clientRequestToken returns the first result.
	ReplayTokens *bool `json:"replayTokens,omitempty"`
	// NodeGroupsSkipMinors says whether one update may move a node group by several minors.
	NodeGroupsSkipMinors *bool `json:"nodeGroupsSkipMinors,omitempty"`
	// VPCCNIOneMinor says whether vpc-cni may move only one minor per update.
	VPCCNIOneMinor *bool `json:"vpcCniOneMinor,omitempty"`
	// CoreDNSEC2Annotation gives a new cluster's CoreDNS the old annotation that keeps it off Fargate.
	CoreDNSEC2Annotation *bool `json:"coreDnsEc2Annotation,omitempty"`
	// NotFoundAsClientError reports a missing cluster as ClientException, not 404.
	NotFoundAsClientError *bool `json:"notFoundAsClientError,omitempty"`
	// InsightsBlockUpgrade says whether an upgrade insight in ERROR blocks an upgrade that is not forced.
	InsightsBlockUpgrade *bool `json:"insightsBlockUpgrade,omitempty"`
	// RollbackWindow is how long after an upgrade it can be rolled back.
	RollbackWindow *Duration `json:"rollbackWindow,omitempty"`
	// NodeGroupsGoBack says whether an update may lower a node group by one minor.
	NodeGroupsGoBack *bool `json:"nodeGroupsGoBack,omitempty"`
	// FreeAddresses is how many addresses each of a cluster's subnets has left, unless moto knows the subnet.
	FreeAddresses *int `json:"freeAddresses,omitempty"`
}

// Version is one row of the support calendar.
type Version struct {
	Version string `json:"version"`
	// Status is STANDARD_SUPPORT, EXTENDED_SUPPORT or UNSUPPORTED.
	Status       string `json:"status"`
	StandardEnds string `json:"standardEnds,omitempty"`
	ExtendedEnds string `json:"extendedEnds,omitempty"`
}

// CatalogAddon is an add-on that EKS offers.
type CatalogAddon struct {
	Name     string           `json:"name"`
	Versions []CatalogVersion `json:"versions"`
}

// CatalogVersion is one build of an add-on.
type CatalogVersion struct {
	Version string `json:"version"`
	// Kubernetes lists the minors that it runs on, and DefaultFor those whose default it is.
	Kubernetes []string `json:"kubernetes"`
	DefaultFor []string `json:"defaultFor,omitempty"`
}

// Cluster is a cluster that exists from the start, ACTIVE and with its nodes Ready.
type Cluster struct {
	Name    string `json:"name"`
	Region  string `json:"region,omitempty"`
	Version string `json:"version"`
	// Light runs no Kubernetes of its own: its endpoint leads to the one API server
	// that all light clusters of its version share.
	Light bool `json:"light,omitempty"`
	// AuthenticationMode defaults to API_AND_CONFIG_MAP.
	AuthenticationMode string `json:"authenticationMode,omitempty"`
	// Creator is the IAM ARN with administrator access. It defaults to the identity in DIR/env.
	Creator string `json:"creator,omitempty"`
	// Tags may include those that only AWS can set, such as aws:cloudformation:stack-name.
	Tags map[string]string `json:"tags,omitempty"`
	// SupportType is the upgrade policy: STANDARD, or by default EXTENDED.
	SupportType       string             `json:"supportType,omitempty"`
	NodeGroups        []NodeGroup        `json:"nodeGroups,omitempty"`
	AutoScalingGroups []AutoScalingGroup `json:"autoScalingGroups,omitempty"`
	FargateProfiles   []FargateProfile   `json:"fargateProfiles,omitempty"`
	// AutoMode switches Auto Mode on, with one node.
	AutoMode bool    `json:"autoMode,omitempty"`
	Addons   []Addon `json:"addons,omitempty"`
	// SelfManagedAddons makes vpc-cni, kube-proxy and coredns plain workloads even
	// if Addons lists them, which then sets their versions. Unlisted ones always are.
	SelfManagedAddons bool `json:"selfManagedAddons,omitempty"`
	// Insights show from the start, beside those that the sandbox computes.
	Insights Insights `json:"insights,omitempty"`
	// Manifests is YAML that is applied once the nodes are Ready.
	Manifests string   `json:"manifests,omitempty"`
	Behavior  Behavior `json:"behavior,omitzero"`
}

// NodeGroup is a managed node group of a starting cluster.
type NodeGroup struct {
	Name string `json:"name"`
	// Version defaults to the cluster's.
	Version string `json:"version,omitempty"`
	Size    int    `json:"size"`
	AMIType string `json:"amiType,omitempty"`
	// LaunchTemplate gives the group a launch template with versions 1 and 2, on version 1.
	LaunchTemplate bool `json:"launchTemplate,omitempty"`
	// UserData is plain text for both versions of the launch template, which it implies.
	UserData string `json:"userData,omitempty"`
	// Zones are those of the group's subnets, among a, b and c. They default to a and b.
	Zones []string `json:"zones,omitempty"`
}

// AutoScalingGroup is a self-managed group of a starting cluster. Its instances
// are on version 1 of its launch template, which has the cluster's minor.
type AutoScalingGroup struct {
	// Name is unique in the account and region.
	Name string `json:"name"`
	// Size is the minimum, the maximum and the desired capacity.
	Size int `json:"size"`
	// CustomAMI replaces EKS's image with acme-node-MINOR, and adds a version 2 with the next minor.
	CustomAMI bool `json:"customAmi,omitempty"`
	// LaunchTemplateVersion is what the group refers to: 1 by default, $Latest or $Default.
	LaunchTemplateVersion string `json:"launchTemplateVersion,omitempty"`
	// Zones are among a, b and c. They default to a alone.
	Zones []string `json:"zones,omitempty"`
	// WarmPool is the minimum size of a warm pool, which starts with that many instances of version 1.
	WarmPool int `json:"warmPool,omitempty"`
	// Tags are added to kubernetes.io/cluster/NAME=owned.
	Tags map[string]string `json:"tags,omitempty"`
}

// FargateProfile is a Fargate profile of a starting cluster.
type FargateProfile struct {
	Name       string   `json:"name"`
	Namespaces []string `json:"namespaces"`
}

// Insights are the insights planted in one cluster.
type Insights []Insight

// Insight is a planted insight.
type Insight struct {
	Name string `json:"name"`
	// Category defaults to UPGRADE_READINESS.
	Category string `json:"category,omitempty"`
	// KubernetesVersion defaults to the minor that an upgrade or rollback would move to.
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`
	// Status is PASSING, WARNING, ERROR or UNKNOWN.
	Status         string `json:"status"`
	Reason         string `json:"reason,omitempty"`
	Recommendation string `json:"recommendation,omitempty"`
}

// Addon is a managed add-on of a starting cluster.
type Addon struct {
	Name string `json:"name"`
	// Version defaults to the default for the cluster's version.
	Version               string `json:"version,omitempty"`
	ConfigurationValues   string `json:"configurationValues,omitempty"`
	ServiceAccountRoleARN string `json:"serviceAccountRoleArn,omitempty"`
}

// SelfManagedNodes are machines that EKS does not know, which join if their role is mapped as a node.
type SelfManagedNodes struct {
	RoleARN string `json:"roleArn"`
	Count   int    `json:"count"`
}
