package eks

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/access"
	"github.com/eksflow/eksflow/internal/sandbox/autoscaling"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
)

// timestamp is sent as seconds since the epoch.
type timestamp struct{ time.Time }

func now() timestamp { return timestamp{time.Now()} }

func (t timestamp) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(t.UnixMilli())/1000, 'f', 3, 64), nil
}

// status is the state of a cluster or one of its resources.
type status string

const (
	creating     status = "CREATING"
	active       status = "ACTIVE"
	updating     status = "UPDATING"
	degraded     status = "DEGRADED"
	failed       status = "FAILED"
	createFailed status = "CREATE_FAILED"
	deleting     status = "DELETING"
	deleteFailed status = "DELETE_FAILED"
	updateFailed status = "UPDATE_FAILED"
)

type health struct {
	Issues []issue `json:"issues"`
}

func healthy() health { return health{Issues: []issue{}} }

// issue is a health issue, and the error of an operation.
type issue struct {
	Code        string   `json:"code"`
	Message     string   `json:"message"`
	ResourceIDs []string `json:"resourceIds,omitempty"`
}

func (i *issue) Error() string { return i.Code + ": " + i.Message }

// clusterSettings are the fields that CreateCluster takes and DescribeCluster returns.
type clusterSettings struct {
	Name               string             `json:"name"`
	Version            string             `json:"version"`
	RoleARN            string             `json:"roleArn"`
	VPC                vpcConfig          `json:"resourcesVpcConfig"`
	Network            networkConfig      `json:"kubernetesNetworkConfig"`
	Access             accessConfig       `json:"accessConfig"`
	UpgradePolicy      upgradePolicy      `json:"upgradePolicy"`
	DeletionProtection bool               `json:"deletionProtection"`
	Tags               map[string]string  `json:"tags,omitempty"`
	Logging            logging            `json:"logging"`
	Encryption         []encryptionConfig `json:"encryptionConfig,omitempty"`
	Compute            computeConfig      `json:"computeConfig"`
	Storage            storageConfig      `json:"storageConfig"`
	// ZonalShift has no effect here, and is only echoed.
	ZonalShift json.RawMessage `json:"zonalShiftConfig,omitempty"`
}

type clusterShape struct {
	clusterSettings
	ARN             string       `json:"arn"`
	CreatedAt       timestamp    `json:"createdAt"`
	Status          status       `json:"status"`
	PlatformVersion string       `json:"platformVersion"`
	Endpoint        string       `json:"endpoint,omitempty"`
	Authority       certificate  `json:"certificateAuthority"`
	Identity        oidcIdentity `json:"identity,omitzero"`
	Health          health       `json:"health"`
}

type certificate struct {
	Data []byte `json:"data,omitempty"`
}

type oidcIdentity struct {
	OIDC struct {
		Issuer string `json:"issuer"`
	} `json:"oidc"`
}

type vpcConfig struct {
	SubnetIDs         []string `json:"subnetIds"`
	SecurityGroupIDs  []string `json:"securityGroupIds"`
	PublicAccess      *bool    `json:"endpointPublicAccess"`
	PrivateAccess     bool     `json:"endpointPrivateAccess"`
	PublicAccessCIDRs []string `json:"publicAccessCidrs"`
	VPCID             string   `json:"vpcId"`
	ClusterGroupID    string   `json:"clusterSecurityGroupId"`
}

type networkConfig struct {
	ServiceIPv4CIDR string `json:"serviceIpv4Cidr,omitempty"`
	ServiceIPv6CIDR string `json:"serviceIpv6Cidr,omitempty"`
	LoadBalancing   toggle `json:"elasticLoadBalancing"`
	IPFamily        string `json:"ipFamily"`
}

type toggle struct {
	Enabled bool `json:"enabled"`
}

type computeConfig struct {
	Enabled     bool     `json:"enabled"`
	NodePools   []string `json:"nodePools"`
	NodeRoleARN string   `json:"nodeRoleArn,omitempty"`
}

type storageConfig struct {
	Block toggle `json:"blockStorage"`
}

