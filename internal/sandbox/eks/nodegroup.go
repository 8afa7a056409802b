package eks

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/eksflow/eksflow/internal/sandbox/access"
	"github.com/eksflow/eksflow/internal/sandbox/autoscaling"
	"github.com/eksflow/eksflow/internal/sandbox/catalog"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
	"github.com/eksflow/eksflow/internal/sandbox/images"
	"github.com/eksflow/eksflow/internal/sandbox/nodes"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const customAMI = "CUSTOM"

var taintEffects = map[string]corev1.TaintEffect{
	"NO_SCHEDULE":        corev1.TaintEffectNoSchedule,
	"NO_EXECUTE":         corev1.TaintEffectNoExecute,
	"PREFER_NO_SCHEDULE": corev1.TaintEffectPreferNoSchedule,
}

type nodegroup struct {
	shape   nodegroupShape
	history updateHistory
}

// instanceProfile returns the name of the profile that EKS creates for the group. The caller holds the lock.
func (g *nodegroup) instanceProfile() string { return "eks-" + path.Base(g.shape.ARN) }

func (r *request) nodegroup() (*nodegroup, error) {
	if g := r.cluster.nodegroups[r.Resource]; g != nil {
		return g, nil
	}
	return nil, notFound("No node group found for name: %s.", r.Resource)
}

func (s *Service) describeNodegroup(r *request) (any, error) {
	g, err := r.nodegroup()
	if err != nil {
		return nil, err
	}
	return wrap("nodegroup", g.shape), nil
}

func (s *Service) listNodegroups(r *request) (any, error) {
	return s.pageOfNames(r, "nodegroups", slices.Collect(maps.Keys(r.cluster.nodegroups)))
}

func (s *Service) createNodegroup(r *request, in nodegroupSettings) (any, error) {
	c := r.cluster
	if err := c.checkWritable("CreateNodegroup"); err != nil {
		return nil, err
	}
	role, err := parseRole("nodeRole", in.NodeRole, c.key.account)
	switch {
	case err != nil:
		return nil, err
	case c.nodegroups[in.Name] != nil:
		return nil, inUse("NodeGroup already exists with name %s and cluster name %s", in.Name, c.key.name)
	case len(c.nodegroups) >= 30:
		return nil, limitExceeded("You have reached the limit of 30 node groups in this cluster")
	case in.Version != "" && in.Version != c.shape.Version:
		return nil, invalidParameter("Nodegroup Kubernetes version %s should be equal to the cluster's version %s",
			in.Version, c.shape.Version)
	}
	if err := in.checkTemplate(r.template); err != nil {
		return nil, err
	}
	in.setDefaults(c.shape.Version, r.template)
	if err := cmp.Or(in.validate(), in.resolveImage(s.config.Images.In(c.key.region)), r.checkNodeRole(in.NodeRole),
		r.checkSubnets(in.Subnets, c.shape.VPC.VPCID)); err != nil {
		return nil, err
	}
	c.rememberSubnets(r)
	s.addScalingGroup(c, &in)
	g := c.addNodegroup(in)
	profile := g.instanceProfile()
	s.start(r, operation{
		version: in.Version, minDuration: r.behavior.NodeGroup.Duration,
		work: func(ctx context.Context) error {
			if err := s.config.Roles.CreateProfile(ctx, c.key.scope(), profile, role.Name); err != nil {
				return err
			}
			if err := s.checkNodesCanJoin(ctx, r, in); err != nil {
				return err
			}
			if in.Scaling.Desired > 0 {
				sleep(ctx, r.behavior.NodeBoot.Duration)
			}
			err := c.launch(ctx, in, role)
			if err == nil {
				err = c.nodesOf(in).WaitForReady(ctx, r.behavior.DrainTimeout.Duration)
			}
			if err != nil {
				return &issue{Code: "NodeCreationFailure", Message: err.Error()}
			}
			c.waitForSystemPods(ctx)
			return nil
		},
		finish: func(problem *issue) {
			g.shape.Status, g.shape.ModifiedAt = active, now()
			if problem != nil {
				if problem.Code == "Unknown" {
					problem.Code = "NodeCreationFailure"
				}
				g.shape.Status = createFailed
				g.shape.Health.Issues = []issue{*problem}
			}
		},
	})
	return wrap("nodegroup", g.shape), nil
}

