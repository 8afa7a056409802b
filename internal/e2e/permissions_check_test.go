package e2e_test

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// policySelection is a selection from deploy/iam, as docs/permissions.md describes.
type policySelection struct {
	files []string
	// keepSids are Sid prefixes of the optional statements to keep, and without lists actions to remove.
	keepSids, without []string
	extra             []iamStatement
}

// setUserPolicy makes a selection the only policy of the harness's user. The sandbox then enforces it.
func (h *harness) setUserPolicy(r policySelection) {
	h.t.Helper()
	whole := iamPolicy{Version: "2012-10-17", Statement: r.extra}
	for _, file := range r.files {
		for _, s := range must(iamPolicies())(h)[file].Statement {
			kept := slices.ContainsFunc(r.keepSids, func(prefix string) bool {
				return strings.HasPrefix(s.Sid, prefix)
			})
			s.Action = slices.DeleteFunc(s.Action, func(action string) bool {
				return slices.Contains(r.without, action)
			})
			if kept || !strings.HasPrefix(s.Sid, "Optional") {
				whole.Statement = append(whole.Statement, s)
			}
		}
	}
	document := strings.NewReplacer("REGION", region, "ACCOUNT", h.account, "CLUSTER", h.name).
		Replace(string(must(json.Marshal(whole))(h)))
	must(iam.NewFromConfig(h.awsConfig()).PutUserPolicy(h.ctx, &iam.PutUserPolicyInput{
		UserName: new(filepath.Base(h.user.ARN)), PolicyName: new("eksflow"), PolicyDocument: &document,
	}))(h)
}

// terraformTemplate creates a launch template like the one that terraform-aws-eks gives every group: with tags, and no
// image.
func (h *harness) terraformTemplate(name string) *types.LaunchTemplateSpecification {
	h.t.Helper()
	template := must(ec2.NewFromConfig(otherUserConfig()).CreateLaunchTemplate(h.ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new(h.name + "-" + name),
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{
			MetadataOptions: &ec2types.LaunchTemplateInstanceMetadataOptionsRequest{
				HttpPutResponseHopLimit: new(int32(2)),
			},
			TagSpecifications: []ec2types.LaunchTemplateTagSpecificationRequest{
				{ResourceType: ec2types.ResourceTypeInstance, Tags: []ec2types.Tag{{Key: new("Name"), Value: &name}}},
			},
		},
	}))(h).LaunchTemplate
	return &types.LaunchTemplateSpecification{Id: template.LaunchTemplateId, Version: new("1")}
}

func (h *harness) addGroupWithRole(
	name, role string, amiType types.AMITypes, template *types.LaunchTemplateSpecification,
) {
	h.t.Helper()
	cluster := must(h.eks.DescribeCluster(h.ctx, &eks.DescribeClusterInput{Name: &h.name}))(h).Cluster
	must(h.eks.CreateNodegroup(h.ctx, &eks.CreateNodegroupInput{
		ClusterName: &h.name, NodegroupName: &name, NodeRole: &role, Subnets: cluster.ResourcesVpcConfig.SubnetIds,
		AmiType:        amiType,
		LaunchTemplate: template,
		ScalingConfig: &types.NodegroupScalingConfig{
			MinSize: new(int32(1)), MaxSize: new(int32(1)), DesiredSize: new(int32(1)),
		},
	}))(h)
	eventually(h.t, "the group to be ACTIVE", func() bool {
		out := must(
			h.eks.DescribeNodegroup(h.ctx, &eks.DescribeNodegroupInput{ClusterName: &h.name, NodegroupName: &name}))(h)
		return out.Nodegroup.Status == types.NodegroupStatusActive
	})
}

