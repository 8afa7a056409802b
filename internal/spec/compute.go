package spec

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/strict"
)

// NodeGroup is a managed node group.
type NodeGroup struct {
	Name    string  `json:"name" schema:"required"`
	Version Version `json:"version,omitempty" doc:"Holds the group on the older version that it has. Leave it out to follow the cluster."`
	NodeShape
	NodeConfig
	LaunchTemplate LaunchTemplate    `json:"launchTemplate,omitzero" doc:"A new version rolls the group. Another template replaces it."`
	Tags           map[string]string `json:"tags,omitempty"`
}

// NodeShape has the fields of a group that EKS cannot change. A change here replaces the group.
type NodeShape struct {
	NodeRole      string              `json:"nodeRole,omitempty" doc:"A change replaces the group."`
	Subnets       []string            `json:"subnets,omitzero" doc:"The cluster's, if left out. A change replaces the group."`
	InstanceTypes []string            `json:"instanceTypes,omitzero" doc:"A change replaces the group."`
	AMIType       types.AMITypes      `json:"amiType,omitempty" doc:"A change replaces the group."`
	CapacityType  types.CapacityTypes `json:"capacityType,omitempty" doc:"A change replaces the group."`
	DiskSize      *int32              `json:"diskSize,omitempty" doc:"In GiB. A change replaces the group."`
	RemoteAccess  RemoteAccess        `json:"remoteAccess,omitzero" doc:"A change replaces the group."`
}

// RemoteAccess is SSH to the nodes.
type RemoteAccess struct {
	Ec2SSHKey            string   `json:"ec2SshKey,omitempty"`
	SourceSecurityGroups []string `json:"sourceSecurityGroups,omitzero"`
}

// NodeConfig has the fields of a group that EKS changes in place.
type NodeConfig struct {
	ScalingConfig    Scaling           `json:"scalingConfig,omitzero"`
	Labels           map[string]string `json:"labels,omitzero" doc:"If given, the group has these and no others."`
	Taints           []Taint           `json:"taints,omitzero" doc:"If given, the group has these and no others."`
	UpdateConfig     UpdateConfig      `json:"updateConfig,omitzero"`
	NodeRepairConfig Switch            `json:"nodeRepairConfig,omitzero"`
}

// Scaling is a group's size.
type Scaling struct {
	MinSize     *int32 `json:"minSize,omitempty"`
	MaxSize     *int32 `json:"maxSize,omitempty"`
	DesiredSize *int32 `json:"desiredSize,omitempty" doc:"Leave it out where an autoscaler sets it."`
}

// Taint is a taint on every node of a group.
type Taint struct {
	Key    string            `json:"key" schema:"required"`
	Value  string            `json:"value,omitempty"`
	Effect types.TaintEffect `json:"effect" schema:"required"`
}

// UpdateConfig says how many nodes EKS replaces at once.
type UpdateConfig struct {
	MaxUnavailable           *int32                          `json:"maxUnavailable,omitempty"`
	MaxUnavailablePercentage *int32                          `json:"maxUnavailablePercentage,omitempty"`
	UpdateStrategy           types.NodegroupUpdateStrategies `json:"updateStrategy,omitempty"`
}

// LaunchTemplate is named by ID or by name.
type LaunchTemplate struct {
	ID      string `json:"id,omitempty"`
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
}

// FargateProfile is a Fargate profile. EKS can change only its tags, so any other change replaces it.
type FargateProfile struct {
	Name string `json:"name" schema:"required"`
	FargateShape
	Tags map[string]string `json:"tags,omitempty"`
}

// FargateShape has the fields of a profile that EKS cannot change.
type FargateShape struct {
	PodExecutionRoleARN string     `json:"podExecutionRoleArn" schema:"required"`
	Subnets             []string   `json:"subnets,omitzero" doc:"Private subnets. The cluster's, if left out."`
	Selectors           []Selector `json:"selectors" schema:"required"`
}

// Selector picks the pods that run on Fargate.
type Selector struct {
	Namespace string            `json:"namespace" schema:"required"`
	Labels    map[string]string `json:"labels,omitempty"`
}

// Addon is a managed add-on.
type Addon struct {
	Name    string `json:"name" schema:"required"`
	Version string `json:"version,omitempty" doc:"default (if left out), latest, or an exact version."`
	AddonSettings
	Tags map[string]string `json:"tags,omitempty"`
}

// AddonSettings are an add-on's fields besides its version.
type AddonSettings struct {
	ConfigurationValues   json.RawMessage        `json:"configurationValues,omitempty" doc:"An object, or JSON or YAML as text."`
	ServiceAccountRoleARN string                 `json:"serviceAccountRoleArn,omitempty"`
	ResolveConflicts      types.ResolveConflicts `json:"resolveConflicts,omitempty" doc:"What to do about edits made in the cluster."`
}

// Given reports whether there is a setting to send.
func (a AddonSettings) Given() bool {
	return Given(a.ConfigurationValues) || a.ServiceAccountRoleARN != ""
}

