package teardown

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// The tags that a teardown writes.
const (
	// RetainedTag on a volume names the cluster whose teardown kept it. No sweep deletes it.
	RetainedTag = spec.TagPrefix + "retained"
	// CleanedTag marks a cluster whose Kubernetes cleanup is finished.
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
	clusterNameTags = []string{balancerTag, cniTag, csiTag, autoModeTag, eksTag}
	karpenterTags   = []string{"karpenter.sh/nodepool", "karpenter.sh/provisioner-name"}
)

// ClusterTagKey returns the key kubernetes.io/cluster/NAME, which any tool may put on a cluster's resources.
func ClusterTagKey(cluster string) string { return "kubernetes.io/cluster/" + cluster }

// ClusterNameTagKeys returns the tag keys whose value may be a cluster's name on one kind of EC2 resource.
func ClusterNameTagKeys(kind api.AWSResourceKind) []string {
	return map[api.AWSResourceKind][]string{
		api.AWSInstance:         {autoModeTag},
		api.AWSNetworkInterface: {cniTag, autoModeTag},
		api.AWSVolume:           {csiTag, autoModeTag, RetainedTag},
		api.AWSSnapshot:         {csiTag, autoModeTag},
		api.AWSSecurityGroup:    {balancerTag, autoModeTag, eksTag},
	}[kind]
}

// sweepOrder puts each kind before the kinds that it depends on.
var sweepOrder = []api.AWSResourceKind{
	api.AWSInstance, api.AWSLoadBalancer, api.AWSTargetGroup, api.AWSNetworkInterface, api.AWSVolume,
	api.AWSSecurityGroup,
}

// AWSResource is an AWS resource that a sweep may delete.
type AWSResource struct {
	Kind api.AWSResourceKind
	// ID is an ARN, an ID, or a classic load balancer's name.
	ID string
	// Name is a security group's name, or a load balancer's DNS name.
	Name string
	Tags map[string]string
	// Instance is the instance that a volume or a network interface is attached to.
	Instance string
	// VPC is a load balancer's, and Profile is the ARN of an instance's instance profile.
	VPC, Profile string
	// Deleting is set once AWS is deleting it.
	Deleting bool
	// Managed is set on a resource that Auto Mode manages. Only EKS can delete it, and does so with the cluster.
	Managed bool
}

// IsClassic reports whether the resource is a Classic Load Balancer.
func (a AWSResource) IsClassic() bool {
	return a.Kind == api.AWSLoadBalancer && !strings.HasPrefix(a.ID, "arn:")
}

func (a AWSResource) String() string { return string(a.Kind) + " " + a.ID }

func (a AWSResource) hasAnyTag(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return a.Tags[key] != "" })
}

// IsTaggedFor reports whether any tool has tagged the resource for exactly this cluster.
func (a AWSResource) IsTaggedFor(cluster string) bool {
	_, shared := a.Tags[ClusterTagKey(cluster)]
	return shared || a.Tags[RetainedTag] == cluster ||
		slices.ContainsFunc(clusterNameTags, func(key string) bool { return a.Tags[key] == cluster })
}

// trackingTag matches the tags that a load balancer controller puts on everything it creates: the AWS Load Balancer
// Controller's for Ingresses, Services, Gateways and its shared backend group, and Auto Mode's.
var trackingTag = regexp.MustCompile(`^([a-z0-9]+\.k8s\.aws(\.[a-z]+)?|[a-z]+\.eks\.amazonaws\.com)/(stack|resource)$`)

// createdByLBController reports whether a load balancer controller created the resource. The cluster's name is not
// enough: users must put it on their own target groups and security groups for the controller to use them.
func (a AWSResource) createdByLBController() bool {
	return a.hasAnyTag(balancerTag, autoModeTag) &&
		slices.ContainsFunc(slices.Collect(maps.Keys(a.Tags)), trackingTag.MatchString)
}

