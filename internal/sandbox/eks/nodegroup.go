package eks

import (
	"cmp"
	"context"
	"maps"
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
	history history
}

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
	if err := c.acceptWrite("CreateNodegroup"); err != nil {
		return nil, err
	}
	role, err := parseRole("nodeRole", in.NodeRole, c.key.account)
	switch {
	case err != nil:
		return nil, err
	case c.nodegroups[in.Name] != nil:
		return nil, inUse("NodeGroup already exists with name %s and cluster name %s", in.Name, c.key.name)
	case len(c.nodegroups) >= 30:
		return nil, overQuota("You have reached the limit of 30 node groups in this cluster")
	case in.Version != "" && in.Version != c.shape.Version:
		return nil, invalid("Nodegroup Kubernetes version %s should be equal to the cluster's version %s", in.Version, c.shape.Version)
	}
	if err := in.checkTemplate(r.template); err != nil {
		return nil, err
	}
	in.setDefaults(c.shape.Version, r.template)
	if err := cmp.Or(in.validate(), in.checkImage()); err != nil {
		return nil, err
	}
	s.addScalingGroup(c, &in)
	g := c.addNodegroup(in)
	s.start(r, operation{
		version: in.Version, minimum: r.behavior.NodeGroup.Duration,
		work: func(ctx context.Context) error {
			err := c.launch(ctx, in, role)
			if err == nil {
				err = c.machines(in).AwaitReady(ctx, r.behavior.DrainTimeout.Duration)
			}
			if err != nil {
				return &issue{Code: "NodeCreationFailure", Message: err.Error()}
			}
			c.letAddonsRecover(ctx)
			return nil
		},
		finish: func(problem *issue) {
			g.shape.Status, g.shape.ModifiedAt = active, now()
			if problem != nil {
				if problem.Code == "Unknown" {
					problem.Code = "NodeCreationFailure"
				}
				g.shape.Status, g.shape.Health.Issues = createFailed, []issue{*problem}
			}
		},
	})
	return wrap("nodegroup", g.shape), nil
}

// addScalingGroup gives a new node group its Auto Scaling group, which goes with the cluster at the latest.
// The caller holds the lock.
func (s *Service) addScalingGroup(c *cluster, g *nodegroupSettings) {
	owner := autoscaling.Cluster{Name: c.key.name, Scope: c.key.scope()}
	g.instances = s.config.AutoScaling.AddManaged(owner, g.Name, c.networkOf(g.Subnets))
	g.instances.Resize(g.Scaling.Min, g.Scaling.Max, g.Scaling.Desired)
	context.AfterFunc(c.life, g.instances.Remove)
}

// addNodegroup records a group as CREATING. The caller holds the lock.
func (c *cluster) addNodegroup(settings nodegroupSettings) *nodegroup {
	g := &nodegroup{shape: nodegroupShape{
		nodegroupSettings: settings, ClusterName: c.key.name, Status: creating, Health: healthy(), CreatedAt: now(), ModifiedAt: now(),
		ARN:       c.key.arn("nodegroup/" + c.key.name + "/" + settings.Name + "/" + uuid.NewString()),
		Resources: nodegroupResources{[]scalingGroupName{{settings.instances.Name()}}},
	}}
	c.nodegroups[settings.Name] = g
	return g
}

func (c *cluster) launch(ctx context.Context, g nodegroupSettings, role iam.Principal) error {
	if err := c.access.Admit(ctx, c.plane.Client, role, access.EC2Linux); err != nil {
		return err
	}
	_, err := c.machines(g).Launch(ctx, g.Scaling.Desired)
	return err
}

// letAddonsRecover gives system pods the time to start that a real node group's minutes would.
func (c *cluster) letAddonsRecover(ctx context.Context) {
	_ = c.workloads.Settle(ctx, metav1.NamespaceSystem, 10*time.Second) // if they do not, their add-ons read DEGRADED
}