// addScalingGroup creates a new node group's Auto Scaling group, which is removed with the cluster at the latest. The
// caller holds the lock.
func (s *Service) addScalingGroup(c *cluster, g *nodegroupSettings) {
	owner := autoscaling.Cluster{Name: c.key.name, Scope: c.key.scope()}
	g.instances = s.config.AutoScaling.AddManaged(owner, g.Name, c.networkOf(g.Subnets))
	g.instances.Resize(g.Scaling.Min, g.Scaling.Max, g.Scaling.Desired)
	context.AfterFunc(c.ctx, g.instances.Remove)
}

// addNodegroup records a group as CREATING. The caller holds the lock.
func (c *cluster) addNodegroup(settings nodegroupSettings) *nodegroup {
	g := &nodegroup{shape: nodegroupShape{
		nodegroupSettings: settings, ClusterName: c.key.name, Status: creating, Health: healthy(), CreatedAt: now(),
		ModifiedAt: now(),
		ARN:        c.key.arn("nodegroup/" + c.key.name + "/" + settings.Name + "/" + uuid.NewString()),
		Resources:  nodegroupResources{[]scalingGroupName{{settings.instances.Name()}}},
	}}
	c.nodegroups[settings.Name] = g
	return g
}

func (c *cluster) launch(ctx context.Context, g nodegroupSettings, role iam.Principal) error {
	if err := c.access.MapNodeRole(ctx, c.plane.Client, role, access.EC2Linux); err != nil {
		return err
	}
	_, err := c.nodesOf(g).Launch(ctx, g.Scaling.Desired)
	return err
}

// waitForSystemPods gives system pods time to start. On EKS they get that time because a node group operation takes
// minutes.
func (c *cluster) waitForSystemPods(ctx context.Context) {
	// on timeout, their add-ons report DEGRADED
	_ = c.workloads.WaitForRollouts(ctx, metav1.NamespaceSystem, 10*time.Second)
}

func (g *nodegroupSettings) checkTemplate(t *ec2api.TemplateVersion) error {
	switch {
	case t == nil:
	case g.DiskSize != nil:
		return invalidParameter("Disk size must be specified within the launch template.")
	case g.RemoteAccess != nil:
		return invalidParameter("Remote access configuration cannot be specified with a launch template.")
	case t.InstanceType != "" && len(g.InstanceTypes) > 0:
		return invalidParameter("Cannot specify instance types in launch template and API request.")
	case t.ImageID != "" && g.AMIType != "" && g.AMIType != customAMI:
		return invalidParameter(
			"You cannot specify an AMI Type other than CUSTOM, when specifying an image id in your launch template.")
	case t.ImageID != "":
		return checkNoVersionWithCustomAMI(g.Version, g.ReleaseVersion)
	}
	if g.AMIType == customAMI {
		return invalidParameter("You must specify an image id within the launch template when the AMI Type is CUSTOM.")
	}
	return nil
}

func checkNoVersionWithCustomAMI(version, release string) error {
	switch {
	case version != "":
		return invalidParameter("You cannot specify the field kubernetesVersion when using custom AMIs.")
	case release != "":
		return invalidParameter("You cannot specify the field releaseVersion when using custom AMIs.")
	}
	return nil
}

func (g *nodegroupSettings) setDefaults(version string, t *ec2api.TemplateVersion) {
	g.AMIType = cmp.Or(g.AMIType, "AL2023_x86_64_STANDARD")
	g.CapacityType = cmp.Or(g.CapacityType, "ON_DEMAND")
	g.Scaling = cmp.Or(g.Scaling, &scalingConfig{Min: 1, Max: 2, Desired: 2})
	if g.UpdateConfig.Percentage == 0 {
		g.UpdateConfig.MaxUnavailable = cmp.Or(g.UpdateConfig.MaxUnavailable, 1)
	}
	if t == nil {
		g.DiskSize = cmp.Or(g.DiskSize, new(20))
	}
	if len(g.InstanceTypes) == 0 && (t == nil || t.InstanceType == "") {
		g.InstanceTypes = []string{"t3.medium"}
	}
	g.setImage(version, g.ReleaseVersion, t)
}

// setImage sets the nodes' version and AMI. If t is nil, the group keeps its launch template.
func (g *nodegroupSettings) setImage(version, release string, t *ec2api.TemplateVersion) {
	g.Version = version
	g.ReleaseVersion = release
	if t != nil {
		g.LaunchTemplate = t.Ref()
		if t.ImageID != "" {
			g.AMIType = customAMI
			g.Version = t.KubernetesVersion(version)
			g.ReleaseVersion = t.ImageID
		}
	}
}