// setInstanceProfile makes an Auto Scaling group launch its instances with a role, through a profile of the same name.
func (h *harness) setInstanceProfile(group, role string) {
	h.t.Helper()
	identities := iam.NewFromConfig(otherUserConfig())
	must(identities.CreateRole(h.ctx,
		&iam.CreateRoleInput{
			RoleName: &role, AssumeRolePolicyDocument: new(`{"Version":"2012-10-17","Statement":[]}`),
		}))(h)
	must(identities.CreateInstanceProfile(h.ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: &role}))(h)
	must(identities.AddRoleToInstanceProfile(h.ctx,
		&iam.AddRoleToInstanceProfileInput{InstanceProfileName: &role, RoleName: &role}))(h)
	id := h.scalingGroup(group).LaunchTemplate.LaunchTemplateId
	must(ec2.NewFromConfig(otherUserConfig()).CreateLaunchTemplateVersion(h.ctx, &ec2.CreateLaunchTemplateVersionInput{
		LaunchTemplateId: id, SourceVersion: new("1"),
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{
			IamInstanceProfile: &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: &role},
		},
	}))(h)
	must(autoscaling.NewFromConfig(otherUserConfig()).
		UpdateAutoScalingGroup(h.ctx, &autoscaling.UpdateAutoScalingGroupInput{
			AutoScalingGroupName: &group,
			LaunchTemplate:       &scalingtypes.LaunchTemplateSpecification{LaunchTemplateId: id, Version: new("2")},
		}))(h)
}

