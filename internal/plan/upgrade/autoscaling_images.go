package upgrade

import (
	"slices"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// scalingGroupImage returns the image for an Auto Scaling group on a minor. It is never older than its template's.
func (u *planner) scalingGroupImage(group plan.ScalingGroup, minor api.Version) plan.ImageGoal {
	kind, own := group.Image.Kind(), group.Image.Release()
	goal := u.offer(kind, minor)
	if goal.IsSet() && group.Image.Version == minor && kind.Compare(own, goal.Release) > 0 {
		return plan.ImageGoal{Kind: kind, Release: own, IDs: []string{group.Image.ID}}
	}
	return goal
}

// givenTemplateVersion returns the launch template version that the request moves a group to, if any. A file may still
// name the one that the group has. That must not keep a patch from giving it a newer image of AWS's, or from
// finishing the move to that version.
func (u *planner) givenTemplateVersion(group plan.ScalingGroup) string {
	resource := api.Resource{Kind: api.ResourceScalingGroup, Name: group.Name}
	given := u.choiceFor(resource).LaunchTemplateVersion
	if u.isPatch() && given == group.TemplateVersion && group.Image.Kind() != "" {
		reached := len(u.outdatedScalingNodes(group, plan.VersionUpdate{TemplateVersion: given})) == 0
		if reached || u.scalingGroupImage(group, u.Upgrade.To).IsMissedBy(group.Image) {
			return ""
		}
	}
	return u.templateInPatch(resource.String(), given, group.TemplateVersion)
}

// setScalingGroupImage gives an Auto Scaling group's roll its image, unless a launch template version decides that.
func (u *planner) setScalingGroupImage(update *plan.VersionUpdate, group plan.ScalingGroup) {
	minor := api.MinorOf(update.To)
	update.ByImage = u.NodeImages == api.Latest && minor == u.Upgrade.To && !u.state.NodeImagesDenied
	update.ByTemplate = update.TemplateVersion != ""
	if update.TemplateVersion != "" || update.From == update.To && !update.ByImage {
		return
	}
	object := update.String()
	update.Image, update.FromRelease = u.scalingGroupImage(group, minor), group.Image.Release()
	switch {
	case !update.Image.IsSet():
		u.reportMissingOffer(object, group.Image.Kind(), minor, update.From != update.To)
	case group.Image.ID == "" && u.NeedsReleases() && minor == u.Upgrade.To:
		u.Findingf(api.SeverityWarning, CheckAMI, object, "name an AMI's ID in its launch template",
			"its launch template resolves the newest image at each launch, which may be later than %s",
			update.Image.Release)
	}
}

// outdatedScalingNodes returns the nodes on the target minor that a roll replaces for their image or their template.
func (u *planner) outdatedScalingNodes(group plan.ScalingGroup, update plan.VersionUpdate) []plan.Node {
	return slices.DeleteFunc(scalingGroupNodes(u.state, group), func(n plan.Node) bool {
		version := group.InstanceTemplates[n.Instance]
		otherTemplate := update.TemplateVersion != "" && version != "" && version != update.TemplateVersion
		otherImage := update.ByImage && update.Image.IsMissedBy(n.Image)
		return !otherTemplate && !otherImage
	})
}

// needsSameMinorRoll reports whether an Auto Scaling group on the target minor must roll for its image or template.
func (u *planner) needsSameMinorRoll(group plan.ScalingGroup, update plan.VersionUpdate) bool {
	object, kind := update.String(), group.Image.Kind()
	switch {
	case group.UnsupportedReason != "":
		return false
	case update.TemplateVersion != "":
		return update.TemplateVersion != group.TemplateVersion || len(u.outdatedScalingNodes(group, update)) > 0
	case u.NodeImages != api.Latest || kind == "" || !u.canSeeNodeImages(object):
		return false
	}
	update.ByImage, update.Image = true, u.scalingGroupImage(group, u.Upgrade.To)
	u.reportMissingOffer(object, kind, u.Upgrade.To, false)
	return update.Image.IsMissedBy(group.Image) || len(u.outdatedScalingNodes(group, update)) > 0
}

// checkScalingGroupPatch warns of an Auto Scaling group that a patch has no image for. It reports whether to go on
// planning the group, which on the target minor may have a roll to finish.
func (u *planner) checkScalingGroupPatch(group plan.ScalingGroup, at api.Version, templateGiven bool) bool {
	resource := api.Resource{Kind: api.ResourceScalingGroup, Name: group.Name}
	choice := u.choiceFor(resource)
	switch {
	case !u.isPatch():
		return true
	case choice.Skip:
		u.notPatched(resource.String(), "do not skip it", "it is skipped")
		return true
	case group.UnsupportedReason != "":
		u.notPatched(resource.String(), "roll it yourself", "%s", group.UnsupportedReason)
	case templateGiven:
		return true
	case group.Image.Kind() == "":
		u.notPatched(resource.String(), "make a launch template version with a newer image, and give "+
			"--launch-template-version "+text.ShellQuote(group.Name)+"=N", "its image %s is not one of EKS's",
			group.Image.Name)
	case isAL2Image(group.Image) && u.Upgrade.To > LastAL2Version:
		u.notPatched(resource.String(), u.launchTemplateHint(group), "it runs AL2, which has no images after %s",
			LastAL2Version)
	default:
		return true
	}
	return at == u.Upgrade.To
}
