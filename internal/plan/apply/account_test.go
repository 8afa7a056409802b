package apply_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

// account is a model of an AWS account, on which plans are carried out.
type account struct {
	t *testing.T
	plan.Live
	prune bool
}

func emptyAccount(t *testing.T) *account {
	a := &account{t: t, Live: plan.Live{State: plantest.State(0), HasIdentityAgent: true}}
	a.Default = 33
	a.Network.Zones = []string{"us-west-2a", "us-west-2b", "us-west-2c", "us-west-2d"}
	return a
}

func (a *account) plan(body string) *plan.Plan {
	var file api.Cluster
	_, problems := strict.YAML([]byte("name: shop\nregion: us-west-2\n"+body), &file)
	require.Empty(a.t, problems)
	return a.planFile(file)
}

func (a *account) planFile(file api.Cluster) *plan.Plan {
	require.Empty(a.t, validate.Cluster(file))
	before := string(plan.MustEncode(file))
	p, err := apply.Plan(apply.Request{Spec: file, Prune: a.prune}, a.Live)
	require.NoError(a.t, err)
	require.Equal(a.t, before, string(plan.MustEncode(file)), "the planner changed its request")
	return p
}

// apply carries a file's plan out, and requires the next one to be empty.
func (a *account) apply(body string) *plan.Plan {
	p := a.plan(body)
	require.Empty(a.t, p.Blockers())
	a.carryOut(p, len(p.Actions))
	require.Empty(a.t, plantest.Titles(a.plan(body)))
	return p
}

var stageOrder = []string{
	"role.put", "vpc.put", "internet-gateway.put", "subnet.put", "address.put", "nat-gateway.put", "route-table.put",
	"cluster.create",
}

// carryOut runs a plan's first steps.
func (a *account) carryOut(p *plan.Plan, steps int) {
	rank := func(action api.Action) uint { return uint(slices.Index(stageOrder, string(action.Kind))) }
	actions := slices.SortedStableFunc(slices.Values(p.Actions), func(x, y api.Action) int {
		return cmp.Compare(rank(x), rank(y))
	})
	for _, action := range actions[:steps] {
		switch {
		case plan.DeleteNATGateways.Is(action), plan.DeleteDuplicates.Is(action):
			a.deleteParts(action)
		case action.Target.Kind == api.ResourceNetwork:
			a.putPart(intentOf[plan.NetworkIntent](a, action))
		case plan.DeleteRole.Is(action):
			a.IAM.Roles = slices.DeleteFunc(a.IAM.Roles, func(r plan.Role) bool {
				return r.RoleName == action.Target.Name
			})
		case action.Target.Kind == api.ResourceRole:
			a.putRole(intentOf[plan.RoleIntent](a, action))
		default:
			a.changeCluster(action)
		}
	}
}

func intentOf[T any](a *account, action api.Action) (intent T) {
	require.NoError(a.t, json.Unmarshal(action.Intent, &intent))
	return intent
}

