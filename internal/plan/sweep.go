package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/spec"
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

var namingTags = []string{balancerTag, cniTag, csiTag, autoModeTag, eksTag}

// SharedTag is the key that anything to do with a cluster may have.
func SharedTag(cluster string) string { return "kubernetes.io/cluster/" + cluster }

// NamingTags are the keys whose value, on one kind of thing in EC2, may be a cluster's name.
func NamingTags(kind AssetKind) []string {
	return map[AssetKind][]string{
		Instance: {autoModeTag}, Interface: {cniTag, autoModeTag}, Volume: {csiTag, autoModeTag, RetainedTag}, SecurityGroup: {balancerTag, autoModeTag, eksTag},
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
}

func (a Asset) String() string { return string(a.Kind) + " " + a.ID }

// Survivor is something that is still there after a teardown.
type Survivor struct {
	Kind   AssetKind `json:"kind"`
	ID     string    `json:"id"`
	Reason string    `json:"reason"`
	// Intended is false for a leak.
	Intended bool `json:"intended"`
}

func (s Survivor) String() string { return string(s.Kind) + " " + s.ID + ": " + s.Reason }

func (a Asset) has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return a.Tags[key] != "" })
}

// Of is true of whatever is tagged for exactly this cluster, by anyone.
func (a Asset) Of(cluster string) bool {
	_, shared := a.Tags[SharedTag(cluster)]
	return shared || a.Tags[RetainedTag] == cluster || slices.ContainsFunc(namingTags, func(key string) bool { return a.Tags[key] == cluster })
}

// byController is true only on the evidence of a controller's own tag. Terraform
// and others also write kubernetes.io/cluster/NAME=owned, so that alone is none.
func (a Asset) byController(cluster string) bool {
	if slices.ContainsFunc(namingTags, func(key string) bool { return a.has(key) && a.Tags[key] != cluster }) {
		return false
	}
	owned := a.Tags[SharedTag(cluster)] == "owned"
	switch a.Kind {
	case Instance:
		return (owned || a.has(autoModeTag)) && a.has("karpenter.sh/nodepool", "karpenter.sh/provisioner-name") && !a.has("aws:autoscaling:groupName")
	case LoadBalancer, TargetGroup:
		return a.has(balancerTag, autoModeTag) || owned && a.has("kubernetes.io/service-name")
	case Interface:
		return a.has(cniTag)
	case Volume:
		return a.has(csiTag) || (owned || a.has(autoModeTag)) && a.has("CSIVolumeName", "kubernetes.io/created-for/pv/name")
	case SecurityGroup:
		return a.has(balancerTag, autoModeTag, eksTag) || owned && strings.HasPrefix(a.Name, "k8s-elb-")
	}
	return false
}

// Sweep parts a cluster's assets into those to delete, in order, and those that stay.
func Sweep(cluster string, deleteVolumes bool, assets []Asset) (doomed []Asset, staying []Survivor) {
	assets = slices.SortedFunc(slices.Values(assets), func(x, y Asset) int {
		return cmp.Or(slices.Index(sweepOrder, x.Kind)-slices.Index(sweepOrder, y.Kind), cmp.Compare(x.ID, y.ID))
	})
	for _, a := range assets {
		var reason string
		switch {
		case !a.Of(cluster):
			continue
		case a.has(RetainedTag):
			reason = "kept, and tagged " + RetainedTag
		case a.has("aws:autoscaling:groupName"):
			reason = "it belongs to Auto Scaling group " + a.Tags["aws:autoscaling:groupName"] + ", which eksflow does not delete"
		case !a.byController(cluster):
			reason = "its tags do not show that a controller made it for this cluster"
		case a.Kind == Volume && !deleteVolumes:
			reason = "kept by the volume policy"
		case a.Instance != "" && slices.ContainsFunc(staying, func(s Survivor) bool { return s.ID == a.Instance }):
			reason = "it is attached to " + a.Instance + ", which stays"
		default:
			doomed = append(doomed, a)
			continue
		}
		staying = append(staying, Survivor{Kind: a.Kind, ID: a.ID, Reason: reason, Intended: true})
	}
	return doomed, staying
}
