package eksctl

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/workflows/api"
)

// eksctl's defaults.
const (
	defaultInstanceType       = "m5.large"
	defaultNodeCount    int32 = 2
	defaultDiskSize     int32 = 80
)

const (
	useLaunchTemplate = "eksflow creates no launch templates; set it in one of your own, and name that in the " +
		"group's launchTemplate"
	noLocalZones = "managed node groups cannot run in Local Zones or on Outposts, so the nodes would run in the " +
		"region; create these with eksctl"
)

func (c *converter) convertNodeGroups() {
	for _, f := range c.root.get("managedNodeGroups").computeItems() {
		c.convertNodeGroup(f)
	}
	for _, f := range c.root.get("nodeGroups").computeItems() {
		f.note(Changed, "this self-managed group becomes a managed node group; check that nothing relies on its "+
			"Auto Scaling group's name or settings")
		c.convertNodeGroup(f)
	}
	c.includeGroupZones()
	if c.vpc != nil {
		c.vpc.dropUnusedZones()
	}
}

// convertNodeGroup converts a group of either kind. Few of their fields differ, and those do not conflict.
func (c *converter) convertNodeGroup(f *field) {
	group := api.NodeGroup{Name: f.get("name").text(), ReleaseVersion: f.get("releaseVersion").text()}
	if group.Name == "" {
		group.Name = fmt.Sprintf("ng-%d", len(c.out.NodeGroups)+1)
		f.get("name").note(Changed, "it is not given, so the group is named "+group.Name+"; rename it if you like")
	}
	template := f.get("launchTemplate")
	group.LaunchTemplate = api.LaunchTemplate{ID: template.get("id").text(), Version: template.get("version").text()}
	group.DiskSize = read[*int32](f.get("volumeSize"))
	if group.DiskSize == nil && !hasTemplate(group) {
		group.DiskSize = new(defaultDiskSize)
	}
	convertCapacity(f, &group)
	c.convertImage(f, &group)

	private := f.get("privateNetworking").isTrue()
	if c.vpc == nil {
		group.Subnets = c.subnetsInNewVPC(f, private)
	} else {
		group.Subnets = c.vpc.subnetsOf(f, private)
	}
	group.RemoteAccess = c.readSSH(f.get("ssh"), private)
	group.NodeRole = c.convertNodeRole(f.get("iam"), group)
	group.NodeConfig = readNodeConfig(f)

	tags := readTags(f.get("tags"))
	if len(tags) > 0 {
		f.get("tags").note(Changed, "the tags go on the node group, and not on its instances and volumes; for those, "+
			"give the group a launchTemplate")
	}
	group.Tags = mergeMaps(mergeMaps(nil, c.out.Tags), tags)

	checkMetadataService(f, group)
	dropInstanceSettings(f)
	c.out.NodeGroups = append(c.out.NodeGroups, group)
}

func hasTemplate(group api.NodeGroup) bool { return group.LaunchTemplate != api.LaunchTemplate{} }

// convertCapacity sets a group's instance types, and whether they are spot.
func convertCapacity(f *field, group *api.NodeGroup) {
	mix := f.get("instancesDistribution")
	single := f.get("instanceType").text()
	if single == "mixed" {
		single = ""
	}
	group.InstanceTypes = appendNew(nil,
		slices.Concat([]string{single}, f.get("instanceTypes").texts(), mix.get("instanceTypes").texts())...)
	if group.InstanceTypes == nil && !hasTemplate(*group) {
		group.InstanceTypes = []string{defaultInstanceType}
	}
	dropInstanceSelector(f.get("instanceSelector"))

	base, share := mix.get("onDemandBaseCapacity"), mix.get("onDemandPercentageAboveBaseCapacity")
	baseCount := read[int32](base)
	switch percent := *cmp.Or(read[*int32](share), new(int32(100))); {
	case f.get("spot").isTrue(), percent == 0 && baseCount == 0:
		group.CapacityType = types.CapacityTypesSpot
	case percent != 100:
		const mixed = "a managed group is all on-demand or all spot, so this one is on-demand; for spot nodes, " +
			"add a second group with capacityType SPOT"
		share.note(LeftOut, mixed)
		if base.isGiven() {
			base.note(LeftOut, mixed)
		}
	}
	mix.dropEach(LeftOut, "EKS decides how a managed group buys and rebalances spot instances, at up to the "+
		"on-demand price; check that this suits you",
		"maxPrice", "spotInstancePools", "spotAllocationStrategy", "capacityRebalance")
}

func dropInstanceSelector(selector *field) {
	kind := LeftOut
	architecture := peek[string](selector.get("cpuArchitecture"))
	if peek[int](selector.get("gpus"))+peek[int](selector.get("neuron_devices")) > 0 || architecture == "arm64" {
		kind = NotEquivalent
	}
	selector.drop(kind, "choosing instance types needs AWS, so the group has "+defaultInstanceType+" unless it "+
		"names others; set instanceTypes and amiType, with the types from: eksctl create cluster --dry-run")
}

