package guard

import (
	"slices"

	"github.com/eksflow/eksflow/workflows/api"
)

// The rules.
const (
	Evictions api.DeleteRule = "evictions"
	// Records are eksflow's inventory and Helm's revisions.
	Records api.DeleteRule = "records"
	// Hooks are the objects of a chart's hooks.
	Hooks api.DeleteRule = "hooks"
	// AddonObjects are deleted by EKS, so the rule only shows in the plan.
	AddonObjects api.DeleteRule = "addon-objects"
	// ReplacedNodes are the instances of a group that is rolled.
	ReplacedNodes api.DeleteRule = "replaced-nodes"
	// ControllerCreated are the stateless AWS resources that a cluster's controllers created.
	ControllerCreated api.DeleteRule = "controller-made"
	// ACMESolvers are the Ingresses that cert-manager creates for the duration of a challenge.
	ACMESolvers api.DeleteRule = "solvers"
	// MountingPods are the pods that mount the volumes that a teardown deletes.
	MountingPods api.DeleteRule = "mounting-pods"
	// KarpenterNodes are Karpenter's NodeClaims, and the PodDisruptionBudgets that would block their drain.
	KarpenterNodes api.DeleteRule = "karpenter-nodes"
	// TeardownPolicy is the admission policy that a teardown creates.
	TeardownPolicy api.DeleteRule = "teardown-policy"
	// Duplicates are the unused copies of a network's parts that EC2 made after a lost reply.
	Duplicates api.DeleteRule = "duplicates"
)

const (
	// SolverLabel marks the objects that cert-manager creates for a challenge.
	SolverLabel = "acme.cert-manager.io/http01-solver"
	// TeardownPolicyName is the name of the teardown's admission policy, and of its binding.
	TeardownPolicyName = "eksflow-teardown"
)

// DescribeRule describes what a rule approves, for display in a plan. It is empty for eksflow's own records.
func DescribeRule(r api.DeleteRule) string {
	switch r {
	case Evictions:
		return "pods, by eviction"
	case Hooks:
		return "the chart's hook objects, if it has any, as their delete policy says"
	case AddonObjects:
		return "the objects that EKS installed for the add-on"
	case ReplacedNodes:
		return "the old instances, each once it is drained"
	case ControllerCreated:
		return "instances, load balancers, target groups, interfaces and security groups that the cluster's " +
			"controllers made"
	case ACMESolvers:
		return "any temporary Ingress of cert-manager's"
	case MountingPods:
		return "the pods that mount these volumes, and pods' ephemeral volumes if all volumes are to go"
	case KarpenterNodes:
		return "Karpenter's NodeClaims with their instances, and every PodDisruptionBudget"
	case Duplicates:
		return "any unused second copy of the VPC, the internet gateway, an address or a route table"
	default:
		return ""
	}
}

func ruleApproves(r api.DeleteRule, request Request) bool {
	target := request.Deletions[0]
	is := func(group string, kinds ...string) bool {
		return target.Group == group && slices.Contains(kinds, target.Kind)
	}
	switch r {
	case Evictions:
		return request.Eviction
	case Records:
		return is("", "ConfigMap") && target.Namespace == "kube-system" &&
			request.Labels["eksflow.io/inventory"] != "" ||
			is("", "Secret") && request.Labels["owner"] == "helm"
	case Hooks:
		return request.Annotations["helm.sh/hook"] != "" && target.Data == ""
	case ReplacedNodes:
		return is(AWS, "instance")
	case ControllerCreated:
		return is(AWS, "instance", "load balancer", "target group", "network interface", "security group")
	case ACMESolvers:
		return request.Labels[SolverLabel] != ""
	case MountingPods:
		return is("", "Pod")
	case KarpenterNodes:
		return is("karpenter.sh", "NodeClaim") || is("policy", "PodDisruptionBudget")
	case TeardownPolicy:
		return target.Group == "admissionregistration.k8s.io" && target.Name == TeardownPolicyName
	case Duplicates:
		return is(AWS, string(api.AWSVPC), string(api.AWSInternetGateway), string(api.AWSAddress),
			string(api.AWSRouteTable))
	default:
		return false
	}
}
