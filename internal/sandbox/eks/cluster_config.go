package eks

import (
	"cmp"
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/eksflow/eksflow/internal/sandbox/access"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const (
	noChangeMessage        = "Cluster is already at the desired configuration"
	partialAutoModeMessage = "For EKS Auto Mode, please ensure that all required configs, including computeConfig, " +
		"kubernetesNetworkConfig, and blockStorage are all either fully enabled or fully disabled."
	autoModeKind = "AutoModeUpdate"
)

type clusterConfigInput struct {
	VPC struct {
		SubnetIDs         []string `json:"subnetIds"`
		SecurityGroupIDs  []string `json:"securityGroupIds"`
		PublicAccess      *bool    `json:"endpointPublicAccess"`
		PrivateAccess     *bool    `json:"endpointPrivateAccess"`
		PublicAccessCIDRs []string `json:"publicAccessCidrs"`
	} `json:"resourcesVpcConfig"`
	Network struct {
		LoadBalancing *toggle `json:"elasticLoadBalancing"`
	} `json:"kubernetesNetworkConfig"`
	Logging            *logging       `json:"logging"`
	Access             *accessConfig  `json:"accessConfig"`
	UpgradePolicy      *upgradePolicy `json:"upgradePolicy"`
	DeletionProtection *bool          `json:"deletionProtection"`
	Compute            *computeConfig `json:"computeConfig"`
	Storage            *storageConfig `json:"storageConfig"`
}

// configChange is one kind of configuration update. Its edit modifies a copy of the settings, or returns an error.
type configChange struct {
	kind      string
	requested bool
	edit      func(*clusterSettings) ([]param, error)
}

func (in clusterConfigInput) changes() []configChange {
	vpc := in.VPC
	return slices.DeleteFunc([]configChange{
		{"LoggingUpdate", in.Logging != nil, in.editLogging},
		{
			"EndpointAccessUpdate", vpc.PublicAccess != nil || vpc.PrivateAccess != nil ||
				len(vpc.PublicAccessCIDRs) > 0, in.editEndpoint,
		},
		{"VpcConfigUpdate", len(vpc.SubnetIDs) > 0 || vpc.SecurityGroupIDs != nil, in.editNetwork},
		{"AccessConfigUpdate", in.Access != nil, in.editMode},
		{"UpgradePolicyUpdate", in.UpgradePolicy != nil, in.editPolicy},
		{"DeletionProtectionUpdate", in.DeletionProtection != nil, in.editProtection},
		{autoModeKind, in.Compute != nil || in.Storage != nil || in.Network.LoadBalancing != nil, in.editAutoMode},
	}, func(c configChange) bool { return !c.requested })
}

func (s *Service) updateClusterConfig(r *request, in clusterConfigInput) (any, error) {
	switch changes := in.changes(); len(changes) {
	case 0:
		return nil, invalidParameter("The type for cluster update was not provided.")
	case 1:
		return s.reconfigure(r, changes[0])
	}
	return nil, invalidParameter("Only one type of update can be allowed.")
}

func (s *Service) reconfigure(r *request, change configChange) (any, error) {
	c, next := r.cluster, r.cluster.shape.clusterSettings
	if err := cmp.Or(c.checkWritable(change.kind), c.checkResourcesIdle(change.kind)); err != nil {
		return nil, err
	}
	params, err := change.edit(&next)
	if err = cmp.Or(err, next.validate(c.key.account), next.checkAutoMode(c.key.account)); err != nil {
		return nil, err
	}
	if err := r.checkNewReferences(next); err != nil {
		return nil, err
	}
	c.rememberSubnets(r)
	if reflect.DeepEqual(next, c.shape.clusterSettings) {
		return nil, invalidParameter(noChangeMessage)
	}
	if next.UpgradePolicy != c.shape.UpgradePolicy {
		if err := s.checkVersion(next.Version, next.UpgradePolicy); err != nil {
			return nil, err
		}
	}
	u := newUpdate(change.kind, params...)
	s.start(r, operation{
		minDuration: r.behavior.Config.Duration, update: u, history: &c.history, status: &c.shape.Status,
		work: func(ctx context.Context) error {
			if change.kind == autoModeKind {
				return c.runAutoMode(ctx, next.Compute, next.Version)
			}
			return nil
		},
		finish: func(problem *issue) {
			if problem == nil {
				next.Tags = c.shape.Tags // they may have changed meanwhile
				c.shape.clusterSettings = next
				c.setMode(next.Access.Mode)
			}
		},
	})
	return wrap("update", u), nil
}

