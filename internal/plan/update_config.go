package plan

import (
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/workflows/api"
)

// UpdateConfigTag holds a managed node group's Override, from before the change until it is undone.
const UpdateConfigTag = spec.TagPrefix + "update-config"

// RestoreUpdateConfig undoes the Override that an earlier run left on a node group. Its intent is the group's name.
const RestoreUpdateConfig KindOf[string] = "nodegroup.restore-update-config"

// Override is a change to a managed node group's updateConfig that lasts for one roll.
type Override struct {
	Own       api.Surge `json:"own"`
	Temporary api.Surge `json:"temporary"`
}

// OverrideFor returns the change that makes EKS roll a group at a surge. It reports false if no surge is given, or if
// the group's own setting comes to the same number of nodes. The change is always to a count, since EKS does not say
// how it rounds a share.
func OverrideFor(group Observed[api.NodeGroup], surge api.Surge) (override Override, needed bool) {
	own, size := SurgeOf(group.Spec.UpdateConfig), DesiredSize(group)
	batch := BatchSize(surge, size)
	// With this strategy EKS terminates nodes before it launches any, so their pods need the other half.
	if group.Spec.UpdateConfig.UpdateStrategy == types.NodegroupUpdateStrategiesMinimal {
		batch = min(batch, max(size/2, 1))
	}
	return Override{Own: own, Temporary: api.Surge(batch)}, surge != 0 && BatchSize(own, size) != batch
}

// BatchSize returns how many nodes of a group a surge replaces at once: at least one, and at most all.
func BatchSize(surge api.Surge, nodes int) int { return min(surge.Of(nodes), max(nodes, 1)) }

// SurgeOf returns how many nodes an updateConfig lets EKS replace at once. EKS's default is one.
func SurgeOf(config api.UpdateConfig) api.Surge {
	if percent := ptr.Deref(config.MaxUnavailablePercentage, 0); percent > 0 {
		return api.SurgePercent(int(percent))
	}
	return api.Surge(max(ptr.Deref(config.MaxUnavailable, 1), 1))
}

// WithSurge returns an updateConfig with another number of nodes, and the same strategy.
func WithSurge(config api.UpdateConfig, surge api.Surge) api.UpdateConfig {
	if percent := surge.Percent(); percent > 0 {
		return api.UpdateConfig{MaxUnavailablePercentage: new(int32(percent)), UpdateStrategy: config.UpdateStrategy}
	}
	return api.UpdateConfig{MaxUnavailable: new(int32(surge)), UpdateStrategy: config.UpdateStrategy}
}

// UpdateConfigText returns a surge in EKS's terms, such as maxUnavailablePercentage=33. A tag cannot hold a % sign.
func UpdateConfigText(surge api.Surge) string {
	if percent := surge.Percent(); percent > 0 {
		return fmt.Sprint("maxUnavailablePercentage=", percent)
	}
	return "maxUnavailable=" + surge.String()
}

func parseUpdateConfig(text string) (surge api.Surge, ok bool) {
	field, value, _ := strings.Cut(text, "=")
	if field == "maxUnavailablePercentage" {
		value += "%"
	}
	err := surge.UnmarshalText([]byte(value))
	return surge, err == nil && UpdateConfigText(surge) == text
}

const overrideSeparator = " changed to "

// TagValue returns the override as the value of UpdateConfigTag.
func (o Override) TagValue() string {
	return UpdateConfigText(o.Own) + overrideSeparator + UpdateConfigText(o.Temporary)
}

// RecordedOverride returns the override in a node group's tags. It reports false if there is none that it can read.
func RecordedOverride(tags map[string]string) (Override, bool) {
	before, after, _ := strings.Cut(tags[UpdateConfigTag], overrideSeparator)
	own, hasOwn := parseUpdateConfig(before)
	temporary, hasTemporary := parseUpdateConfig(after)
	return Override{Own: own, Temporary: temporary}, hasOwn && hasTemporary
}

// OwnUpdateConfig returns a group's updateConfig without the override in its tags. Any value but the temporary one is
// its owner's.
func OwnUpdateConfig(live api.UpdateConfig, tags map[string]string) api.UpdateConfig {
	if override, recorded := RecordedOverride(tags); recorded && SurgeOf(live) == override.Temporary {
		return WithSurge(live, override.Own)
	}
	return live
}

// RestoreActions returns an action for each group that still has an earlier run's override.
func RestoreActions(groups []Observed[api.NodeGroup]) (actions []api.Action) {
	for _, group := range groups {
		if _, tagged := group.Tags[UpdateConfigTag]; !tagged {
			continue
		}
		target := api.Resource{Kind: api.ResourceNodeGroup, Name: group.ID}
		title := fmt.Sprintf("Restore the updateConfig of %s to %s, after an earlier run's roll", target,
			UpdateConfigText(SurgeOf(group.Spec.UpdateConfig)))
		actions = append(actions, RestoreUpdateConfig.New(target, group.ID, api.Change{Title: title}))
	}
	return actions
}
