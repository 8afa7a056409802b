package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// The kinds of fault, grouped by where they apply.
var (
	CallFaults       = []FaultKind{Error, Throttle, Reset, Hold, LoseReply, HangReply}
	operationFaults  = []FaultKind{FailOperation, HoldOperation, HollowOperation}
	ConnectionFaults = []FaultKind{KubeRefuse, KubeHangDial, KubeHangTLS}
	RequestFaults    = []FaultKind{KubeError, KubeReset, KubeLoseReply, KubeHold, KubeHangReply}
)

// Zones are the letters that end the names of a region's zones.
var Zones = []string{"a", "b", "c"}

// AuthenticationModes are the values of a cluster's authenticationMode.
var AuthenticationModes = []string{"CONFIG_MAP", "API_AND_CONFIG_MAP", "API"}

// UpdateStrategies are the values of a node group's updateStrategy.
var UpdateStrategies = []string{"DEFAULT", "MINIMAL"}

// The values of an insight's category and status.
var (
	InsightCategories = []string{"UPGRADE_READINESS", "ROLLBACK_READINESS", "MISCONFIGURATION"}
	InsightStatuses   = []string{"PASSING", "WARNING", "ERROR", "UNKNOWN"}
)

// AMITypes are the values of a node group's amiType.
var AMITypes = strings.Fields(`CUSTOM AL2_x86_64 AL2_x86_64_GPU AL2_ARM_64
	AL2023_x86_64_STANDARD AL2023_ARM_64_STANDARD AL2023_x86_64_NEURON AL2023_x86_64_NVIDIA AL2023_ARM_64_NVIDIA
	BOTTLEROCKET_ARM_64 BOTTLEROCKET_x86_64 BOTTLEROCKET_ARM_64_FIPS BOTTLEROCKET_x86_64_FIPS
	BOTTLEROCKET_ARM_64_NVIDIA BOTTLEROCKET_x86_64_NVIDIA
	BOTTLEROCKET_ARM_64_NVIDIA_FIPS BOTTLEROCKET_x86_64_NVIDIA_FIPS
	WINDOWS_CORE_2019_x86_64 WINDOWS_FULL_2019_x86_64 WINDOWS_CORE_2022_x86_64 WINDOWS_FULL_2022_x86_64
	WINDOWS_CORE_2025_x86_64 WINDOWS_FULL_2025_x86_64`)

// NamePattern matches the name of a cluster, node group or add-on.
var NamePattern = regexp.MustCompile(`^[0-9A-Za-z][\w-]{0,99}$`)

type format struct {
	pattern *regexp.Regexp
	want    string
}

