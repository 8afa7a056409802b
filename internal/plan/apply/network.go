package apply

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	checkNetwork = "network"
	// zonesTag on the VPC has the zones that were chosen for it, so that an interrupted apply continues with them.
	zonesTag = spec.TagPrefix + "zones"
	// displayTag is the name that AWS's console shows.
	displayTag = "Name"

	fixNewNetwork = "put the old value back; for another network, tear the cluster down or create a second one"
)

// roleTags are the tags by which load balancer controllers find each kind of subnet.
var roleTags = map[string]string{
	api.PublicSubnets: "kubernetes.io/role/elb", api.PrivateSubnets: "kubernetes.io/role/internal-elb",
}

func subnetName(kind, zone string) string { return kind + "/" + zone }

// part returns the network's part with a name, or nil.
func (a *planner) part(name string) *plan.NetworkPart {
	return a.live.Network.ByID(a.NetworkIDs[name])
}

// planNetwork plans the file's network, and replaces the names in the file's lists of subnets.
func (a *planner) planNetwork() {
	if a.live.LeavesNetwork {
		a.Findingf(api.SeverityBlocker, checkImmutable, "resourcesVpcConfig.subnetIds", fixNewNetwork,
			"EKS cannot move the cluster out of the VPC that eksflow created for it")
	}
	if a.Spec.Network == nil {
		return
	}
	a.NetworkIDs = a.live.Network.IDs()
	if a.live.Exists && len(a.zonesOf(a.live.Cluster.Spec.ResourcesVpcConfig.SubnetIDs)) == 0 {
		a.Findingf(api.SeverityBlocker, checkImmutable, "network", "remove network, and give the cluster's subnetIds",
			"the cluster is in a VPC that eksflow did not create for it, and EKS cannot move it")
		return
	}
	a.zones = a.chooseZones()
	a.resolveSubnets()
	cidr := a.planVPC()
	gateway := a.part(plan.InternetGatewayName)
	var attach []api.FieldChange
	if gateway == nil || gateway.VPC == "" {
		attach = []api.FieldChange{{Path: "attachment", To: "the VPC"}}
	}
	a.putPart(plan.PutInternetGateway, "the internet gateway",
		plan.NetworkIntent{Kind: api.AWSInternetGateway, Name: plan.InternetGatewayName}, attach...)
	a.planSubnets(cidr)
	a.planGatewaysAndRoutes()
	a.planDuplicates()
}

// putPart adds the action that creates a part, or changes one that has differences or lacks tags. It reports whether
// the part is new.
func (a *planner) putPart(
	kind plan.KindOf[plan.NetworkIntent], what string, want plan.NetworkIntent, differences ...api.FieldChange,
) (isNew bool) {
	existing := a.part(want.Name)
	tags := plan.Overlay(want.Tags, a.Spec.Network.Tags)
	change := api.Change{Title: "Create " + what}
	if existing == nil {
		want.Tags = map[string]string{displayTag: a.Spec.Name + "/" + want.Name}
		maps.Copy(want.Tags, tags)
		maps.Copy(want.Tags, plan.CreatedTags(a.Cluster.ARN, want.Name, nil))
		differences = append(differences, plan.DiffTags(a.Spec.Network.Tags, nil)...)
	} else {
		want.Tags = nil
		if missing := plan.DiffTags(tags, existing.Tags); len(missing) > 0 {
			want.Tags = tags
			differences = append(differences, missing...)
		}
		if len(differences) == 0 {
			return false
		}
		change.Title = "Change " + what
		change.Disruptive = slices.ContainsFunc(differences, func(f api.FieldChange) bool {
			return f.Path == routeField && f.From != ""
		})
	}
	a.Add(kind.New(api.Resource{Kind: api.ResourceNetwork, Name: want.Name}, want,
		plan.WithFields(change, differences, plan.MaxFields)))
	return existing == nil
}

// planVPC plans the VPC, and returns its block.
func (a *planner) planVPC() (cidr string) {
	want := plan.NetworkIntent{
		Kind: api.AWSVPC, Name: plan.VPCName, CIDR: cmp.Or(a.Spec.Network.CIDR, spec.DefaultCIDR),
	}
	var fields []api.FieldChange
	vpc := a.part(plan.VPCName)
	if vpc == nil {
		want.Tags = map[string]string{zonesTag: strings.Join(a.zones, " ")}
		fields = []api.FieldChange{{Path: "cidr", To: want.CIDR}}
	} else {
		if given := a.Spec.Network.CIDR; given != "" && given != vpc.CIDR {
			a.Findingf(api.SeverityBlocker, checkImmutable, "network.cidr", fixNewNetwork,
				"changing it from %s to %s would replace %s", vpc.CIDR, given, vpc.PartRef)
		}
		want.CIDR = vpc.CIDR
	}
	if vpc == nil || vpc.DNSOff {
		fields = append(fields, api.FieldChange{Path: "DNS support and host names", To: "on"})
	}
	a.putPart(plan.PutVPC, "the VPC", want, fields...)
	return want.CIDR
}

func (a *planner) planSubnets(cidr string) {
	blocks := newBlockAllocator(cidr, a.live.Network, a.NetworkIDs[plan.VPCName])
	for _, kind := range []string{api.PublicSubnets, api.PrivateSubnets} {
		for _, zone := range a.zones {
			want := plan.NetworkIntent{
				Kind: api.AWSSubnet, Name: subnetName(kind, zone), Zone: zone, PublicIPs: kind == api.PublicSubnets,
				Tags: map[string]string{roleTags[kind]: "1"},
			}
			var fields []api.FieldChange
			existing := a.part(want.Name)
			if existing == nil {
				if want.CIDR = blocks.take(kind); want.CIDR == "" {
					a.Findingf(api.SeverityBlocker, checkNetwork, "subnet "+want.Name,
						"leave the zone out, or delete the subnets that others have added to the VPC",
						"%s has no free block for it", cidr)
				}
				fields = []api.FieldChange{{Path: "cidr", To: want.CIDR}}
			}
			if want.PublicIPs && (existing == nil || !existing.PublicIPs) {
				fields = append(fields, api.FieldChange{Path: "public address on launch", To: "on"})
			}
			a.putPart(plan.PutSubnet, "subnet "+want.Name, want, fields...)
		}
	}
}

// planDuplicates plans the removal of the copies that exist, and of any that the plan's own creates may leave. EC2
// takes no token for some creates and lists them late, so no wait can rule a copy out.
func (a *planner) planDuplicates() {
	_, deletions := plan.RemovalOf(a.live.Network.Duplicates(a.NetworkIDs))
	var rules []api.DeleteRule
	if slices.ContainsFunc(a.Actions, func(action api.Action) bool {
		return action.Target.Kind == api.ResourceNetwork && a.part(action.Target.Name) == nil
	}) {
		rules = append(rules, guard.Duplicates)
	}
	if len(deletions)+len(rules) > 0 {
		change := api.Change{Title: "Check that no part of the network was created twice"}
		a.Add(plan.WithDeletes(plan.DeleteDuplicates.New(api.Resource{}, struct{}{}, change),
			plan.NewDeletes(deletions, rules...)))
	}
}
