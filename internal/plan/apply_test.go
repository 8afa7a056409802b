package plan_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

func planOf(t *testing.T, file string, live plan.Live) *plan.Plan {
	request := plan.ApplyRequest{Spec: spec.Cluster{Name: "shop", Version: 34}}
	request.Spec.RoleARN = live.Cluster.Spec.RoleARN
	request.Spec.ResourcesVpcConfig.SubnetIDs = []string{"a", "b"}
	require.NoError(t, json.Unmarshal([]byte(file), &request.Spec))
	p, err := plan.ForApply(request, live)
	require.NoError(t, err)
	return p
}

func TestEverySettingOfANewClusterCountsInTheHash(t *testing.T) {
	absent := plan.Live{State: plan.State{Supported: versions{34}}, Blind: true}
	seen := map[string]string{}
	for _, fields := range []string{
		``, `,"bootstrapSelfManagedAddons":false`, `,"resourcesVpcConfig":{"endpointPublicAccess":false}`, `,"deletionProtection":true`,
		`,"accessConfig":{"bootstrapClusterCreatorAdminPermissions":false}`, `,"tags":{"a":"b"}`, `,"computeConfig":{"enabled":true}`,
	} {
		hash := planOf(t, `{"roleArn":"role"`+fields+`}`, absent).Hash
		require.NotContains(t, seen, hash, fields)
		seen[hash] = fields
	}
}

func TestNarrowingTheEndpointIsAKindOfItsOwn(t *testing.T) {
	live := plan.Live{State: cluster(34), Exists: true}
	live.Cluster.Spec.ResourcesVpcConfig = spec.VpcConfig{SubnetIDs: []string{"b", "a"}, EndpointPublicAccess: new(true), PublicAccessCidrs: []string{"192.0.2.0/24"}}
	widened := planOf(t, `{"resourcesVpcConfig":{"publicAccessCidrs":["192.0.2.0/24","198.51.100.0/24"]}}`, live)
	require.Len(t, intents(t, widened, plan.ConfigureCluster), 1)
	narrowed := planOf(t, `{"resourcesVpcConfig":{"publicAccessCidrs":["198.51.100.0/24"]}}`, live)
	require.Len(t, intents(t, narrowed, plan.RestrictEndpoint), 1)
	require.Empty(t, intents(t, narrowed, plan.ConfigureCluster))
	require.Equal(t, "lock-out", narrowed.Findings[0].Check)
}

func TestPreflightIsToldOfAFileThatReplacesAL2(t *testing.T) {
	old := plan.Held[spec.NodeGroup]{ID: "web", Status: "ACTIVE", Spec: spec.NodeGroup{Name: "web", Version: 32, NodeShape: spec.NodeShape{AMIType: "AL2_x86_64"}}}
	live := plan.Live{State: cluster(32), Exists: true, Groups: []plan.Held[spec.NodeGroup]{old}}
	live.NodeGroups = []plan.NodeGroup{{Name: "web", Version: 32, Status: "ACTIVE", AMIType: "AL2_x86_64", Held: old}}
	require.True(t, planOf(t, `{"nodeGroups":[{"name":"web","amiType":"AL2023_x86_64_STANDARD"}]}`, live).Upgrade.Reach.ReplacesAL2)
	require.False(t, planOf(t, `{"nodeGroups":[{"name":"web"}]}`, live).Upgrade.Reach.ReplacesAL2)
}
