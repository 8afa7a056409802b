package plan

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// The tags that a teardown writes.
const (
	// RetainedTag on a volume names the cluster whose teardown kept it. No sweep deletes it.
	RetainedTag = spec.TagPrefix + "retained"
	// CleanedTag is on a cluster whose Kubernetes side is finished.
	CleanedTag = spec.TagPrefix + "cleaned"
)

// The tags by which controllers and EKS name a cluster.
const (
	balancerTag = "elbv2.k8s.aws/cluster"
	cniTag      = "cluster.k8s.amazonaws.com/name"
	csiTag      = "ebs.csi.aws.com/cluster-name"
	autoModeTag = "eks:eks-cluster-name"
	eksTag      = "aws:eks:cluster-name"
)

const scalingGroupTag = "aws:autoscaling:groupName"

var (
	namingTags    = []string{balancerTag, cniTag, csiTag, autoModeTag, eksTag}
	karpenterTags = []string{"karpenter.sh/nodepool", "karpenter.sh/provisioner-name"}
)

// SharedTag is the key that anything to do with a cluster may have.
func SharedTag(cluster string) string { return "kubernetes.io/cluster/" + cluster }

// NamingTags are the keys whose value, on one kind of thing in EC2, may be a cluster's name.
func NamingTags(kind AssetKind) []string {
	return map[AssetKind][]string{
		Instance:      {autoModeTag},
		Interface:     {cniTag, autoModeTag},
		Volume:        {csiTag, autoModeTag, RetainedTag},
		Snapshot:      {csiTag, autoModeTag},
		SecurityGroup: {balancerTag, autoModeTag, eksTag},
	}[kind]
}

// AssetKind is a kind of thing in AWS that can outlive a cluster.
type AssetKind string

// The kinds that a sweep deletes.
const (
	Instance      AssetKind = "instance"
	LoadBalancer  AssetKind = "load balancer"
	TargetGroup   AssetKind = "target group"
	Interface     AssetKind = "network interface"
	Volume        AssetKind = "volume"
	SecurityGroup AssetKind = "security group"
)

// sweepOrder deletes each kind before those that it holds on to.
var sweepOrder = []AssetKind{Instance, LoadBalancer, TargetGroup, Interface, Volume, SecurityGroup}

// Asset is one thing in AWS.
type Asset struct {
	Kind AssetKind
	// ID is an ARN, an ID, or a classic load balancer's name.
	ID string
	// Name is a security group's name, or a load balancer's DNS name.
	Name string
	Tags map[string]string
	// Instance is what a volume or an interface is attached to.
	Instance string
	// Going is set once AWS is deleting it.
	Going bool
	// Managed is set on what Auto Mode runs. Only EKS can delete it, and does so with the cluster.
	Managed bool
}

// IsClassic is true of a Classic Load Balancer.
func (a Asset) IsClassic() bool { return a.Kind == LoadBalancer && !strings.HasPrefix(a.ID, "arn:") }

func (a Asset) String() string { return string(a.Kind) + " " + a.ID }

// Survivor is something that is still there after a teardown.
type Survivor struct {
	Kind   AssetKind `json:"kind"`
	ID     string    `json:"id"`
	Reason string    `json:"reason"`
	// Intended is false for a leak.
	Intended bool `json:"intended"`
	// NotChecked is set if eksflow could not tell whether it is there. The reason then says why.
	NotChecked bool `json:"notChecked,omitempty"`
}

// Staying is a Survivor that is left on purpose.
func Staying(kind AssetKind, id, reason string) Survivor {
	return Survivor{Kind: kind, ID: id, Reason: reason, Intended: true}
}

// Unchecked returns the survivor as one that could not be looked up.
func (s Survivor) Unchecked(cause string) Survivor {
	s.Reason, s.Intended, s.NotChecked = "not checked, since "+cause+". If it exists, "+s.Reason, true, true
	return s
}

// Is is true of two entries for one thing.
func (s Survivor) Is(other Survivor) bool { return s.Kind == other.Kind && s.ID == other.ID }

// MergeSurvivors joins two lists. Where both have a thing, the second is taken to know more of it.
func MergeSurvivors(first, second []Survivor) []Survivor {
	rest := slices.DeleteFunc(slices.Clone(first), func(s Survivor) bool { return slices.ContainsFunc(second, s.Is) })
	return append(rest, second...)
}