func (g *nodegroupSettings) checkTemplate(t *ec2api.TemplateVersion) error {
	switch {
	case t == nil:
	case g.DiskSize != nil:
		return invalid("Disk size must be specified within the launch template.")
	case g.RemoteAccess != nil:
		return invalid("Remote access configuration cannot be specified with a launch template.")
	case t.InstanceType != "" && len(g.InstanceTypes) > 0:
		return invalid("Cannot specify instance types in launch template and API request.")
	case t.ImageID != "" && g.AMIType != "" && g.AMIType != customAMI:
		return invalid("You cannot specify an AMI Type other than CUSTOM, when specifying an image id in your launch template.")
	case t.ImageID != "":
		return refuseVersionsWithImage(g.Version, g.ReleaseVersion)
	}
	if g.AMIType == customAMI {
		return invalid("You must specify an image id within the launch template when the AMI Type is CUSTOM.")
	}
	return nil
}

func refuseVersionsWithImage(version, release string) error {
	switch {
	case version != "":
		return invalid("You cannot specify the field kubernetesVersion when using custom AMIs.")
	case release != "":
		return invalid("You cannot specify the field releaseVersion when using custom AMIs.")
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

// setImage sets what the nodes boot from. Without a template, the group keeps the one that it has.
func (g *nodegroupSettings) setImage(version, release string, t *ec2api.TemplateVersion) {
	g.Version, g.ReleaseVersion = version, cmp.Or(release, catalog.Patch(version)+"-20251103")
	if t != nil {
		g.LaunchTemplate = t.Ref()
		if t.ImageID != "" {
			g.AMIType, g.Version, g.ReleaseVersion = customAMI, t.Kubernetes(version), t.ImageID
		}
	}
}

func (g *nodegroupSettings) validate() error {
	size, pace := g.Scaling, g.UpdateConfig
	switch {
	case !scenario.NamePattern.MatchString(g.Name) || len(g.Name) > 63:
		return invalid("The nodegroup name parameter contains invalid characters or is longer than 63 characters.")
	case len(g.Subnets) == 0:
		return invalid("subnets is required")
	case !slices.Contains(scenario.AMITypes, g.AMIType):
		return invalid("AMI Type %s is not valid", g.AMIType)
	case !slices.Contains([]string{"ON_DEMAND", "SPOT", "CAPACITY_BLOCK"}, g.CapacityType):
		return invalid("Capacity type %s is not valid", g.CapacityType)
	case size.Max < 1 || !slices.IsSorted([]int{0, size.Min, size.Desired, size.Max}):
		return invalid("Desired capacity %d must be between min size %d and max size %d, and max size at least 1", size.Desired, size.Min, size.Max)
	case size.Max > 450:
		return overQuota("A node group can have at most 450 nodes")
	case pace.MaxUnavailable != 0 && pace.Percentage != 0:
		return invalid("Only one of maxUnavailable and maxUnavailablePercentage can be specified")
	case !slices.IsSorted([]int{1, pace.MaxUnavailable + pace.Percentage, 100}):
		return invalid("maxUnavailable and maxUnavailablePercentage must be between 1 and 100")
	case slices.ContainsFunc(g.Taints, func(t taint) bool { return taintEffects[t.Effect] == "" }):
		return invalid("A taint's effect must be NO_SCHEDULE, NO_EXECUTE or PREFER_NO_SCHEDULE")
	}
	if problems := metavalidation.ValidateLabels(g.Labels, field.NewPath("labels")); len(problems) > 0 {
		return invalid("%v", problems.ToAggregate())
	}
	return nil
}

func (g *nodegroupSettings) checkImage() error {
	switch {
	case strings.HasPrefix(g.AMIType, "AL2_") && catalog.Minor(g.Version) > 32:
		return invalid("AMI Type %s is only supported for kubernetes versions 1.32 or earlier", g.AMIType)
	case strings.HasPrefix(g.AMIType, "AL2") && !strings.HasPrefix(g.ReleaseVersion, g.Version+"."):
		return invalid("Requested release version %s is not valid for kubernetes version %s.", g.ReleaseVersion, g.Version)
	}
	return nil
}

// machines describes the nodes that a group with those settings runs.
func (c *cluster) machines(g nodegroupSettings) nodes.Group {
	t := c.nodeTemplate(g.Version)
	t.Revision, t.Labels["eks.amazonaws.com/capacityType"] = g.Version+"/"+g.ReleaseVersion, g.CapacityType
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