type encryptionConfig struct {
	Resources []string `json:"resources"`
	Provider  struct {
		KeyARN string `json:"keyArn"`
	} `json:"provider"`
}

type accessConfig struct {
	Mode         access.Mode `json:"authenticationMode"`
	CreatorAdmin *bool       `json:"bootstrapClusterCreatorAdminPermissions,omitempty"`
}

type upgradePolicy struct {
	SupportType string `json:"supportType"`
}

// nodegroupSettings are the fields that CreateNodegroup takes and DescribeNodegroup returns.
type nodegroupSettings struct {
	Name           string              `json:"nodegroupName"`
	Version        string              `json:"version"`
	ReleaseVersion string              `json:"releaseVersion"`
	AMIType        string              `json:"amiType"`
	CapacityType   string              `json:"capacityType"`
	InstanceTypes  []string            `json:"instanceTypes,omitempty"`
	DiskSize       *int                `json:"diskSize,omitempty"`
	NodeRole       string              `json:"nodeRole"`
	Subnets        []string            `json:"subnets"`
	Scaling        *scalingConfig      `json:"scalingConfig"`
	UpdateConfig   updateConfig        `json:"updateConfig"`
	LaunchTemplate *ec2api.TemplateRef `json:"launchTemplate,omitempty"`
	Labels         map[string]string   `json:"labels,omitempty"`
	Taints         []taint             `json:"taints,omitempty"`
	Tags           map[string]string   `json:"tags,omitempty"`
	RemoteAccess   json.RawMessage     `json:"remoteAccess,omitempty"`
	NodeRepair     json.RawMessage     `json:"nodeRepairConfig,omitempty"`

	// imageID is the AMI of its release.
	imageID string
	// instances is the group's Auto Scaling group.
	instances autoscaling.Managed
}

type nodegroupResources struct {
	AutoScalingGroups []scalingGroupName `json:"autoScalingGroups"`
}

type scalingGroupName struct {
	Name string `json:"name"`
}

type nodegroupShape struct {
	nodegroupSettings
	Resources   nodegroupResources `json:"resources"`
	ARN         string             `json:"nodegroupArn"`
	ClusterName string             `json:"clusterName"`
	CreatedAt   timestamp          `json:"createdAt"`
	ModifiedAt  timestamp          `json:"modifiedAt"`
	Status      status             `json:"status"`
	Health      health             `json:"health"`
}

type scalingConfig struct {
	Min     int `json:"minSize"`
	Max     int `json:"maxSize"`
	Desired int `json:"desiredSize"`
}

type updateConfig struct {
	MaxUnavailable int    `json:"maxUnavailable,omitempty"`
	Percentage     int    `json:"maxUnavailablePercentage,omitempty"`
	Strategy       string `json:"updateStrategy,omitempty"`
}

type taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

type addonShape struct {
	Name        string            `json:"addonName"`
	ClusterName string            `json:"clusterName"`
	ARN         string            `json:"addonArn"`
	Version     string            `json:"addonVersion"`
	RoleARN     string            `json:"serviceAccountRoleArn,omitempty"`
	Values      string            `json:"configurationValues,omitempty"`
	Status      status            `json:"status"`
	Health      health            `json:"health"`
	CreatedAt   timestamp         `json:"createdAt"`
	ModifiedAt  timestamp         `json:"modifiedAt"`
	Tags        map[string]string `json:"tags,omitempty"`
	// Identities are the ARNs of the pod identity associations that it owns.
	Identities []string `json:"podIdentityAssociations,omitempty"`
}

type update struct {
	ID        string        `json:"id"`
	Status    string        `json:"status"`
	Type      string        `json:"type"`
	Params    []param       `json:"params"`
	CreatedAt timestamp     `json:"createdAt"`
	Errors    []errorDetail `json:"errors"`
}

type param struct {
	Type  string `json:"type"`
	Value string `json:"value"`
}

type errorDetail struct {
	Code        string   `json:"errorCode"`
	Message     string   `json:"errorMessage"`
	ResourceIDs []string `json:"resourceIds,omitempty"`
}