func (a AWSResource) namesAnotherCluster(cluster string) bool {
	for key, value := range a.Tags {
		other, inKey := strings.CutPrefix(key, ClusterTagKey(""))
		if inKey && other != cluster || slices.Contains(clusterNameTags, key) && value != "" && value != cluster {
			return true
		}
	}
	return false
}

// CreatedByController reports whether a controller's own tags show that it created the resource for this cluster.
// kubernetes.io/cluster/NAME=owned is not enough, since Terraform and other tools write it too.
func (a AWSResource) CreatedByController(cluster string) bool {
	if a.namesAnotherCluster(cluster) {
		return false
	}
	owned := a.Tags[ClusterTagKey(cluster)] == "owned"
	switch a.Kind {
	case api.AWSInstance:
		return (owned || a.hasAnyTag(autoModeTag)) && a.hasAnyTag(karpenterTags...) && !a.hasAnyTag(scalingGroupTag)
	case api.AWSLoadBalancer, api.AWSTargetGroup:
		return a.createdByLBController() || owned && a.hasAnyTag("kubernetes.io/service-name")
	case api.AWSNetworkInterface:
		return a.hasAnyTag(cniTag)
	case api.AWSVolume:
		return a.hasAnyTag(csiTag) ||
			(owned || a.hasAnyTag(autoModeTag)) && a.hasAnyTag("CSIVolumeName", "kubernetes.io/created-for/pv/name")
	case api.AWSSecurityGroup:
		return a.createdByLBController() || a.hasAnyTag(eksTag) || owned && strings.HasPrefix(a.Name, "k8s-elb-")
	default:
		return false
	}
}

// Sweep splits a cluster's AWS resources into those to delete, in deletion order, and those that stay. A volume is
// deleted only if its ID is in volumes.
func Sweep(
	cluster string, volumes []string, resources []AWSResource,
) (toDelete []AWSResource, survivors []api.Survivor) {
	resources = slices.SortedFunc(slices.Values(resources), func(x, y AWSResource) int {
		return cmp.Or(slices.Index(sweepOrder, x.Kind)-slices.Index(sweepOrder, y.Kind), cmp.Compare(x.ID, y.ID))
	})
	for _, a := range slices.CompactFunc(resources, func(x, y AWSResource) bool { return x.String() == y.String() }) {
		approved := a.Kind == api.AWSVolume && slices.Contains(volumes, a.ID)
		if !approved && !a.IsTaggedFor(cluster) {
			continue
		}
		reason := a.reasonToKeep(cluster, approved)
		if reason == "" && a.Instance != "" && slices.ContainsFunc(survivors, func(s api.Survivor) bool {
			return s.ID == a.Instance
		}) {
			reason = "it is attached to " + a.Instance + ", which stays"
		}
		if reason == "" {
			toDelete = append(toDelete, a)
			continue
		}
		survivors = append(survivors, api.Survivor{Kind: a.Kind, ID: a.ID, Reason: reason, Intended: !approved})
	}
	return toDelete, survivors
}

// reasonToKeep returns why a sweep keeps the resource, or "" if it does not.
func (a AWSResource) reasonToKeep(cluster string, approved bool) string {
	switch {
	case a.hasAnyTag(RetainedTag):
		return "kept, and tagged " + RetainedTag
	case a.hasAnyTag(scalingGroupTag):
		return "it belongs to Auto Scaling group " + a.Tags[scalingGroupTag] + ", which eksflow does not delete"
	case a.Managed:
		return ""
	case !a.CreatedByController(cluster):
		return "its tags do not show that a controller made it for this cluster"
	case a.Kind == api.AWSVolume && !approved:
		return "kept, since no PersistentVolume with policy Delete was approved for it. To delete it: --waive " +
			text.ShellQuote(dataWaiver(guard.AWSRef(api.AWSVolume, a.ID)))
	}
	return ""
}