// Configuration returns the configuration values as the text that EKS takes, or "" if there are none.
func (a AddonSettings) Configuration() string {
	var asText string
	if json.Unmarshal(a.ConfigurationValues, &asText) == nil {
		return asText
	}
	return string(a.ConfigurationValues)
}

var resourceName = regexp.MustCompile(`^[0-9A-Za-z][A-Za-z0-9_-]{0,62}$`)

const aResourceName = "a name of up to 63 letters, digits, hyphens and underscores"

func (c Cluster) checkCompute(ps *strict.Problems) {
	eachUnique(ps, "nodeGroups", c.NodeGroups, func(g NodeGroup) string { return g.Name }, checkNodeGroup)
	eachUnique(ps, "fargateProfiles", c.FargateProfiles, func(p FargateProfile) string { return p.Name }, func(ps *strict.Problems, at string, p FargateProfile) {
		required(ps, at+".name", p.Name, resourceName, aResourceName)
		required(ps, at+".podExecutionRoleArn", p.PodExecutionRoleARN, roleARN, aRole)
		checkTags(ps, at+".tags", p.Tags)
		if len(p.Selectors) < 1 || len(p.Selectors) > 5 {
			ps.Add(at+".selectors", "has %d; EKS takes 1 to 5", len(p.Selectors))
		}
		for i, selector := range p.Selectors {
			if selector.Namespace == "" {
				ps.Add(fmt.Sprintf("%s.selectors[%d].namespace", at, i), "is missing; give a namespace, or a pattern with * and ?")
			}
		}
	})
	eachUnique(ps, "addons", c.Addons, func(a Addon) string { return a.Name }, func(ps *strict.Problems, at string, a Addon) {
		required(ps, at+".name", a.Name, clusterName, "an add-on's name, such as coredns")
		optional(ps, at+".version", a.Version, addonVersion, anAddonVersion)
		optional(ps, at+".serviceAccountRoleArn", a.ServiceAccountRoleARN, roleARN, aRole)
		checkTags(ps, at+".tags", a.Tags)
		a.checkConfiguration(ps, at)
	})
}

// checkConfiguration checks an add-on's values. It is deterministic, though its parsers use maps and reflection.
//
//workflowcheck:ignore
func (a AddonSettings) checkConfiguration(ps *strict.Problems, at string) {
	if secrets.HasReference(a.Configuration()) {
		ps.Add(at+".configurationValues", "cannot hold a secret reference, since EKS shows these values to anyone who may describe the add-on")
	}
	var values map[string]json.RawMessage
	if _, problems := strict.YAML([]byte(a.Configuration()), &values); len(problems) > 0 {
		ps.Add(at+".configurationValues", "%v", problems[0])
	}
}

func checkNodeGroup(ps *strict.Problems, at string, g NodeGroup) {
	required(ps, at+".name", g.Name, resourceName, aResourceName)
	optional(ps, at+".nodeRole", g.NodeRole, roleARN, aRole)
	checkTags(ps, at+".tags", g.Tags)
	g.ScalingConfig.check(ps, at+".scalingConfig")
	if g.UpdateConfig.MaxUnavailable != nil && g.UpdateConfig.MaxUnavailablePercentage != nil {
		ps.Add(at+".updateConfig", "has both maxUnavailable and maxUnavailablePercentage; keep one")
	}
	if template := g.LaunchTemplate; template != (LaunchTemplate{}) {
		optional(ps, at+".launchTemplate.version", template.Version, templateVersion, aTemplateVersion)
		if (template.ID == "") == (template.Name == "") {
			ps.Add(at+".launchTemplate", "needs an id or a name, and not both")
		}
		if g.DiskSize != nil {
			ps.Add(at+".diskSize", "cannot be given with a launch template; set it there")
		}
	}
	for _, key := range SortedKeys(g.Labels) {
		checkLabel(ps, at+".labels."+key, key, g.Labels[key])
	}
	for i, taint := range g.Taints {
		at := fmt.Sprintf("%s.taints[%d]", at, i)
		checkLabel(ps, at+".key", taint.Key, taint.Value)
		if taint.Effect == "" {
			ps.Add(at+".effect", "is missing; give NO_SCHEDULE, NO_EXECUTE or PREFER_NO_SCHEDULE")
		}
	}
}

func checkLabel(ps *strict.Problems, at, key, value string) {
	if reasons := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(reasons) > 0 {
		ps.Add(at, "Kubernetes would refuse it: %s", strings.Join(reasons, "; "))
	}
}

func (s Scaling) check(ps *strict.Problems, at string) {
	floor := int32(0)
	for _, size := range []*int32{s.MinSize, s.DesiredSize, s.MaxSize} {
		if size == nil {
			continue
		}
		if *size < floor || size == s.MaxSize && *size < 1 {
			ps.Add(at, "needs 0 <= minSize <= desiredSize <= maxSize, and a maxSize of at least 1")
		}
		floor = *size
	}
}
