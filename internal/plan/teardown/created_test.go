package teardown_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/workflows/api"
)

func networkPart(kind api.AWSResourceKind, id, vpc string) plan.NetworkPart {
	return plan.NetworkPart{PartRef: plan.PartRef{Kind: kind, ID: id}, VPC: vpc}
}

func TestOnlyWhatOutlastsTheClusterIsATenant(t *testing.T) {
	resource := func(kind api.AWSResourceKind, id string, tags map[string]string) teardown.VPCResource {
		return teardown.VPCResource{AWSResource: teardown.AWSResource{Kind: kind, ID: id, Name: id, Tags: tags}}
	}
	networkInterface := func(id, description, instance string, groups ...string) teardown.VPCResource {
		o := resource(api.AWSNetworkInterface, id, nil)
		o.Description, o.Instance, o.Groups = description, instance, groups
		return o
	}
	shared := networkInterface("eni-shared", "ELB net/x", "")
	shared.Foreign = true
	resources := []teardown.VPCResource{
		resource(api.AWSInstance, "i-managed",
			map[string]string{"eks:cluster-name": "shop", "eks:nodegroup-name": "a"}),
		resource(api.AWSInstance, "i-karpenter",
			map[string]string{"kubernetes.io/cluster/shop": "owned", "karpenter.sh/nodepool": "a"}),
		resource(api.AWSSecurityGroup, "default", nil),
		resource(api.AWSSecurityGroup, "sg-cluster", map[string]string{"aws:eks:cluster-name": "shop"}),
		resource(api.AWSSecurityGroup, "eks-remoteAccess-1", map[string]string{"eks": "a"}),
		networkInterface("eni-node", "", "i-managed"), networkInterface("eni-nat", "", ""),
		networkInterface("eni-plane", "Amazon EKS shop", ""), networkInterface("eni-balancer", "ELB app/x", ""),
		networkInterface("eni-fargate", "", "", "sg-cluster"), networkInterface("eni-self", "", "i-self"),

		resource(api.AWSInstance, "i-self",
			map[string]string{"kubernetes.io/cluster/shop": "owned", "aws:autoscaling:groupName": "a"}),
		resource(api.AWSLoadBalancer, "terraform", map[string]string{"kubernetes.io/cluster/shop": "owned"}),
		networkInterface("eni-other", "Amazon EKS shop2", ""), networkInterface("eni-db", "RDS", "", "sg-db"), shared,
	}
	network := plan.Network{
		GatewayInterfaces: []string{"eni-nat"},
		Foreign:           []plan.NetworkPart{networkPart(api.AWSSubnet, "theirs", "vpc")},
	}
	own := teardown.OwnResources{Cluster: "shop", NodeGroups: []string{"a"}, FargateGroup: "sg-cluster"}
	require.Equal(t, []string{
		"instance i-self", "load balancer terraform", "network interface eni-other (Amazon EKS shop2)",
		"network interface eni-db (RDS)", "network interface eni-shared (ELB net/x)", "subnet theirs",
	}, teardown.Tenants("vpc", own, network, resources))
}

func TestATeardownDeletesWhatEksflowCreatedUnlessOthersRelyOnIt(t *testing.T) {
	r := teardown.State{Name: "shop"}
	r.Cluster.Spec.RoleARN = "role/cluster"
	r.Network.Parts = []plan.NetworkPart{
		networkPart(api.AWSVPC, "used", "used"), networkPart(api.AWSNATGateway, "nat", "used"),
		networkPart(api.AWSVPC, "copy", "copy"), networkPart(api.AWSAddress, "spare", ""),
		{PartRef: plan.PartRef{Kind: api.AWSAddress, ID: "moved"}, ForeignUser: "i-1"},
	}
	r.Tenants = map[string][]string{"used": {"instance i-1"}}
	r.Templates = map[string]string{"lt-1": "", "lt-2": "cluster other"}
	r.IAM.Roles = []plan.Role{
		{
			ARN: "role/cluster", RoleName: "cluster", Attached: []string{"p"},
			Profiles: []plan.InstanceProfile{{Name: "k"}},
		},
		{ARN: "role/node", RoleName: "node", ForeignUser: "cluster other uses it"},
	}
	require.ElementsMatch(t, []string{
		"IAM role cluster", "policy attachment p of cluster", "instance profile k", "launch template lt-1",
		"Elastic IP address spare", "VPC copy",
	}, deletedBy(teardown.Plan(api.TeardownOptions{}, r)))
	reasons := map[string]string{}
	for _, survivor := range r.Related(api.TeardownOptions{}).Resources {
		if survivor.Kind != api.AWSLogGroup {
			reasons[survivor.ID] = survivor.Reason
		}
	}
	require.Equal(t, map[string]string{
		"used": teardown.TenantReason([]string{"instance i-1"}), "nat": "it stays with VPC used",
		"moved":     "i-1 uses it",
		"role/node": "cluster other uses it", "lt-2": "cluster other uses it",
	}, reasons)
}
