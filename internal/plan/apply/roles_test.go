package apply_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	networkAndGroup = "network: {}\nnodeGroups: [{name: web}]\n"
	awsPolicy       = "arn:aws:iam::aws:policy/"
)

func TestTheCNIPolicyLeavesTheNodeRoleOnlyOnceTheAddonHasItsOwn(t *testing.T) {
	a := emptyAccount(t)
	a.apply(networkAndGroup + "iam: {}")
	require.Equal(t, []string{"AmazonEKSClusterPolicy"}, a.policies("cluster"))
	require.Contains(t, a.policies("node"), "AmazonEKS_CNI_Policy")
	require.Len(t, a.IAM.Roles, 2)

	a.role("node").Attached = append(a.role("node").Attached, awsPolicy+"Theirs")
	p := a.apply(networkAndGroup + "iam: {roles: [{name: cni}]}\naddons: [{name: vpc-cni, serviceAccountRoleArn: cni}]")
	require.Empty(t, plantest.Intents(t, p, plan.PutRole))
	require.Equal(t, []string{awsPolicy + "AmazonEKS_CNI_Policy"}, plantest.Intents(t, p, plan.NarrowRole)[0].Detach)
	require.Equal(t, []string{"AmazonEC2ContainerRegistryPullOnly", "AmazonEKSWorkerNodePolicy", "Theirs"},
		a.policies("node"))
	require.Equal(t, []string{"AmazonEKS_CNI_Policy"}, a.policies("cni"))
	require.Equal(t, []string{"kube-system/aws-node"}, a.role("cni").Trust.ServiceAccounts)
	require.Empty(t,
		a.plan(networkAndGroup+"iam: {roles: [{name: cni, serviceAccounts: [kube-system/aws-node]}]}").Actions,
		"an add-on that the file leaves out still has its role")
}

func TestRolesSuitTheirPartitionAndAddressFamily(t *testing.T) {
	a := emptyAccount(t)
	a.Identity.ARN = "arn:aws-cn:eks:cn-north-1:123456789012:cluster/shop"
	a.apply("iam: {}\nresourcesVpcConfig: {subnetIds: [a, b]}\nkubernetesNetworkConfig: {ipFamily: ipv6}\n" +
		"nodeGroups: [{name: web}]")
	node := a.role("node")
	require.Equal(t, []string{
		"arn:aws-cn:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly",
		"arn:aws-cn:iam::aws:policy/AmazonEKSWorkerNodePolicy",
	}, node.Attached)
	require.Contains(t, string(node.Inline[plan.CNIIPv6Policy]), "ec2:AssignIpv6Addresses")
	require.Contains(t, node.Trust.Document(a.Identity.ARN, ""), `"ec2.amazonaws.com.cn"`)
}

func TestARoleThatChangesItsTrustKeepsTheOldOneUntilTheEnd(t *testing.T) {
	a := emptyAccount(t)
	a.apply(networkAndGroup + "iam: {roles: [{name: app, serviceAccounts: [shop/app], policy: {Statement: [a]}}]}")
	a.prune = true
	p := a.apply(networkAndGroup + "iam: {roles: [{name: app}]}\n" +
		"podIdentities: [{namespace: shop, serviceAccount: app, roleArn: app}]")
	require.Equal(t, "PodIdentity, shop/app", plantest.Intents(t, p, plan.PutIRSARole)[0].Trust.String())
	require.Equal(t, "PodIdentity", a.role("app").Trust.String())
	require.Empty(t, a.role("app").Inline)
	require.Empty(t, a.IAM.Providers)
}

func TestWhatEksflowDidNotCreateIsNeitherAdoptedNorReplaced(t *testing.T) {
	a := emptyAccount(t)
	a.IAM.Roles = []plan.Role{{ARN: "arn:aws:iam::123456789012:role/team/APP", RoleName: "APP"}}
	p := a.plan("network: {}\niam: {roles: [{name: app, roleName: app, serviceAccounts: [a/b]}]}")
	require.Equal(t, []string{"blocker name-taken:IAM role app"}, plantest.Checks(p.Blockers()))
	require.Empty(t, plantest.Intents(t, p, plan.PutIRSARole))

	const theirs = "arn:aws:iam::123456789012:role/theirs"
	a = emptyAccount(t)
	a.apply("network: {}\nroleArn: " + theirs + "\nnodeGroups: [{name: web, nodeRole: " + theirs + "}]")
	require.Empty(t, a.plan(networkAndGroup+"iam: {}").Actions)

	a.IAM.Providers = []plan.OIDCProvider{{ARN: plan.ProviderARN(a.Identity.ARN, "issuer")}}
	const irsa = "roles: [{name: app, serviceAccounts: [a/b]}]}"
	require.Equal(t, []string{"blocker name-taken:the OIDC provider"},
		plantest.Checks(a.plan("iam: {"+irsa).Blockers()))
	a.apply("iam: {oidcProvider: false, " + irsa)
	require.Contains(t, plantest.Checks(a.plan("iam: {oidcProvider: false, path: /a/, " + irsa).Blockers())[0],
		"immutable-field:IAM role")
}

