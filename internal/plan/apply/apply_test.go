package apply_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
)

func planFile(t *testing.T, file string, live plan.Live) *plan.Plan {
	request := apply.Request{Spec: api.Cluster{Name: "shop", Version: 34}}
	request.Spec.RoleARN = live.Cluster.Spec.RoleARN
	request.Spec.ResourcesVpcConfig.SubnetIDs = []string{"a", "b"}
	require.NoError(t, json.Unmarshal([]byte(file), &request.Spec))
	p, err := apply.Plan(request, live)
	require.NoError(t, err)
	return p
}

func TestEverySettingOfANewClusterCountsInTheHash(t *testing.T) {
	absent := plan.Live{State: plan.State{Supported: []api.Version{34}}, NoKubeAccess: true}
	seen := map[string]string{}
	for _, fields := range []string{
		``, `,"bootstrapSelfManagedAddons":false`, `,"resourcesVpcConfig":{"endpointPublicAccess":false}`,
		`,"deletionProtection":true`,
		`,"accessConfig":{"bootstrapClusterCreatorAdminPermissions":false}`, `,"tags":{"a":"b"}`,
		`,"computeConfig":{"enabled":true}`,
	} {
		hash := planFile(t, `{"roleArn":"role"`+fields+`}`, absent).Hash
		require.NotContains(t, seen, hash, fields)
		seen[hash] = fields
	}
}

func TestNarrowingTheEndpointIsAKindOfItsOwn(t *testing.T) {
	live := plan.Live{State: plantest.State(34), Exists: true}
	live.Cluster.Spec.ResourcesVpcConfig = api.VpcConfig{
		SubnetIDs: []string{"b", "a"}, EndpointPublicAccess: new(true), PublicAccessCidrs: []string{"192.0.2.0/24"},
	}
	widened := planFile(t, `{"resourcesVpcConfig":{"publicAccessCidrs":["192.0.2.0/24","198.51.100.0/24"]}}`, live)
	require.Len(t, plantest.Intents(t, widened, plan.ConfigureCluster), 1)
	narrowed := planFile(t, `{"resourcesVpcConfig":{"publicAccessCidrs":["198.51.100.0/24"]}}`, live)
	require.Len(t, plantest.Intents(t, narrowed, plan.RestrictEndpoint), 1)
	require.Empty(t, plantest.Intents(t, narrowed, plan.ConfigureCluster))
	require.Equal(t, "lock-out", narrowed.Findings[0].Check)
}

// liveWith returns a cluster on a version that has some node groups.
func liveWith(version api.Version, groups ...plan.Observed[api.NodeGroup]) plan.Live {
	live := plan.Live{State: plantest.State(version), Exists: true}
	live.NodeGroups = groups
	return live
}

func TestPreflightScopeRecordsThatAFileReplacesAL2(t *testing.T) {
	live := liveWith(32, plantest.NodeGroup("web", 32, "AL2_x86_64"))
	require.True(t,
		planFile(t, `{"nodeGroups":[{"name":"web","amiType":"AL2023_x86_64_STANDARD"}]}`, live).HopScope.ReplacesAL2)
	require.False(t, planFile(t, `{"nodeGroups":[{"name":"web"}]}`, live).HopScope.ReplacesAL2)
}

func TestLaterReplacementsKeepTheHopLimitAndTheDisk(t *testing.T) {
	group := plantest.NodeGroup("web", 34, "AL2023_x86_64_STANDARD")
	group.Spec.LaunchTemplate = api.LaunchTemplate{ID: "lt-1", Version: "1"}
	group.Spec.Tags = map[string]string{plan.DiskSizeTag: "50"}
	live := liveWith(34, group)
	successor := func(fields string) plan.NewNodeGroup {
		return plantest.Intents(t, planFile(t, `{"nodeGroups":[{"name":"web",`+fields+`}]}`, live),
			plan.CreateNodeGroup)[0]
	}

	same := successor(`"diskSize":50,"instanceTypes":["m7i.large"]`)
	require.Equal(t, []any{"lt-1", (*int32)(nil), "50"}, []any{
		same.LaunchTemplate.ID, same.DiskSize, same.Tags[plan.DiskSizeTag],
	})
	larger := successor(`"diskSize":80`)
	require.Equal(t, []any{"", int32(2), "80"}, []any{
		larger.LaunchTemplate.ID, larger.HopLimit, larger.Tags[plan.DiskSizeTag],
	})
	other := successor(`"amiType":"BOTTLEROCKET_x86_64"`)
	require.Equal(t, []any{"", int32(0), int32(50)}, []any{other.LaunchTemplate.ID, other.HopLimit, *other.DiskSize})
}

func TestAddonSettingsAreSentWithItsVersionUpdate(t *testing.T) {
	p := planFile(t, `{"addons":[{"name":"coredns","version":"latest","configurationValues":{"url":"a\/b"}}]}`,
		plantest.Live())
	require.Len(t, p.Actions, 1)
	require.NotEmpty(t, plantest.Intents(t, p, plan.UpdateAddon)[0].Settings.ConfigurationValues)
	require.Equal(t, []api.FieldChange{{Path: "configurationValues.url", To: "a/b"}}, p.Actions[0].Fields)
}

func TestPlanInMidUpgradeStillNamesTheFilesFields(t *testing.T) {
	request := apply.Request{Spec: api.Cluster{Name: "shop", Version: 34}, Progress: upgrade.Progress{Began: 33}}
	p, err := apply.Plan(request, plantest.Live())
	require.NoError(t, err)
	require.Equal(t, "file", p.FlagOrFile("flag", "file"))
}

func TestPruneDeletesOnlyOwnedResourcesAndNeverLocksOutTheWorker(t *testing.T) {
	const worker = "arn:aws:iam::123456789012:role/worker"
	owned := map[string]string{spec.OwnedTag: "true"}
	live := plan.Live{State: plantest.State(34), Exists: true, Principal: worker}
	live.AccessEntries = []plan.Observed[api.AccessEntry]{{ID: worker, Tags: owned}, {ID: "theirs"}}
	live.FargateProfiles = []plan.Observed[api.FargateProfile]{{ID: "ours", Tags: owned}, {ID: "theirs"}}
	request := apply.Request{Spec: api.Cluster{Name: "shop"}}

	p, err := apply.Plan(request, live)
	require.NoError(t, err)
	require.Empty(t, p.Actions)
	require.Equal(t, []string{"access entry " + worker, "Fargate profile ours"}, p.Dropped)

	request.Prune = true
	p, err = apply.Plan(request, live)
	require.NoError(t, err)
	require.Equal(t, []string{"Delete the access entry of " + worker, "Delete Fargate profile ours"},
		plantest.Titles(p))
	require.Equal(t, []string{"blocker lock-out:" + worker}, plantest.Checks(p.Blockers()))
}

func TestReferencesAreListedOnceEach(t *testing.T) {
	p := planFile(t, `{"nodeGroups":[{"name":"a","nodeRole":"role"},{"name":"b","nodeRole":"role"}]}`, plantest.Live())
	require.Equal(t, "[IAM role role subnet a subnet b]", fmt.Sprint(apply.References(p)))
}