func (a *account) changeCluster(action api.Action) {
	ids := a.Network.IDs()
	switch {
	case plan.CreateCluster.Is(action):
		want := intentOf[plan.CreateClusterIntent](a, action)
		want.ResourcesVpcConfig.SubnetIDs = ids.Resolve(want.ResourcesVpcConfig.SubnetIDs)
		a.Exists, a.Version, a.Cluster.Spec, a.Issuer = true, want.Version, want.ClusterSettings, "issuer"
	case plan.CreateNodeGroup.Is(action):
		group := intentOf[plan.NewNodeGroup](a, action).NodeGroup
		group.Subnets, group.ScalingConfig = ids.Resolve(group.Subnets), plan.ScalingWithDefaults(group.ScalingConfig)
		id := group.Name
		group.Name = group.Tags[plan.NameTag]
		a.NodeGroups = append(a.NodeGroups,
			plan.Observed[api.NodeGroup]{Spec: group, ID: id, Status: plan.StatusActive, Tags: group.Tags})
	case plan.RetireNodeGroup.Is(action):
		a.NodeGroups = slices.DeleteFunc(a.NodeGroups, func(g plan.Observed[api.NodeGroup]) bool {
			return g.ID == action.Target.Name
		})
	case plan.InstallNetworkAddon.Is(action):
		addon := intentOf[api.Addon](a, action)
		a.Addons = append(a.Addons, plan.Observed[api.Addon]{Spec: addon, ID: addon.Name, Status: plan.StatusActive})
	case plan.PutPodIdentity.Is(action):
		a.PodIdentities = append(a.PodIdentities,
			plan.Observed[api.PodIdentity]{Spec: intentOf[api.PodIdentity](a, action)})
	case plan.PutOIDCProvider.Is(action):
		a.IAM.Providers = []plan.OIDCProvider{{
			ARN: plan.ProviderARN(a.Identity.ARN, "issuer"), Owned: true, Tags: intentOf[map[string]string](a, action),
		}}
	case plan.DeleteOIDCProvider.Is(action):
		a.IAM.Providers = nil
	default:
		a.t.Fatalf("the model cannot carry out %s", action.ID)
	}
}

func (a *account) putPart(want plan.NetworkIntent) {
	id := "id:" + want.Name
	if a.Network.ByID(id) == nil {
		a.Network.Parts = append(a.Network.Parts, plan.NetworkPart{
			PartRef: plan.PartRef{Kind: want.Kind, ID: id}, Name: want.Name, VPC: "id:vpc", CIDR: want.CIDR,
			Tags: map[string]string{}, Routes: map[string]string{}, Associations: map[string]string{},
		})
	}
	part := a.Network.ByID(id)
	part.PublicIPs = want.PublicIPs
	maps.Copy(part.Tags, want.Tags)
	if want.Gateway != "" {
		require.NotNil(a.t, a.Network.ByID("id:"+want.Gateway))
		part.Routes[plan.DefaultRoute] = "id:" + want.Gateway
	}
	for _, subnet := range want.Subnets {
		if want.Kind == api.AWSRouteTable {
			part.Associations["id:"+subnet] = "association"
		}
	}
}

func (a *account) deleteParts(action api.Action) {
	for _, deletion := range action.Deletes.Objects {
		if _, table, isRoute := strings.Cut(deletion.Name, " of "); isRoute {
			clear(a.Network.ByID(table).Routes)
		}
		a.Network.Parts = slices.DeleteFunc(a.Network.Parts, func(p plan.NetworkPart) bool {
			return p.ID == deletion.Name
		})
	}
}

func (a *account) putRole(want plan.RoleIntent) {
	if _, name := plan.SplitRoleARN(want.ARN); a.IAM.Role(want.ARN) == nil {
		a.IAM.Roles = append(a.IAM.Roles,
			plan.Role{ARN: want.ARN, RoleName: name, Owned: true, Inline: map[string]json.RawMessage{}})
	}
	role := a.IAM.Role(want.ARN)
	var own bool
	role.Trust, role.Issuer, own = plan.ParseTrust(want.Trust.Document(a.Identity.ARN, "issuer"), a.Identity.ARN)
	require.True(a.t, own)
	role.Tags, role.Boundary, role.ForeignTrust = want.Tags, want.Boundary, false
	role.Attached = slices.DeleteFunc(plan.SortedUnique(append(role.Attached, want.Attach...)), func(arn string) bool {
		return slices.Contains(want.Detach, arn)
	})
	maps.Copy(role.Inline, want.Inline)
	for _, name := range want.DropInline {
		delete(role.Inline, name)
	}
}

// role returns the role with a name in the file, or nil.
func (a *account) role(name string) *plan.Role {
	for i, role := range a.IAM.Roles {
		if role.Tags[plan.NameTag] == name {
			return &a.IAM.Roles[i]
		}
	}
	return nil
}

// policies returns the names of a role's managed policies.
func (a *account) policies(name string) (names []string) {
	for _, arn := range a.role(name).Attached {
		names = append(names, arn[strings.LastIndex(arn, "/")+1:])
	}
	return names
}
