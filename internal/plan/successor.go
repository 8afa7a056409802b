package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/spec"
)

const (
	// DiskSizeTag marks a node group whose launch template eksflow made, and has the diskSize that went into it.
	DiskSizeTag = spec.TagPrefix + "disk-size"

	// podHopLimit is the least that lets a pod reach instance metadata. EKS gives it to every AMI type but AL2023.
	podHopLimit     = 2
	defaultDiskSize = 20

	checkMetadata = "instance-metadata"
	checkHandOver = "node-group-handover"
)

func isAL2023(amiType types.AMITypes) bool { return strings.HasPrefix(string(amiType), "AL2023_") }

// diskSizeOf is a group's diskSize, also where eksflow has moved that into a launch template.
func diskSizeOf(group spec.NodeGroup) *int32 {
	if size, err := strconv.ParseInt(group.Tags[DiskSizeTag], 10, 32); err == nil {
		return new(int32(size))
	}
	return group.DiskSize
}

// keepHopLimit sees that pods can reach instance metadata, and so the node's role, on the new group as on the old.
// That takes a launch template, so it is false for a group with remoteAccess, which cannot have one.
func (g *NewGroup) keepHopLimit(want, old spec.NodeGroup) (kept bool) {
	size, remote := cmp.Or(want.DiskSize, diskSizeOf(old)), g.RemoteAccess.Ec2SSHKey != ""
	_, ours := old.Tags[DiskSizeTag]
	if ours = ours && want.LaunchTemplate == (spec.LaunchTemplate{}); ours {
		if isAL2023(g.AMIType) && !remote && size != nil && fmt.Sprint(*size) == old.Tags[DiskSizeTag] {
			g.DiskSize, g.Tags[DiskSizeTag] = nil, old.Tags[DiskSizeTag]
			return true
		}
		g.LaunchTemplate, g.DiskSize = spec.LaunchTemplate{}, size
	}
	switch {
	case !isAL2023(g.AMIType), isAL2023(old.AMIType) && !ours:
	case want.LaunchTemplate.Version != "": // The next apply would go back from any other version. See Succession.
	case g.LaunchTemplate != spec.LaunchTemplate{}:
		g.HopLimit = podHopLimit
	case remote:
		return false
	default:
		g.HopLimit, g.DiskSize = podHopLimit, cmp.Or(size, new(int32(defaultDiskSize)))
		g.Tags[DiskSizeTag] = fmt.Sprint(*g.DiskSize)
	}
	return true
}

const (
	losesNodeRole = "AL2023 lowers the metadata hop limit to 1, so pods that use the node's IAM role would lose it"
	orWaive       = "; or, if every pod that calls AWS has a role of its own, waive this"
)

// blockRemoteAccess reports a group whose hop limit cannot be kept.
func (p *Plan) blockRemoteAccess(old string, waivers []string) {
	const template = "a launch template that has the SSH key, its security group and a hop limit of 2"
	p.find(Blocker, checkMetadata, "node group "+old, p.either("replace it yourself by a group with ", "replace its remoteAccess by ")+template+orWaive,
		"%s, and EKS allows no launch template to raise it beside remoteAccess", losesNodeRole)
	Waive(p.Findings[len(p.Findings)-1:], waivers)
}

// Succession is one managed node group that the plan replaces by another.
type Succession struct {
	Old NodeGroup
	// New is zero but for its name if an earlier run has made it.
	New NewGroup
}

// Successions lists the replacements of an upgrade or an apply.
func (p *Plan) Successions(groups []NodeGroup) (all []Succession) {
	made := map[string]NewGroup{}
	var retired []Retirement
	for _, action := range p.Actions {
		if move, err := ReplaceNodeGroup.IntentOf(action); err == nil {
			made[move.Replacement.New.Name], retired = move.Replacement.New, append(retired, move.Replacement.Old)
		} else if group, err := CreateNodeGroup.IntentOf(action); err == nil {
			made[group.Name] = group
		} else if old, err := RetireNodeGroup.IntentOf(action); err == nil && old.Successor != "" {
			retired = append(retired, old)
		}
	}
	for _, old := range retired {
		if i := slices.IndexFunc(groups, func(g NodeGroup) bool { return g.Name == old.Name }); i >= 0 {
			successor := made[old.Successor]
			successor.Name = old.Successor
			all = append(all, Succession{Old: groups[i], New: successor})
		}
	}
	return all
}

// MovesToAL2023 is true if the new group is the first on AL2023.
func (s Succession) MovesToAL2023() bool {
	return isAL2023(s.New.AMIType) && !isAL2023(types.AMITypes(s.Old.AMIType))
}

// NoteNoHopLimit says what becomes of a new group that has no launch template, or one that sets no hop limit.
func (p *Plan) NoteNoHopLimit(s Succession, waivers []string) {
	const why = "so that its pods keep access to instance metadata and the node's role. They must use IMDSv2, which AL2023 requires."
	switch template := cmp.Or(s.New.LaunchTemplate.ID, s.New.LaunchTemplate.Name); {
	case s.New.HopLimit != 0 && template == "":
		p.note("Node group %s gets a launch template with a hop limit of %d, %s", s.New.Name, s.New.HopLimit, why)
	case s.New.HopLimit != 0:
		p.note("Node group %s gets a new version of launch template %s with the old hop limit, %s", s.New.Name, template, why)
	case template != "":
		p.find(Blocker, checkMetadata, "node group "+s.Old.Name, "give a launchTemplate.version that sets HttpPutResponseHopLimit to 2"+orWaive,
			"version %s of launch template %s sets no hop limit, and %s", s.New.LaunchTemplate.Version, template, losesNodeRole)
		Waive(p.Findings[len(p.Findings)-1:], waivers)
	}
}

// NoteHandOver says what the new group's Auto Scaling group takes over from the old one's.
func (p *Plan) NoteHandOver(s Succession, what string) {
	p.note("Before node group %s is drained, the Auto Scaling group of %s takes over its %s.", s.Old.Name, s.New.Name, what)
}

// NoteHandOverDenied stops the plan on an Auto Scaling group that the worker may not read.
func (p *Plan) NoteHandOverDenied(s Succession, waivers []string) {
	p.find(Unchecked, checkHandOver, "node group "+s.Old.Name, "allow the worker autoscaling:DescribeAutoScalingGroups",
		"reading its Auto Scaling group was denied, so %s cannot take over its load balancers and tags", s.New.Name)
	Waive(p.Findings[len(p.Findings)-1:], waivers)
}