func (s Survivor) String() string { return string(s.Kind) + " " + s.ID + ": " + s.Reason }

func (a Asset) has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return a.Tags[key] != "" })
}

// Of is true of whatever is tagged for exactly this cluster, by anyone.
func (a Asset) Of(cluster string) bool {
	_, shared := a.Tags[SharedTag(cluster)]
	return shared || a.Tags[RetainedTag] == cluster ||
		slices.ContainsFunc(namingTags, func(key string) bool { return a.Tags[key] == cluster })
}

// trackingTag matches what a load balancer controller writes on all that it makes: the AWS one's for Ingresses,
// Services, Gateways and its shared backend group, and Auto Mode's.
var trackingTag = regexp.MustCompile(`^([a-z0-9]+\.k8s\.aws(\.[a-z]+)?|[a-z]+\.eks\.amazonaws\.com)/(stack|resource)$`)

// byBalancerController wants more than the cluster's name, which users must put on target groups and security
// groups of their own for the controller to use them.
func (a Asset) byBalancerController() bool {
	return a.has(balancerTag, autoModeTag) && slices.ContainsFunc(slices.Collect(maps.Keys(a.Tags)), trackingTag.MatchString)
}

// ByController is true only on the evidence of a controller's own tag. Terraform
// and others also write kubernetes.io/cluster/NAME=owned, so that alone is none.
func (a Asset) ByController(cluster string) bool {
	if slices.ContainsFunc(namingTags, func(key string) bool { return a.has(key) && a.Tags[key] != cluster }) {
		return false
	}
	owned := a.Tags[SharedTag(cluster)] == "owned"
	switch a.Kind {
	case Instance:
		return (owned || a.has(autoModeTag)) && a.has(karpenterTags...) && !a.has(scalingGroupTag)
	case LoadBalancer, TargetGroup:
		return a.byBalancerController() || owned && a.has("kubernetes.io/service-name")
	case Interface:
		return a.has(cniTag)
	case Volume:
		return a.has(csiTag) || (owned || a.has(autoModeTag)) && a.has("CSIVolumeName", "kubernetes.io/created-for/pv/name")
	case SecurityGroup:
		return a.byBalancerController() || a.has(eksTag) || owned && strings.HasPrefix(a.Name, "k8s-elb-")
	}
	return false
}

// Sweep parts a cluster's assets into those that must go, in order, and those that stay.
// Of volumes, only those go whose IDs were approved.
func Sweep(cluster string, volumes []string, assets []Asset) (toDelete []Asset, staying []Survivor) {
	assets = slices.SortedFunc(slices.Values(assets), func(x, y Asset) int {
		return cmp.Or(slices.Index(sweepOrder, x.Kind)-slices.Index(sweepOrder, y.Kind), cmp.Compare(x.ID, y.ID))
	})
	for _, a := range slices.CompactFunc(assets, func(x, y Asset) bool { return x.String() == y.String() }) {
		approved := a.Kind == Volume && slices.Contains(volumes, a.ID)
		if !approved && !a.Of(cluster) {
			continue
		}
		reason := a.whyItStays(cluster, approved)
		if reason == "" && a.Instance != "" && slices.ContainsFunc(staying, func(s Survivor) bool { return s.ID == a.Instance }) {
			reason = "it is attached to " + a.Instance + ", which stays"
		}
		if reason == "" {
			toDelete = append(toDelete, a)
			continue
		}
		staying = append(staying, Survivor{Kind: a.Kind, ID: a.ID, Reason: reason, Intended: !approved})
	}
	return toDelete, staying
}

func (a Asset) whyItStays(cluster string, approved bool) string {
	switch {
	case a.has(RetainedTag):
		return "kept, and tagged " + RetainedTag
	case a.has(scalingGroupTag):
		return "it belongs to Auto Scaling group " + a.Tags[scalingGroupTag] + ", which eksflow does not delete"
	case a.Managed:
		return ""
	case !a.ByController(cluster):
		return "its tags do not show that a controller made it for this cluster"
	case a.Kind == Volume && !approved:
		return "kept, since no PersistentVolume with policy Delete was approved for it. To delete it: --waive " +
			text.ShellWord(dataWaiver(guard.InAWS(Volume, a.ID)))
	}
	return ""
}
