package eks

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/access"
	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/catalog"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/internal/sandbox/workloads"
)

type createClusterInput struct {
	clusterSettings
	SelfManagedAddons *bool `json:"bootstrapSelfManagedAddons"`
}

func (s *Service) createCluster(r *request, in createClusterInput) (any, error) {
	in.Version = cmp.Or(in.Version, s.config.Catalog.DefaultVersion())
	in.setDefaults()
	if err := cmp.Or(in.validate(r.Caller.Account), in.checkAutoMode(r.Caller.Account), checkEncryption(in.Encryption),
		in.Logging.validate()); err != nil {
		return nil, err
	}
	if err := s.checkVersion(in.Version, in.UpgradePolicy); err != nil {
		return nil, err
	}
	if err := cmp.Or(r.checkClusterRole(in.RoleARN), r.checkNodeTrust(in.Compute.NodeRoleARN),
		r.checkClusterSubnets(in.VPC.SubnetIDs, "")); err != nil {
		return nil, err
	}
	if in.VPC.VPCID = r.subnets[in.VPC.SubnetIDs[0]].VPC; in.VPC.VPCID != VPCID {
		in.VPC.ClusterGroupID = "" // joinVPC creates it
	}
	if len(s.clusterNames(r)) >= 100 {
		return nil, limitExceeded("You have reached the limit of 100 clusters in this Region")
	}
	creator, selfManaged := r.Caller.ARN, workloads.CoreAddons
	if admin := in.Access.CreatorAdmin; admin != nil && !*admin {
		creator = ""
	}
	if in.SelfManagedAddons != nil && !*in.SelfManagedAddons {
		selfManaged = nil
	}
	in.Logging = logging{}.with(in.Logging)
	in.Access.CreatorAdmin = nil // EKS does not report it
	c, err := s.register(r.key(), in.clusterSettings, creator, s.newDedicatedPlane)
	if err != nil {
		return nil, err
	}
	r.cluster = c
	c.rememberSubnets(r)
	s.start(r, operation{
		version: in.Version, minDuration: r.behavior.ControlPlane.Duration,
		work: func(ctx context.Context) error {
			if err := s.joinVPC(ctx, c, in.VPC.VPCID); err != nil {
				return err
			}
			if err := s.boot(ctx, c, in.Version); err != nil {
				return err
			}
			if err := s.bootstrapDefaults(ctx, c, in.Version, selfManaged); err != nil {
				return err
			}
			return c.runAutoMode(ctx, in.Compute, in.Version)
		},
		finish: func(problem *issue) {
			if problem == nil {
				if err := s.activate(c); err != nil {
					problem = &issue{Code: "InternalFailure", Message: err.Error()}
				}
			}
			if problem != nil {
				c.shape.Status = failed
				c.shape.Health.Issues = []issue{*problem}
			}
		},
	})
	return wrap("cluster", c.shape), nil
}

func (c *clusterSettings) setDefaults() {
	c.Access.Mode = cmp.Or(c.Access.Mode, access.ConfigMap)
	c.UpgradePolicy.SupportType = cmp.Or(c.UpgradePolicy.SupportType, "EXTENDED")
	c.Network.IPFamily = cmp.Or(c.Network.IPFamily, "ipv4")
	if c.Network.IPFamily == "ipv6" {
		c.Network.ServiceIPv6CIDR = "fd00:ec2:5a4d::/108"
	} else {
		c.Network.ServiceIPv4CIDR = cmp.Or(c.Network.ServiceIPv4CIDR, "10.100.0.0/16")
	}
	c.VPC.VPCID = VPCID
	c.VPC.ClusterGroupID = fmt.Sprintf("sg-0%016x", rand.Uint64())
	c.VPC.SecurityGroupIDs = append([]string{}, c.VPC.SecurityGroupIDs...)
	c.Compute.NodePools = append([]string{}, c.Compute.NodePools...)
	c.VPC.PublicAccess = cmp.Or(c.VPC.PublicAccess, new(true))
	if len(c.VPC.PublicAccessCIDRs) == 0 {
		c.VPC.PublicAccessCIDRs = []string{"0.0.0.0/0"}
	}
}

