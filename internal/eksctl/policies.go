package eksctl

import (
	"encoding/json"
	"regexp"

	"github.com/eksflow/eksflow/internal/config/spec"
)

// AWS managed policies, by path and name.
const (
	cniPolicy        = "AmazonEKS_CNI_Policy"
	ebsPolicy        = "service-role/AmazonEBSCSIDriverPolicy"
	efsPolicy        = "service-role/AmazonEFSCSIDriverPolicy"
	ecrPushPolicy    = "AmazonEC2ContainerRegistryPowerUser"
	cloudWatchPolicy = "CloudWatchAgentServerPolicy"
)

// wellKnown is one of eksctl's switches for a policy.
type wellKnown struct {
	name string
	// policy is the managed policy for it, if AWS has one.
	policy string
	// substitute is set if eksctl writes a policy of its own instead.
	substitute bool
}

var (
	// podPolicies are the fields of wellKnownPolicies.
	podPolicies = []wellKnown{
		{name: "imageBuilder", policy: ecrPushPolicy},
		{name: "ebsCSIController", policy: ebsPolicy},
		{name: "efsCSIController", policy: efsPolicy, substitute: true},
		{name: "autoScaler"}, {name: "awsLoadBalancerController"}, {name: "externalDNS"}, {name: "certManager"},
	}
	// nodePolicies are the fields of withAddonPolicies.
	nodePolicies = []wellKnown{
		{name: "imageBuilder", policy: ecrPushPolicy},
		{name: "ebs", policy: ebsPolicy},
		{name: "cloudWatch", policy: cloudWatchPolicy},
		{name: "efs", policy: efsPolicy, substitute: true},
		{name: "fsx", policy: "AmazonFSxFullAccess", substitute: true},
		{name: "xRay", policy: "AWSXRayDaemonWriteAccess", substitute: true},
		{name: "appMesh", policy: "AWSAppMeshFullAccess", substitute: true},
		{name: "autoScaler"}, {name: "awsLoadBalancerController"}, {name: "albIngress"}, {name: "externalDNS"},
		{name: "certManager"}, {name: "appMeshPreview"},
	}
)

// readWellKnown returns the ARNs of the managed policies for the switches that are on.
func (c *converter) readWellKnown(f *field, switches []wellKnown) (arns []string) {
	for _, known := range switches {
		on := f.get(known.name)
		switch {
		case !on.isTrue():
		case known.policy == "":
			on.note(LeftOut, "AWS has no managed policy for it; put the document that the controller's project "+
				"publishes in the role's policy, in iam.roles")
		default:
			arns = append(arns, c.managedPolicy(known.policy))
			if known.substitute {
				on.note(Changed, "the role gets AWS's "+known.policy+" in place of eksctl's own policy; check that "+
					"it allows no more and no less than you need")
			}
		}
	}
	return arns
}

// dropWellKnown lists the switches that are on for a role that exists already.
func dropWellKnown(f *field, switches []wellKnown) {
	for _, known := range switches {
		f.dropEach(LeftOut, roleNotCreated, known.name)
	}
}

func (c *converter) managedPolicy(name string) string {
	return "arn:" + spec.PartitionOf(c.out.Region) + ":iam::aws:policy/" + name
}

var cloudFormationFunction = regexp.MustCompile(`"(Ref|Fn::\w+)":`)

// readPolicy returns a policy document, or nil if there is none.
func readPolicy(f *field) json.RawMessage {
	if cloudFormationFunction.Match(peek[json.RawMessage](f)) {
		f.drop(NotEquivalent, "it uses a CloudFormation function, which eksflow does not evaluate, and it may deny "+
			"something; write the values out, and convert the file again")
		return nil
	}
	if len(read[map[string]json.RawMessage](f)) == 0 {
		return nil
	}
	return peek[json.RawMessage](f)
}

// mustJSON encodes a value that is made of strings and of valid JSON.
func mustJSON(value any) json.RawMessage {
	data, _ := json.Marshal(value) // Those always encode.
	return data
}