var (
	nameFormat  = format{NamePattern, "a name of letters, digits, - and _"}
	labelFormat = format{
		regexp.MustCompile(`^[0-9A-Za-z]([\w-]{0,61}[0-9A-Za-z])?$`),
		"at most 63 letters, digits, - and _, with a letter or digit at each end",
	}
	minorFormat     = format{regexp.MustCompile(`^1\.[1-9]\d$`), `a Kubernetes minor such as "1.33"`}
	buildFormat     = format{regexp.MustCompile(`^v\d+\.\d+\.\d+[\w.-]*$`), "a version such as v1.19.2-eksbuild.1"}
	regionFormat    = format{regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+$`), "a region such as us-west-2"}
	principalFormat = format{
		regexp.MustCompile(`^arn:aws[\w-]*:iam::\d{12}:(user|role)/\S+$`), "the ARN of an IAM user or role",
	}
	roleFormat      = format{regexp.MustCompile(`^arn:aws[\w-]*:iam::\d{12}:role/\S+$`), "the ARN of an IAM role"}
	operationFormat = format{regexp.MustCompile(`^[A-Z][a-z]\w+$`), "an AWS operation such as UpdateAddon"}
	methodFormat    = format{regexp.MustCompile(`^(GET|HEAD|POST|PUT|PATCH|DELETE)$`), "an HTTP method such as PATCH"}
)

// problems collects validation errors, so that one run reports them all.
type problems []error

func (p *problems) require(ok bool, field string, got any, want string) {
	if !ok {
		*p = append(*p, fmt.Errorf("%s: got %q, want %s", field, fmt.Sprint(got), want))
	}
}

func (p *problems) match(field, value string, f format) {
	p.require(f.pattern.MatchString(value), field, value, f.want)
}

func (p *problems) matchIfSet(field, value string, f format) {
	if value != "" {
		p.match(field, value, f)
	}
}

func (p *problems) unique(seen map[string]bool, field, value string) {
	p.require(!seen[value], field, value, "a value that no earlier item has")
	seen[value] = true
}

func (p *problems) zones(field string, zones []string) {
	seen := map[string]bool{}
	for i, zone := range zones {
		item := fmt.Sprintf("%s[%d]", field, i)
		oneOf(p, item, zone, Zones)
		p.unique(seen, item, zone)
	}
}

func oneOf[T ~string](p *problems, field string, value T, allowed []T) {
	p.require(slices.Contains(allowed, value), field, value, fmt.Sprintf("one of %v", allowed))
}

func check(validate func(*problems, string)) error {
	var p problems
	validate(&p, "")
	return errors.Join(p...)
}

// Validate reports every bad value.
func (s Scenario) Validate() error { return check(s.validate) }

// Validate reports every bad value.
func (c Cluster) Validate() error { return check(c.validate) }

// Validate reports every bad value.
func (b Behavior) Validate() error { return check(b.validate) }

// Validate reports every bad value.
func (r Role) Validate() error { return check(r.validate) }

// Validate reports every bad value.
func (f Fault) Validate() error { return check(f.validate) }

// Validate reports every bad value.
func (g AutoScalingGroup) Validate() error { return check(g.validate) }

// Validate reports every bad value.
func (insights Insights) Validate() error { return check(insights.validate) }

// Validate reports every bad value.
func (n SelfManagedNodes) Validate() error {
	return check(func(p *problems, _ string) {
		p.match("roleArn", n.RoleARN, principalFormat)
		p.require(n.Count >= 1 && n.Count <= 450, "count", n.Count, "1 to 450")
	})
}

func (s Scenario) validate(p *problems, _ string) {
	s.Behavior.validate(p, "behavior.")
	versions := map[string]bool{}
	addons := map[string]bool{}
	clusters := map[string]bool{}
	for i, v := range s.Versions {
		at := fmt.Sprintf("versions[%d].", i)
		v.validate(p, at)
		p.unique(versions, at+"version", v.Version)
	}
	for i, a := range s.Addons {
		at := fmt.Sprintf("addons[%d].", i)
		a.validate(p, at)
		p.unique(addons, at+"name", a.Name)
	}
	for i, c := range s.Clusters {
		at := fmt.Sprintf("clusters[%d].", i)
		c.validate(p, at)
		p.unique(clusters, at+"name", strings.TrimSpace(c.Name+" "+c.Region))
	}
	s.Existing.validate(p)
	accounts := map[string]bool{}
	for i, a := range s.EmptyAccounts {
		at := fmt.Sprintf("emptyAccounts[%d].", i)
		a.validate(p, at)
		p.unique(accounts, at+"id", a.ID)
	}
	roles := map[string]bool{}
	for i, r := range s.Roles {
		at := fmt.Sprintf("roles[%d].", i)
		r.validate(p, at)
		p.unique(roles, at+"arn", r.ARN)
	}
	for i, f := range s.Faults {
		f.validate(p, fmt.Sprintf("faults[%d].", i))
	}
}

func (r Role) validate(p *problems, at string) {
	p.match(at+"arn", r.ARN, roleFormat)
	lifetime := r.SessionLifetime.Duration
	p.require(lifetime == 0 || lifetime >= time.Second, at+"sessionLifetime", lifetime, "1s or more")
}

func (v Version) validate(p *problems, at string) {
	p.match(at+"version", v.Version, minorFormat)
	oneOf(p, at+"status", v.Status, []string{"STANDARD_SUPPORT", "EXTENDED_SUPPORT", "UNSUPPORTED"})
	date := func(field, value string) {
		_, err := time.Parse(time.DateOnly, value)
		p.require(value == "" || err == nil, at+field, value, "a date such as 2027-03-23")
	}
	date("standardEnds", v.StandardEnds)
	date("extendedEnds", v.ExtendedEnds)
}

func (a CatalogAddon) validate(p *problems, at string) {
	p.match(at+"name", a.Name, nameFormat)
	builds, defaults := map[string]bool{}, map[string]bool{}
	for i, v := range a.Versions {
		item := fmt.Sprintf("%sversions[%d].", at, i)
		p.match(item+"version", v.Version, buildFormat)
		p.unique(builds, item+"version", v.Version)
		for _, minor := range v.Kubernetes {
			p.match(item+"kubernetes", minor, minorFormat)
		}
		for _, minor := range v.DefaultFor {
			oneOf(p, item+"defaultFor", minor, v.Kubernetes)
			p.unique(defaults, item+"defaultFor", minor)
		}
	}
}

func (c Cluster) validate(p *problems, at string) {
	p.match(at+"name", c.Name, nameFormat)
	p.match(at+"version", c.Version, minorFormat)
	p.matchIfSet(at+"region", c.Region, regionFormat)
	p.matchIfSet(at+"creator", c.Creator, principalFormat)
	if c.AuthenticationMode != "" {
		oneOf(p, at+"authenticationMode", c.AuthenticationMode, AuthenticationModes)
	}
	if c.SupportType != "" {
		oneOf(p, at+"supportType", c.SupportType, []string{"STANDARD", "EXTENDED"})
	}
	c.Behavior.validate(p, at+"behavior.")
	c.Insights.validate(p, at)
	c.Capacity.validate(p, at+"capacity.")
	c.validateCompute(p, at)
	groups, addons := map[string]bool{}, map[string]bool{}
	for i, g := range c.NodeGroups {
		item := fmt.Sprintf("%snodeGroups[%d].", at, i)
		p.match(item+"name", g.Name, nameFormat)
		p.unique(groups, item+"name", g.Name)
		p.matchIfSet(item+"version", g.Version, minorFormat)
		p.require(g.Version <= c.Version, item+"version", g.Version, "a version no newer than the cluster's")
		p.require(g.Size >= 0 && g.Size <= 450, item+"size", g.Size, "0 to 450")
		p.zones(item+"zones", g.Zones)
		g.UpdateConfig.validate(p, item+"updateConfig.")
		if g.AMIType != "" {
			oneOf(p, item+"amiType", g.AMIType, AMITypes)
		}
	}
	for i, a := range c.Addons {
		item := fmt.Sprintf("%saddons[%d].", at, i)
		p.match(item+"name", a.Name, nameFormat)
		p.unique(addons, item+"name", a.Name)
		p.matchIfSet(item+"version", a.Version, buildFormat)
		p.matchIfSet(item+"serviceAccountRoleArn", a.ServiceAccountRoleARN, principalFormat)
	}
}

func (u UpdateConfig) validate(p *problems, at string) {
	p.require(u.MaxUnavailable >= 0 && u.MaxUnavailable <= 100, at+"maxUnavailable", u.MaxUnavailable, "1 to 100")
	p.require(u.Percentage >= 0 && u.Percentage <= 100, at+"maxUnavailablePercentage", u.Percentage, "1 to 100")
	p.require(u.MaxUnavailable == 0 || u.Percentage == 0, at+"maxUnavailablePercentage", u.Percentage,
		"none, since maxUnavailable is set")
	if u.Strategy != "" {
		oneOf(p, at+"updateStrategy", u.Strategy, UpdateStrategies)
	}
}

func (c Cluster) validateCompute(p *problems, at string) {
	p.require(!c.AutoMode || c.AuthenticationMode != "CONFIG_MAP", at+"authenticationMode", c.AuthenticationMode,
		"a mode with access entries, which Auto Mode needs")
	ownKubernetes := c.AutoMode || c.Manifests != "" || len(c.AutoScalingGroups)+len(c.FargateProfiles) > 0
	p.require(!c.Light || !ownKubernetes, at+"light", c.Light,
		"no autoMode, manifests, autoScalingGroups or fargateProfiles with it: they need a Kubernetes of their own")
	p.require(!c.Light || !c.WatchCache, at+"watchCache", c.WatchCache, "false in a light cluster")
	groups, profiles := map[string]bool{}, map[string]bool{}
	for i, g := range c.AutoScalingGroups {
		item := fmt.Sprintf("%sautoScalingGroups[%d].", at, i)
		g.validate(p, item)
		p.require(g.Version <= c.Version, item+"version", g.Version, "a version no newer than the cluster's")
		p.unique(groups, item+"name", g.Name)
	}
	for i, f := range c.FargateProfiles {
		item := fmt.Sprintf("%sfargateProfiles[%d].", at, i)
		p.match(item+"name", f.Name, nameFormat)
		p.unique(profiles, item+"name", f.Name)
		p.require(len(f.Namespaces) >= 1 && len(f.Namespaces) <= 5 && !slices.Contains(f.Namespaces, ""),
			item+"namespaces", f.Namespaces, "1 to 5 namespaces")
	}
}

func (g AutoScalingGroup) validate(p *problems, at string) {
	p.match(at+"name", g.Name, labelFormat)
	p.matchIfSet(at+"version", g.Version, minorFormat)
	p.require(g.Size >= 0 && g.Size <= 1000, at+"size", g.Size, "0 to 1000")
	p.require(g.WarmPool >= 0 && g.WarmPool <= 450, at+"warmPool", g.WarmPool, "0 to 450")
	p.zones(at+"zones", g.Zones)
	if g.LaunchTemplateVersion != "" {
		oneOf(p, at+"launchTemplateVersion", g.LaunchTemplateVersion, []string{"1", "$Latest", "$Default"})
	}
}

func (insights Insights) validate(p *problems, at string) {
	for i, insight := range insights {
		item := fmt.Sprintf("%sinsights[%d].", at, i)
		p.require(insight.Name != "", item+"name", insight.Name, "a name")
		p.matchIfSet(item+"kubernetesVersion", insight.KubernetesVersion, minorFormat)
		oneOf(p, item+"status", insight.Status, InsightStatuses)
		if insight.Category != "" {
			oneOf(p, item+"category", insight.Category, InsightCategories)
		}
	}
}

func (b Behavior) validate(p *problems, at string) {
	b = DefaultBehavior().Merge(b)
	duration := func(field string, d *Duration) {
		p.require(d.Duration >= 0, at+field, d.Duration, "0s or more")
	}
	duration("controlPlane", b.ControlPlane)
	duration("nodeGroup", b.NodeGroup)
	duration("addon", b.Addon)
	duration("config", b.Config)
	duration("fargate", b.Fargate)
	duration("nodeBoot", b.NodeBoot)
	duration("podShutdown", b.PodShutdown)
	duration("terminationDelay", b.TerminationDelay)
	duration("scaleDownStep", b.ScaleDownStep)
	duration("insightsRefresh", cmp.Or(b.InsightsRefresh, new(Duration)))
	p.require(*b.Jitter >= 0 && *b.Jitter <= 1, at+"jitter", *b.Jitter, "0 to 1")
	duration("statusLag", b.StatusLag)
	duration("busyAfterUpdate", b.BusyAfterUpdate)
	duration("drainTimeout", b.DrainTimeout)
	duration("controllerDelay", b.ControllerDelay)
	duration("tokenLifetime", b.TokenLifetime)
	duration("rollbackWindow", b.RollbackWindow)
	duration("natGateway", b.NATGateway)
	duration("rolePropagation", b.RolePropagation)
	duration("ec2Propagation", b.EC2Propagation)
	p.require(*b.FreeAddresses >= 0, at+"freeAddresses", *b.FreeAddresses, "0 or more")
	p.require(*b.PageSize >= 1, at+"pageSize", *b.PageSize, "1 or more")
	p.require(*b.MaxNodeSkew >= 1, at+"maxNodeSkew", *b.MaxNodeSkew, "1 or more")
}

func (f Fault) validate(p *problems, at string) {
	oneOf(p, at+"kind", f.Kind, slices.Concat(CallFaults, operationFaults, ConnectionFaults, RequestFaults))
	switch {
	case slices.Contains(ConnectionFaults, f.Kind):
		request := f.Principal + f.Operation + f.Resource + f.UserAgent
		p.require(request == "", at+"kind", f.Kind,
			"no principal, operation, resource or userAgent with it: a connection has none yet")
	case slices.Contains(RequestFaults, f.Kind):
		p.matchIfSet(at+"operation", f.Operation, methodFormat)
	default:
		p.matchIfSet(at+"operation", f.Operation, operationFormat)
	}
	p.require(f.WritesTo == "" || slices.Contains(RequestFaults, f.Kind), at+"writesTo", f.WritesTo,
		"none, unless the kind hits Kubernetes requests")
	if f.Kind == KubeHangDial {
		p.require(f.Skip == 0 && f.Probability == 0, at+"kind", f.Kind,
			"no skip or probability with it: unanswered dials cannot be counted")
	}
	p.matchIfSet(at+"principal", f.Principal, principalFormat)
	p.require(f.Skip >= 0, at+"skip", f.Skip, "0 or more")
	p.require(f.Times >= 0, at+"times", f.Times, "0 or more")
	p.require(f.For.Duration >= 0, at+"for", f.For.Duration, "0s or more")
	p.require(f.Probability >= 0 && f.Probability <= 1, at+"probability", f.Probability, "0 to 1")
	p.require(f.Status == 0 || f.Status >= 400 && f.Status <= 599, at+"status", f.Status, "400 to 599")
}