func (c *converter) readSSH(ssh *field, private bool) (access api.RemoteAccess) {
	ssh.get("enableSsm").isTrue() // EKS's images have the agent, and the node role has its policy.
	keyFields := []string{"publicKeyName", "publicKeyPath", "publicKey"}
	allow, name, sources := ssh.get("allow"), ssh.get("publicKeyName"), ssh.get("sourceSecurityGroupIds")
	allowed := slices.ContainsFunc(keyFields, func(key string) bool { return ssh.get(key).isSet() })
	if given := read[*bool](allow); given != nil {
		allowed = *given
	}
	reason := "SSH is not allowed, and EKS opens port 22 for any key; there is nothing to do"
	switch {
	case !allowed:
	case !name.isSet():
		reason = "eksflow imports no keys, so SSH is off; run aws ec2 import-key-pair, and set remoteAccess.ec2SshKey"
	case sources.isSet() && c.vpc == nil:
		reason = "the source security groups cannot be in the new VPC, so SSH is off; use Session Manager"
	case private && !sources.isSet():
		reason = "eksctl opens port 22 to the VPC, but EKS would open it to every address, so SSH is off; use " +
			"Session Manager, or set remoteAccess with sourceSecurityGroups"
	default:
		access = api.RemoteAccess{Ec2SSHKey: name.text(), SourceSecurityGroups: sources.texts()}
		reason = "the group uses the key that publicKeyName names; there is nothing to do"
	}
	if allowed && access.Ec2SSHKey == "" {
		ssh.drop(LeftOut, reason)
		return access
	}
	ssh.dropEach(LeftOut, reason, append(keyFields, "sourceSecurityGroupIds")...)
	return access
}

// reservedLabel matches the keys that EKS refuses on a managed group.
var reservedLabel = regexp.MustCompile(`^([^/]*\.)?(kubernetes\.io|k8s\.io|eks\.amazonaws\.com)/`)

func readNodeConfig(f *field) api.NodeConfig {
	update, repair := f.get("updateConfig"), f.get("nodeRepairConfig")
	repair.dropEach(LeftOut, setAfterwards+"aws eks update-nodegroup-config",
		"maxUnhealthyNodeThresholdPercentage", "maxUnhealthyNodeThresholdCount", "maxParallelNodesRepairedPercentage",
		"maxParallelNodesRepairedCount", "nodeRepairConfigOverrides")
	return api.NodeConfig{
		ScalingConfig: readScaling(f),
		Labels: readTextMap(f.get("labels"), func(key, _ string) string {
			if reservedLabel.MatchString(key) && !strings.Contains(key, "node.kubernetes.io/") {
				return "a managed group's nodes cannot give themselves a label in this domain; choose another key"
			}
			return ""
		}),
		Taints: readTaints(f.get("taints")),
		UpdateConfig: api.UpdateConfig{
			MaxUnavailable:           read[*int32](update.get("maxUnavailable")),
			MaxUnavailablePercentage: read[*int32](update.get("maxUnavailablePercentage")),
		},
		NodeRepairConfig: api.Toggle{Enabled: read[*bool](repair.get("enabled"))},
	}
}

// readScaling returns a group's sizes, with those that are missing filled in as eksctl does.
func readScaling(f *field) api.Scaling {
	desired := read[*int32](f.get("desiredCapacity"))
	least := cmp.Or(read[*int32](f.get("minSize")), desired, new(defaultNodeCount))
	desired = cmp.Or(desired, least)
	most := cmp.Or(read[*int32](f.get("maxSize")), new(max(*desired, 1)))
	return api.Scaling{MinSize: least, MaxSize: most, DesiredSize: desired}
}

// readTaints reads a list of taints, or a map from each key to VALUE:EFFECT.
func readTaints(f *field) (taints []api.Taint) {
	if !f.isObject() {
		for _, item := range f.items() {
			effect := item.get("effect")
			taints = append(taints, api.Taint{
				Key: item.get("key").text(), Value: item.get("value").text(),
				Effect: taintEffect(effect, effect.text()),
			})
		}
		return taints
	}
	for _, entry := range f.entries() {
		value, effect, hasValue := strings.Cut(entry.text(), ":")
		if !hasValue {
			value, effect = "", value
		}
		taints = append(taints, api.Taint{Key: entry.key, Value: value, Effect: taintEffect(entry, effect)})
	}
	slices.SortFunc(taints, func(a, b api.Taint) int { return cmp.Compare(a.Key, b.Key) })
	return taints
}

func taintEffect(at *field, name string) types.TaintEffect {
	effect, ok := map[string]types.TaintEffect{
		"NoSchedule":       types.TaintEffectNoSchedule,
		"PreferNoSchedule": types.TaintEffectPreferNoSchedule,
		"NoExecute":        types.TaintEffectNoExecute,
	}[name]
	if !ok {
		at.reject("a taint's effect must be NoSchedule, PreferNoSchedule or NoExecute")
	}
	return effect
}