// setMode changes the authentication mode. On leaving CONFIG_MAP it creates access entries for managed node groups and
// Fargate profiles. The rest of aws-auth is not migrated.
func (c *cluster) setMode(mode access.Mode) {
	before := c.access.Mode()
	c.access.SetMode(mode)
	if before != access.ConfigMap {
		return
	}
	for _, g := range c.nodegroups {
		c.access.EnsureEntry(parsePrincipal(g.shape.NodeRole), access.EC2Linux)
	}
	for _, p := range c.profiles {
		c.access.EnsureEntry(parsePrincipal(p.RoleARN), access.FargateLinux)
	}
}

func jsonParam(kind string, value any) param {
	text, _ := json.Marshal(value) // the API's shapes always encode
	return param{kind, string(text)}
}

// replaceSet returns wanted, or present if both have the same members, so that reordering is not a change.
func replaceSet(present, wanted []string) []string {
	if slices.Equal(slices.Sorted(slices.Values(present)), slices.Sorted(slices.Values(wanted))) {
		return present
	}
	return wanted
}

func (in clusterConfigInput) editLogging(c *clusterSettings) ([]param, error) {
	next := c.Logging.with(*in.Logging)
	err := in.Logging.validate()
	if err == nil && reflect.DeepEqual(next, c.Logging) {
		err = invalidParameter("No changes needed for the logging config provided")
	}
	c.Logging = next
	return []param{jsonParam("ClusterLogging", in.Logging)}, err
}

func (in clusterConfigInput) editEndpoint(c *clusterSettings) ([]param, error) {
	c.VPC.PublicAccess = cmp.Or(in.VPC.PublicAccess, c.VPC.PublicAccess)
	c.VPC.PrivateAccess = *cmp.Or(in.VPC.PrivateAccess, &c.VPC.PrivateAccess)
	if len(in.VPC.PublicAccessCIDRs) > 0 {
		c.VPC.PublicAccessCIDRs = replaceSet(c.VPC.PublicAccessCIDRs, in.VPC.PublicAccessCIDRs)
	}
	return []param{
		jsonParam("EndpointPublicAccess", c.VPC.PublicAccess), jsonParam("EndpointPrivateAccess", c.VPC.PrivateAccess),
		jsonParam("PublicAccessCidrs", c.VPC.PublicAccessCIDRs),
	}, nil
}

func (in clusterConfigInput) editNetwork(c *clusterSettings) ([]param, error) {
	if len(in.VPC.SubnetIDs) > 0 {
		c.VPC.SubnetIDs = replaceSet(c.VPC.SubnetIDs, in.VPC.SubnetIDs)
	}
	if in.VPC.SecurityGroupIDs != nil {
		c.VPC.SecurityGroupIDs = replaceSet(c.VPC.SecurityGroupIDs, in.VPC.SecurityGroupIDs)
	}
	return []param{jsonParam("Subnets", c.VPC.SubnetIDs), jsonParam("SecurityGroups", c.VPC.SecurityGroupIDs)}, nil
}

func (in clusterConfigInput) editMode(c *clusterSettings) ([]param, error) {
	from, to := string(c.Access.Mode), string(in.Access.Mode)
	if slices.Index(scenario.AuthenticationModes, to) != slices.Index(scenario.AuthenticationModes, from)+1 {
		return nil, invalidParameter("Unsupported authentication mode update from %s to %s", from, to)
	}
	c.Access.Mode = in.Access.Mode
	return []param{{"AuthenticationMode", to}}, nil
}