func (c *clusterSettings) validate(account string) error {
	switch {
	case !scenario.NamePattern.MatchString(c.Name):
		return invalidParameter("The name parameter contains invalid characters. " +
			"It should begin with letter or digit and can have any of the following characters: " +
			"the set of Unicode letters, digits, hyphens and underscores.")
	case len(c.VPC.SubnetIDs) < 2:
		return invalidParameter("Subnets specified must be in at least two different AZs")
	case !*c.VPC.PublicAccess && !c.VPC.PrivateAccess:
		return invalidParameter("Private and public endpoint access cannot both be false")
	case c.Network.IPFamily != "ipv4" && c.Network.IPFamily != "ipv6":
		return invalidParameter("ipFamily must be ipv4 or ipv6")
	case slices.ContainsFunc(c.VPC.PublicAccessCIDRs, isInvalidCIDR):
		return invalidParameter("The following CIDRs are invalid in publicAccessCidrs: %v", c.VPC.PublicAccessCIDRs)
	case len(c.VPC.SecurityGroupIDs) > 5:
		return invalidParameter("A cluster can have at most 5 security groups")
	case !slices.Contains(scenario.AuthenticationModes, string(c.Access.Mode)):
		return invalidParameter("authenticationMode must be one of %v", scenario.AuthenticationModes)
	case c.Access.Mode == access.ConfigMap && c.Access.CreatorAdmin != nil && !*c.Access.CreatorAdmin:
		return invalidParameter(
			"bootstrapClusterCreatorAdminPermissions must be true if cluster authentication mode is set to CONFIG_MAP")
	case c.UpgradePolicy.SupportType != "STANDARD" && c.UpgradePolicy.SupportType != "EXTENDED":
		return invalidParameter("supportType must be STANDARD or EXTENDED")
	}
	_, err := parseRole("roleArn", c.RoleARN, account)
	return err
}

func isInvalidCIDR(text string) bool {
	_, err := netip.ParsePrefix(text)
	return err != nil
}

func parseRole(field, arn, account string) (iam.Principal, error) {
	role, ok := iam.ParsePrincipal(arn)
	if !ok || !role.IsRole {
		return role, invalidParameter("The %s %q is not the ARN of an IAM role", field, arn)
	}
	if role.Account != account {
		return role, awsapi.Errorf(http.StatusForbidden, "AccessDeniedException",
			"Cross-account pass role is not allowed.")
	}
	return role, nil
}

func (s *Service) checkVersion(version string, policy upgradePolicy) error {
	if !s.config.Catalog.IsSupported(version) {
		return invalidParameter("unsupported Kubernetes version %s", version)
	}
	extended := slices.ContainsFunc(s.config.Catalog.Versions, func(v scenario.Version) bool {
		return v.Version == version && v.Status == "EXTENDED_SUPPORT"
	})
	if extended && policy.SupportType == "STANDARD" {
		return invalidParameter("Kubernetes version %s is in extended support, which needs the upgrade policy EXTENDED",
			version)
	}
	if err := s.config.Host.CheckInstalled(version); err != nil {
		return invalidParameter("%v", err)
	}
	return nil
}

func platformVersion(version string) string {
	return fmt.Sprintf("eks.%d", max(1, 9*(35-catalog.Minor(version))))
}

func (s *Service) describeCluster(r *request) (any, error) {
	return wrap("cluster", r.cluster.shape), nil
}

func (s *Service) listClusters(r *request) (any, error) {
	return s.pageOfNames(r, "clusters", s.clusterNames(r))
}

func (s *Service) clusterNames(r *request) (names []string) {
	for key := range s.clusters {
		if key.account == r.Caller.Account && key.region == r.Region {
			names = append(names, key.name)
		}
	}
	return names
}

// checkWritable returns an error while the control plane is busy. It guards changes to the cluster and to its
// resources.
func (c *cluster) checkWritable(action string) error {
	switch {
	case c.history.running != nil:
		return inUse("Cannot %s because cluster %s currently has update %s in progress", action, c.key.name,
			c.history.running.ID)
	case time.Now().Before(c.busyUntil):
		return inUse("Cannot %s because cluster %s currently has an update in progress", action, c.key.name)
	case c.shape.Status == creating:
		return inUse("Cannot %s because cluster %s is currently in CREATING state", action, c.key.name)
	case c.shape.Status != active:
		return invalidRequest("Cluster '%s' is not in ACTIVE status", c.key.name)
	}
	return nil
}

// checkResourcesIdle rejects a control plane update while a node group, Fargate profile or add-on is changing. EKS's
// behaviour here is unconfirmed, so the sandbox takes the stricter option.
func (c *cluster) checkResourcesIdle(action string) error {
	busy := func(kind, name string, state status, h updateHistory) error {
		switch {
		case h.running != nil:
			return inUse("Cannot %s because cluster %s currently has update %s in progress on %s %s", action,
				c.key.name, h.running.ID, kind, name)
		case state == creating, state == deleting:
			return inUse("Cannot %s because %s %s is currently in %s state", action, kind, name, state)
		}
		return nil
	}
	var err error
	for name, g := range c.nodegroups {
		err = cmp.Or(err, busy("nodegroup", name, g.shape.Status, g.history))
	}
	for name, p := range c.profiles {
		err = cmp.Or(err, busy("Fargate profile", name, p.Status, updateHistory{}))
	}
	for name, a := range c.addons {
		err = cmp.Or(err, busy("addon", name, a.shape.Status, a.history))
	}
	return err
}
