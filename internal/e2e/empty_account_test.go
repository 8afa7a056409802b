package e2e_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// accountListings are the aws commands that list what a cluster's life could leave behind.
var accountListings = []string{
	"ec2 describe-vpcs", "ec2 describe-subnets", "ec2 describe-route-tables", "ec2 describe-internet-gateways",
	// EC2 goes on listing a deleted gateway.
	"ec2 describe-nat-gateways --filter Name=state,Values=pending,available,deleting,failed",
	"ec2 describe-addresses", "ec2 describe-security-groups", "ec2 describe-network-interfaces",
	"ec2 describe-volumes", "ec2 describe-launch-templates",
	"elb describe-load-balancers", "elbv2 describe-load-balancers", "elbv2 describe-target-groups",
	"iam list-roles", "iam list-instance-profiles", "iam list-open-id-connect-providers", "eks list-clusters",
}

func (h *harness) listAccountWithCLI() map[string]string {
	h.t.Helper()
	lists := map[string]string{}
	for _, command := range accountListings {
		lists[command] = h.aws(strings.Fields(command)...)
	}
	return lists
}

// slowAccount has every delay that AWS has between a write and its effect.
func slowAccount() scenario.Behavior {
	return scenario.Behavior{
		NATGateway: duration(2 * time.Second), RolePropagation: duration(5 * time.Second),
		EC2Propagation: duration(500 * time.Millisecond),
	}
}

// leakInterface leaves what the VPC CNI does when its node goes too soon: a detached interface that holds a subnet and
// the cluster's security group.
func (h *harness) leakInterface() {
	vpc := h.cluster().ResourcesVpcConfig
	out := must(ec2.NewFromConfig(h.awsConfig()).CreateNetworkInterface(h.ctx, &ec2.CreateNetworkInterfaceInput{
		SubnetId: &vpc.SubnetIds[0], Groups: []string{*vpc.ClusterSecurityGroupId},
	}))(h)
	h.tag(*out.NetworkInterface.NetworkInterfaceId, "cluster.k8s.amazonaws.com/name", h.name)
}

func TestAnEmptyAccountIsGivenBackAsItWas(t *testing.T) {
	runEarly(t, func(t *testing.T) {
		h := newEmptyAccount(t, slowAccount())
		h.startWorker()
		before := h.listAccountWithCLI()

		// Each command gets only the optional statements that the manual names for it.
		policy := policySelection{
			files:    []string{"plan", "upgrade", "apply", "teardown", "create"},
			keepSids: []string{"OptionalCreatedRead", "OptionalFirstUse"},
		}
		h.setUserPolicy(policy)
		h.start("eksflow", "create", h.name, "--version", "1.34", "--nodes", "1", "--yes").wantExit(0)
		must(h.eks.CreateAddon(h.ctx,
			&eks.CreateAddonInput{ClusterName: &h.name, AddonName: new("aws-ebs-csi-driver")}))(h)
		h.kubectlApply(fixtures.LoadBalancerController + fixtures.StorageClasses + yamlStream(
			loadBalancerService("internal", ""), loadBalancerService("public", `sandbox.eksflow.io/classic: "true"`),
			claim("data", "gp3"), deploymentMounting("db", "data")))
		h.waitForAWSResources(2, 1, 0)
		balancers := must(elbv2.NewFromConfig(h.awsConfig()).DescribeLoadBalancers(h.ctx, nil))(h).LoadBalancers
		require.Equal(t, h.cluster().ResourcesVpcConfig.VpcId, balancers[0].VpcId)
		h.leakInterface()
		require.Equal(t, map[string]int{
			"VPC": 1, "internet gateway": 1, "subnet": 6, "address": 1, "NAT gateway": 1, "role": 2,
		}, countKinds(h.accountSnapshot(), "VPC", "internet gateway", "subnet", "address", "NAT gateway", "role"))

		h.upgrade("1.35", "--yes").wantExit(0)
		h.requireVersion("1.35")

		policy.keepSids = append(policy.keepSids, "OptionalTeardown")
		h.setUserPolicy(policy)
		run := h.teardown("--volumes", "delete", "-o", "json").wantExit(0).decodeRun()
		require.Empty(t, run.Survivors)
		require.Equal(t, before, h.listAccountWithCLI())
		for _, call := range h.awsCalls() {
			// The policy lets the simulator be asked only about an identity with eksflow in its name.
			require.True(t, call.Status != 403 || call.Operation == "SimulatePrincipalPolicy", "%+v", call)
		}
	})
}

// countKinds counts an account snapshot's lines of those kinds.
func countKinds(snapshot []string, kinds ...string) map[string]int {
	counts := map[string]int{}
	for _, line := range snapshot {
		if kind, _, _ := strings.Cut(line, ":"); slices.Contains(kinds, kind) {
			counts[kind]++
		}
	}
	return counts
}