func TestADroppedRoleStaysWhileAnythingUsesIt(t *testing.T) {
	const file = "network: {}\niam: {roles: [{name: app, serviceAccounts: [a/b]}]}\n"
	for user, use := range map[string]func(*account){
		"": func(*account) {},
		"a/c uses": func(a *account) {
			a.apply(file + "podIdentities: [{namespace: a, serviceAccount: c, roleArn: app}]")
		},
		"a/b is annotated": func(a *account) {
			a.IAM.Annotated = map[string][]api.ResourceRef{a.role("app").ARN: {{Namespace: "a", Name: "b"}}}
		},
		"Karpenter": func(a *account) { a.role("app").Profiles = []plan.InstanceProfile{{OfNodePool: true}} },
		"trust":     func(a *account) { a.role("app").ForeignTrust = true },
		"inline":    func(a *account) { a.role("app").ForeignInline = []string{"theirs"} },
	} {
		a := emptyAccount(t)
		a.apply(file)
		a.IAM.Providers[0].TrustedBy = []string{a.role("app").ARN}
		use(a)
		require.Len(t, a.apply("network: {}\niam: {}").Dropped, 2)
		a.prune = true
		p := a.apply("network: {}\niam: {}")
		require.Equal(t, user == "", a.role("app") == nil, user)
		require.Equal(t, user == "", a.IAM.Providers == nil, user)
		if user != "" {
			require.Contains(t, p.Findings[0].Message, user)
		}
	}
}

func TestAnImportedFileChangesNothingAndCreatesTheClusterAgain(t *testing.T) {
	a := emptyAccount(t)
	a.apply(`
network: {cidr: 10.2.0.0/16, nat: perZone, tags: {team: a}}
iam:
  path: /team/
  permissionsBoundary: arn:aws:iam::123456789012:policy/boundary
  roles:
  - {name: node, policyArns: [` + awsPolicy + `AmazonSSMManagedInstanceCore]}
  - {name: cni}
  - {name: app, roleName: app, serviceAccounts: [a/*], policy: {Statement: [a]}}
nodeGroups: [{name: web}]
addons: [{name: vpc-cni, podIdentityAssociations: [{serviceAccount: aws-node, roleArn: cni}]}]
`)
	file := apply.Import(api.ClusterRef{Name: "shop", Region: "us-west-2"}, a.Live)
	a.prune = true
	require.Empty(t, plantest.Titles(a.planFile(file)))
	text := string(plan.MustEncode(file))
	require.False(t, strings.Contains(text, "id:") || strings.Contains(text, ":role/"), text)

	again := emptyAccount(t)
	p := again.planFile(file)
	again.carryOut(p, len(p.Actions))
	require.ElementsMatch(t, a.IAM.Roles, again.IAM.Roles)
	require.ElementsMatch(t, a.Network.Parts, again.Network.Parts)
}

func TestAServiceAccountCannotHaveItsOwnPodIdentityAndAnAddons(t *testing.T) {
	a := emptyAccount(t)
	const file = networkAndGroup + "iam: {roles: [{name: cni}]}\n"
	a.apply(file + "podIdentities: [{namespace: kube-system, serviceAccount: aws-node, roleArn: cni}]")
	require.NotContains(t, a.policies("node"), "AmazonEKS_CNI_Policy")
	p := a.plan(file + "addons: [{name: vpc-cni, podIdentityAssociations: [{serviceAccount: aws-node, roleArn: cni}]}]")
	require.Equal(t, []string{"blocker name-taken:add-on vpc-cni"}, plantest.Checks(p.Blockers()))
}

func TestWindowsNodesAddTheResourceControllersPolicy(t *testing.T) {
	a := emptyAccount(t)
	a.apply("network: {}\niam: {}\nnodeGroups: [{name: win, amiType: WINDOWS_CORE_2022_x86_64}]")
	require.Equal(t, []string{"AmazonEKSClusterPolicy", "AmazonEKSVPCResourceController"}, a.policies("cluster"))
}
