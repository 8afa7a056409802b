package apply_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

// sizedGroup returns a group with limits of 1 and 20. recorded is the value of its desired-size tag.
func sizedGroup(desired int32, recorded string) plan.Observed[api.NodeGroup] {
	group := plantest.NodeGroup("web", 34, "AL2023_x86_64_STANDARD")
	group.Spec.ScalingConfig = api.Scaling{MinSize: new(int32(1)), MaxSize: new(int32(20)), DesiredSize: &desired}
	group.Tags = map[string]string{plan.DesiredSizeTag: recorded}
	return group
}

func sizedFile(desired int, fields string) string {
	return fmt.Sprintf(`{"nodeGroups":[{"name":"web",%s"scalingConfig":{"desiredSize":%d}}]}`, fields, desired)
}

func TestUnchangedFileLeavesAnAdoptedGroupToItsAutoscaler(t *testing.T) {
	first := planFile(t, sizedFile(3, ""), liveWith(34, sizedGroup(3, "")))
	require.False(t, first.HasAction(plan.ConfigureNodeGroup.Is))

	grown := sizedGroup(10, plantest.Intents(t, first, plan.TagResource)[0].Tags[plan.DesiredSizeTag])
	second := planFile(t, sizedFile(3, ""), liveWith(34, grown))
	require.False(t, second.HasAction(plan.ConfigureNodeGroup.Is, plan.TagResource.Is))
}

func TestGroupOfAFixedSizeNeedsNoRecord(t *testing.T) {
	group := sizedGroup(3, "")
	group.Spec.ScalingConfig.MinSize, group.Spec.ScalingConfig.MaxSize = new(int32(3)), new(int32(3))
	p := planFile(t, `{"nodeGroups":[{"name":"web","scalingConfig":{"minSize":3,"maxSize":3,"desiredSize":3}}]}`,
		liveWith(34, group))
	require.False(t, p.HasAction(plan.ConfigureNodeGroup.Is, plan.TagResource.Is))
}

func TestDesiredSizeOutsideTheLiveLimitsBlocks(t *testing.T) {
	p := planFile(t, sizedFile(30, ""), liveWith(34, sizedGroup(3, "3")))
	require.Contains(t, plantest.Checks(p.Blockers()), "blocker desired-size:node group web")
}

func TestSmallerSizeWaitsUntilAReplacementIsOver(t *testing.T) {
	file, old := sizedFile(5, `"instanceTypes":["m5.4xlarge"],`), sizedGroup(20, "20")
	created := plantest.Intents(t, planFile(t, file, liveWith(34, old)), plan.CreateNodeGroup)[0]
	successor := sizedGroup(20, "")
	successor.ID, successor.Tags, successor.Spec.InstanceTypes = created.Name, created.Tags, created.InstanceTypes

	halfway := planFile(t, file, liveWith(34, old, successor))
	require.True(t, halfway.HasAction(plan.RetireNodeGroup.Is))
	require.False(t, halfway.HasAction(plan.ConfigureNodeGroup.Is, plan.TagResource.Is))

	resize := plantest.Intents(t, planFile(t, file, liveWith(34, successor)), plan.ConfigureNodeGroup)
	require.EqualValues(t, 5, *resize[0].ScalingConfig.DesiredSize)
}