func (in clusterConfigInput) editPolicy(c *clusterSettings) ([]param, error) {
	c.UpgradePolicy = *in.UpgradePolicy
	return []param{jsonParam("UpgradePolicy", c.UpgradePolicy)}, nil
}

func (in clusterConfigInput) editProtection(c *clusterSettings) ([]param, error) {
	c.DeletionProtection = *in.DeletionProtection
	return []param{{"DeletionProtection", strconv.FormatBool(c.DeletionProtection)}}, nil
}

func (in clusterConfigInput) editAutoMode(c *clusterSettings) ([]param, error) {
	if in.Compute == nil || in.Storage == nil || in.Network.LoadBalancing == nil {
		return nil, invalidParameter(partialAutoModeMessage)
	}
	next := *in.Compute
	if role := c.Compute.NodeRoleARN; role != "" && next.NodeRoleARN != "" && next.NodeRoleARN != role {
		return nil, invalidParameter(
			"The nodeRoleArn cannot be changed after the compute capability of EKS Auto Mode is enabled")
	}
	next.NodePools = replaceSet(c.Compute.NodePools, append([]string{}, next.NodePools...))
	c.Compute = next
	c.Storage = *in.Storage
	c.Network.LoadBalancing = *in.Network.LoadBalancing
	return []param{
		jsonParam("ComputeConfig", c.Compute), jsonParam("StorageConfig", c.Storage),
		jsonParam("KubernetesNetworkConfig", in.Network),
	}, nil
}

func (c *clusterSettings) checkAutoMode(account string) error {
	switch on, pools := c.Compute.Enabled, c.Compute.NodePools; {
	case c.Storage.Block.Enabled != on || c.Network.LoadBalancing.Enabled != on:
		return invalidParameter(partialAutoModeMessage)
	case on && c.Access.Mode == access.ConfigMap:
		return invalidParameter(
			"EKS Auto Mode is only supported with the API_AND_CONFIG_MAP or API authentication mode.")
	case slices.ContainsFunc(pools, func(pool string) bool { return pool != "system" && pool != "general-purpose" }):
		return invalidParameter("nodePools can hold only general-purpose and system")
	case (len(pools) > 0) != (c.Compute.NodeRoleARN != ""):
		return invalidParameter("The nodePools and nodeRoleArn of the Compute Config must be given together.")
	case len(pools) == 0:
		return nil
	case !on:
		return invalidParameter("nodePools cannot be given while EKS Auto Mode is disabled")
	}
	_, err := parseRole("nodeRoleArn", c.Compute.NodeRoleARN, account)
	return err
}

type encryptionInput struct {
	Config []encryptionConfig `json:"encryptionConfig"`
}

func (s *Service) associateEncryptionConfig(r *request, in encryptionInput) (any, error) {
	return s.reconfigure(r,
		configChange{kind: "AssociateEncryptionConfig", edit: func(c *clusterSettings) ([]param, error) {
			switch {
			case len(c.Encryption) > 0:
				return nil, invalidParameter("Encryption is already enabled for cluster %s", c.Name)
			case len(in.Config) == 0:
				return nil, invalidParameter("encryptionConfig is required")
			}
			c.Encryption = in.Config
			return []param{jsonParam("EncryptionConfig", in.Config)}, checkEncryption(in.Config)
		}})
}

func checkEncryption(configs []encryptionConfig) error {
	for _, config := range configs {
		switch {
		case len(configs) > 1:
			return invalidParameter("Only one encryptionConfig can be given")
		case !strings.HasPrefix(config.Provider.KeyARN, "arn:") || !strings.Contains(config.Provider.KeyARN, ":kms:"):
			return invalidParameter("The keyArn %q is not the ARN of a KMS key", config.Provider.KeyARN)
		case !slices.Equal(config.Resources, []string{"secrets"}):
			return invalidParameter("Invalid k8s resource and provider for encryption")
		}
	}
	return nil
}