func (g *nodegroupSettings) validate() error {
	size, updateConfig := g.Scaling, g.UpdateConfig
	switch {
	case !scenario.NamePattern.MatchString(g.Name) || len(g.Name) > 63:
		return invalidParameter(
			"The nodegroup name parameter contains invalid characters or is longer than 63 characters.")
	case len(g.Subnets) == 0:
		return invalidParameter("subnets is required")
	case !slices.Contains(scenario.AMITypes, g.AMIType):
		return invalidParameter("AMI Type %s is not valid", g.AMIType)
	case !slices.Contains([]string{"ON_DEMAND", "SPOT", "CAPACITY_BLOCK"}, g.CapacityType):
		return invalidParameter("Capacity type %s is not valid", g.CapacityType)
	case size.Max < 1 || !slices.IsSorted([]int{0, size.Min, size.Desired, size.Max}):
		return invalidParameter("Desired capacity %d must be between min size %d and max size %d, "+
			"and max size at least 1", size.Desired, size.Min, size.Max)
	case size.Max > 450:
		return limitExceeded("A node group can have at most 450 nodes")
	case updateConfig.MaxUnavailable != 0 && updateConfig.Percentage != 0:
		return invalidParameter("Only one of maxUnavailable and maxUnavailablePercentage can be specified")
	case !slices.IsSorted([]int{1, updateConfig.MaxUnavailable + updateConfig.Percentage, 100}):
		return invalidParameter("maxUnavailable and maxUnavailablePercentage must be between 1 and 100")
	case updateConfig.Strategy != "" && !slices.Contains(scenario.UpdateStrategies, updateConfig.Strategy):
		return invalidParameter("updateStrategy must be DEFAULT or MINIMAL")
	case slices.ContainsFunc(g.Taints, func(t taint) bool { return taintEffects[t.Effect] == "" }):
		return invalidParameter("A taint's effect must be NO_SCHEDULE, NO_EXECUTE or PREFER_NO_SCHEDULE")
	}
	if problems := metavalidation.ValidateLabels(g.Labels, field.NewPath("labels")); len(problems) > 0 {
		return invalidParameter("%v", problems.ToAggregate())
	}
	return nil
}

// resolveImage finds the AMI of the group's release, which is the region's newest if none was given.
func (g *nodegroupSettings) resolveImage(region images.Region) error {
	image, found := region.OfNodeGroup(g.AMIType, g.Version, g.ReleaseVersion)
	switch {
	case g.AMIType == customAMI:
		g.imageID = g.ReleaseVersion
	case found:
		g.imageID, g.ReleaseVersion = image.ID, image.Release
	case strings.HasPrefix(g.AMIType, "AL2_") && catalog.Minor(g.Version) > 32:
		return invalidParameter("AMI Type %s is only supported for kubernetes versions 1.32 or earlier", g.AMIType)
	default:
		return invalidParameter("Requested release version %s is not valid for kubernetes version %s.",
			g.ReleaseVersion, g.Version)
	}
	return nil
}

// nodesOf returns the nodes that a node group with the given settings runs.
func (c *cluster) nodesOf(g nodegroupSettings) nodes.Group {
	t := c.nodeTemplate(g.Version)
	t.Revision = g.Version + "/" + g.ReleaseVersion
	t.Labels["eks.amazonaws.com/capacityType"] = g.CapacityType
	t.Labels["eks.amazonaws.com/nodegroup-image"] = g.imageID
	maps.Copy(t.Labels, g.Labels)
	if len(g.InstanceTypes) > 0 {
		t.InstanceType = g.InstanceTypes[0]
	}
	if strings.Contains(g.AMIType, "ARM_64") {
		t.Architecture = "arm64"
	}
	switch family, _, _ := strings.Cut(g.AMIType, "_"); family {
	case "AL2":
		t.OSImage = "Amazon Linux 2"
	case "BOTTLEROCKET":
		t.OSImage = "Bottlerocket OS"
	}
	if source := g.LaunchTemplate; source != nil {
		t.Revision += "/" + source.Version
		t.Labels["eks.amazonaws.com/sourceLaunchTemplateId"] = source.ID
		t.Labels["eks.amazonaws.com/sourceLaunchTemplateVersion"] = source.Version
	}
	for _, each := range g.Taints {
		t.Taints = append(t.Taints, corev1.Taint{Key: each.Key, Value: each.Value, Effect: taintEffects[each.Effect]})
	}
	return nodes.Group{Client: c.plane.Client, Name: g.Name, Template: t, Instances: g.instances}
}