func TestMissingPermissionsAreFoundBeforeTheFirstChange(t *testing.T) {
	t.Parallel()
	owner := newHarness(t)
	own := "workers-2026" + owner.name
	ownRole := "eksctl-" + owner.name + "-nodegroup-own-NodeInstanceRole-1XJ8"
	addonRole := rolePrefix + "eksctl-" + owner.name + "-addon-vpc-cni-Role1-9QK2"
	nodeRole := rolePrefix + "default-eks-node-group-20260101"
	owner.addCluster(scenario.Cluster{
		Version: "1.32", AuthenticationMode: "API",
		AutoScalingGroups: []scenario.AutoScalingGroup{{Name: own, Size: 2, Zones: []string{"a", "b"}}},
		Addons:            []scenario.Addon{{Name: "kube-proxy", ServiceAccountRoleARN: addonRole}},
	})
	owner.addGroupWithRole("default", nodeRole, types.AMITypesAl2023X8664Standard, owner.terraformTemplate("default"))
	owner.addGroupWithRole("old", nodeRole, types.AMITypesAl2X8664, nil)
	owner.setInstanceProfile(own, ownRole)
	owner.kubectl("apply", "-f", filepath.Join(sandbox.root, "deploy/rbac/plan.yaml"))
	h := owner.asGroupMember("eksflow-upgrade")
	h.startWorker()
	upgrading := []string{"plan", "upgrade"}
	optional := []string{"OptionalSelfManaged", "OptionalAL2Replacement"}
	everything := func(h *harness, args ...string) *process {
		return h.upgrade("1.33", append(args, "--roll-self-managed", "--replace-al2")...)
	}
	managedOnly := func(h *harness, args ...string) *process {
		return h.upgrade("1.33", append(args, "--skip-node-group", "old")...)
	}
	unchanged := func(h *harness) {
		require.Empty(h.t, h.awsWrites())
		require.Empty(h.t, h.kubeWrites())
	}

	t.Run("a role that only reads can plan, and cannot start", func(t *testing.T) {
		h := h.forSubtest(t)
		h.setUserPolicy(policySelection{files: []string{"plan"}, keepSids: optional})
		everything(h, "--dry-run").wantExit(0).
			wantOutput("the real run checks its own",
				"eks:UpdateClusterVersion", "create pods/eviction", "Roles to pass", addonRole, nodeRole, ownRole)
		everything(h, "--yes").wantExit(3).wantOutput("permissions:eks:UpdateClusterVersion",
			"permissions:ec2:CreateLaunchTemplateVersion",
			"permissions:autoscaling:TerminateInstanceInAutoScalingGroup",
			"permissions:autoscaling:SuspendProcesses", "permissions:eks:CreateNodegroup",
			"permissions:ec2:CreateLaunchTemplate\n",
			"permissions:watch pods", "permissions:create configmaps", "permissions:patch nodes",
			"permissions:create pods/eviction")
		unchanged(h)
	})
	owner.kubectl("apply", "-f", filepath.Join(sandbox.root, "deploy/rbac/upgrade.yaml"))

	t.Run("a role that lacks only some is told so by its dry run", func(t *testing.T) {
		h := h.forSubtest(t)
		h.setUserPolicy(policySelection{
			files: upgrading, keepSids: optional, without: []string{"ec2:CreateTags", "iam:PassRole"},
		})
		job := h.writeFile("job.yaml",
			"{apiVersion: batch/v1, kind: Job, metadata: {name: smoke, namespace: kube-public}, "+
				"spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: smoke}]}}}}")
		everything(h, "--dry-run", "--check-job", job).wantExit(3).wantOutput("permissions:ec2:CreateTags",
			"permissions:iam:PassRole", "for "+addonRole, nodeRole,
			"permissions:create jobs.batch", "namespace kube-public")
		unchanged(h)
	})

	t.Run("a worker that may not ask is not stopped", func(t *testing.T) {
		h := h.forSubtest(t)
		h.setUserPolicy(policySelection{
			files: upgrading, without: []string{"iam:SimulatePrincipalPolicy", "ssm:GetParameter"},
		})
		run := managedOnly(h, "--dry-run").wantExit(0).wantOutput("could not be tried",
			"eks:UpdateClusterVersion", "ec2:RunInstances")
		require.NotContains(t, run.output(), "is denied")
	})

	t.Run("a denial past a waiver is explained, and the recipe then does the upgrade", func(t *testing.T) {
		h := h.forSubtest(t)
		// The simulator denies everything under this guard, which real calls pass.
		guard := iamStatement{Effect: "Deny", Action: []string{"eks:*"}, Resource: []string{"*"},
			Condition: map[string]map[string]oneOrMany{"Null": {"aws:PrincipalAccount": {"true"}}}}
		h.setUserPolicy(policySelection{
			files: upgrading, without: []string{"ec2:RunInstances"}, extra: []iamStatement{guard},
		})
		managedOnly(h, "--yes").wantExit(3).wantOutput("permissions:ec2:RunInstances", "Roll node group default")
		unchanged(h)
		managedOnly(h, "--yes", "--waive", "permissions:ec2:RunInstances").wantExit(1).
			wantOutput("UpdateNodegroupVersion was denied", "ec2:RunInstances on it", h.user.ARN)

		h.setUserPolicy(policySelection{files: upgrading})
		run := managedOnly(h, "--dry-run").wantExit(0)
		require.NotContains(t, run.output(), "permissions")
		h.setUserPolicy(policySelection{files: upgrading, keepSids: optional, without: []string{"iam:GetRole"}})
		everything(h, "--dry-run").wantExit(3).wantOutput("permissions:iam:GetRole",
			"AWSServiceRoleForAmazonEKSNodegroup")
		h.setUserPolicy(policySelection{files: upgrading, keepSids: optional})
		run = everything(h, "--yes").wantExit(0)
		require.NotContains(t, run.output(), "permissions")
		h.requireVersion("1.33")
	})
}

func TestGovCloudWithoutFargateIsSupported(t *testing.T) {
	t.Parallel()
	const govCloud = "us-gov-west-1"
	h := newHarness(t)
	h.addCluster(scenario.Cluster{Version: "1.33", Region: govCloud, Light: true})
	h.startWorker()

	h.upgrade("1.34", "--dry-run", "--region", govCloud).wantExit(0).wantOutput("Upgrade the control plane")
	h.eksflow("import", h.name, "--region", govCloud).wantExit(0)
	h.eksflow("teardown", h.name, "--dry-run", "--region", govCloud).wantExit(0)

	calls := h.awsCalls("ListFargateProfiles")
	require.NotEmpty(t, calls)
	for _, call := range calls {
		require.Equal(t, "AccessDeniedException", call.ErrorCode)
	}
}
