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

// recipe is what docs/permissions.md makes of some policies.
type recipe struct {
	files []string
	// keep begins the optional statements that stay, and without lists actions to take out.
	keep, without []string
	extra         []iamStatement
}

// follow makes a recipe the only policy of the world's user, whom the sandbox then holds to it.
func (w *world) follow(r recipe) {
	w.t.Helper()
	whole := iamPolicy{Version: "2012-10-17", Statement: r.extra}
	for _, file := range r.files {
		for _, s := range must(iamPolicies())(w)[file].Statement {
			kept := slices.ContainsFunc(r.keep, func(prefix string) bool { return strings.HasPrefix(s.Sid, prefix) })
			s.Action = slices.DeleteFunc(s.Action, func(action string) bool {
				return slices.Contains(r.without, action)
			})
			if kept || !strings.HasPrefix(s.Sid, "Optional") {
				whole.Statement = append(whole.Statement, s)
			}
		}
	}
	document := strings.NewReplacer("REGION", region, "ACCOUNT", account, "CLUSTER", w.name).
		Replace(string(must(json.Marshal(whole))(w)))
	must(iam.NewFromConfig(otherAWSUser()).PutUserPolicy(w.ctx, &iam.PutUserPolicyInput{
		UserName: new(filepath.Base(w.user.ARN)), PolicyName: new("eksflow"), PolicyDocument: &document,
	}))(w)
}

// terraformTemplate is a launch template as terraform-aws-eks gives one to every group: with tags, and no image.
func (w *world) terraformTemplate(name string) *types.LaunchTemplateSpecification {
	w.t.Helper()
	template := must(ec2.NewFromConfig(otherAWSUser()).CreateLaunchTemplate(w.ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new(w.name + "-" + name),
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{
			MetadataOptions: &ec2types.LaunchTemplateInstanceMetadataOptionsRequest{
				HttpPutResponseHopLimit: new(int32(2)),
			},
			TagSpecifications: []ec2types.LaunchTemplateTagSpecificationRequest{
				{ResourceType: ec2types.ResourceTypeInstance, Tags: []ec2types.Tag{{Key: new("Name"), Value: &name}}},
			},
		},
	}))(w).LaunchTemplate
	return &types.LaunchTemplateSpecification{Id: template.LaunchTemplateId, Version: new("1")}
}

func (w *world) addGroupWithRole(
	name, role string, amiType types.AMITypes, template *types.LaunchTemplateSpecification,
) {
	w.t.Helper()
	cluster := must(w.eks.DescribeCluster(w.ctx, &eks.DescribeClusterInput{Name: &w.name}))(w).Cluster
	must(w.eks.CreateNodegroup(w.ctx, &eks.CreateNodegroupInput{
		ClusterName: &w.name, NodegroupName: &name, NodeRole: &role, Subnets: cluster.ResourcesVpcConfig.SubnetIds,
		AmiType:        amiType,
		LaunchTemplate: template,
		ScalingConfig: &types.NodegroupScalingConfig{
			MinSize: new(int32(1)), MaxSize: new(int32(1)), DesiredSize: new(int32(1)),
		},
	}))(w)
	eventually(w.t, "the group to be ACTIVE", func() bool {
		out := must(
			w.eks.DescribeNodegroup(w.ctx, &eks.DescribeNodegroupInput{ClusterName: &w.name, NodegroupName: &name}))(w)
		return out.Nodegroup.Status == types.NodegroupStatusActive
	})
}

// giveInstanceProfile has an Auto Scaling group launch its instances with a role, through a profile of the same name.
func (w *world) giveInstanceProfile(group, role string) {
	w.t.Helper()
	identities := iam.NewFromConfig(otherAWSUser())
	must(identities.CreateRole(w.ctx,
		&iam.CreateRoleInput{
			RoleName: &role, AssumeRolePolicyDocument: new(`{"Version":"2012-10-17","Statement":[]}`),
		}))(w)
	must(identities.CreateInstanceProfile(w.ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: &role}))(w)
	must(identities.AddRoleToInstanceProfile(w.ctx,
		&iam.AddRoleToInstanceProfileInput{InstanceProfileName: &role, RoleName: &role}))(w)
	id := w.scalingGroup(group).LaunchTemplate.LaunchTemplateId
	must(ec2.NewFromConfig(otherAWSUser()).CreateLaunchTemplateVersion(w.ctx, &ec2.CreateLaunchTemplateVersionInput{
		LaunchTemplateId: id, SourceVersion: new("1"),
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{
			IamInstanceProfile: &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: &role},
		},
	}))(w)
	must(autoscaling.NewFromConfig(otherAWSUser()).
		UpdateAutoScalingGroup(w.ctx, &autoscaling.UpdateAutoScalingGroupInput{
			AutoScalingGroupName: &group,
			LaunchTemplate:       &scalingtypes.LaunchTemplateSpecification{LaunchTemplateId: id, Version: new("2")},
		}))(w)
}

func TestMissingPermissionsAreFoundBeforeTheFirstChange(t *testing.T) {
	t.Parallel()
	owner := newWorld(t)
	own := "workers-2026" + owner.name
	ownRole := "eksctl-" + owner.name + "-nodegroup-own-NodeInstanceRole-1XJ8"
	addonRole := roles + "eksctl-" + owner.name + "-addon-vpc-cni-Role1-9QK2"
	nodeRole := roles + "default-eks-node-group-20260101"
	owner.addCluster(scenario.Cluster{
		Version: "1.32", AuthenticationMode: "API",
		AutoScalingGroups: []scenario.AutoScalingGroup{{Name: own, Size: 2, Zones: []string{"a", "b"}}},
		Addons:            []scenario.Addon{{Name: "kube-proxy", ServiceAccountRoleARN: addonRole}},
	})
	owner.addGroupWithRole("default", nodeRole, types.AMITypesAl2023X8664Standard, owner.terraformTemplate("default"))
	owner.addGroupWithRole("old", nodeRole, types.AMITypesAl2X8664, nil)
	owner.giveInstanceProfile(own, ownRole)
	owner.kubectl("apply", "-f", filepath.Join(sandbox.root, "deploy/rbac/plan.yaml"))
	w := owner.inGroup("eksflow-upgrade")
	w.startWorker()
	upgrading := []string{"plan", "upgrade"}
	optional := []string{"OptionalSelfManaged", "OptionalAL2Replacement"}
	everything := func(w *world, args ...string) *process {
		return w.upgrade("1.33", append(args, "--roll-self-managed", "--replace-al2")...)
	}
	managedOnly := func(w *world, args ...string) *process {
		return w.upgrade("1.33", append(args, "--skip-node-group", "old")...)
	}
	unchanged := func(w *world) {
		require.Empty(w.t, w.writes())
		require.Empty(w.t, w.kubeWrites())
	}

	t.Run("a role that only reads can plan, and cannot start", func(t *testing.T) {
		w := w.in(t)
		w.follow(recipe{files: []string{"plan"}, keep: optional})
		everything(w, "--dry-run").exits(0).
			says("the real run checks its own",
				"eks:UpdateClusterVersion", "create pods/eviction", "Roles to pass", addonRole, nodeRole, ownRole)
		everything(w, "--yes").exits(3).says("permissions:eks:UpdateClusterVersion",
			"permissions:ec2:CreateLaunchTemplateVersion",
			"permissions:autoscaling:TerminateInstanceInAutoScalingGroup",
			"permissions:autoscaling:SuspendProcesses", "permissions:eks:CreateNodegroup",
			"permissions:ec2:CreateLaunchTemplate\n",
			"permissions:watch pods", "permissions:create configmaps", "permissions:patch nodes",
			"permissions:create pods/eviction")
		unchanged(w)
	})
	owner.kubectl("apply", "-f", filepath.Join(sandbox.root, "deploy/rbac/upgrade.yaml"))

	t.Run("a role that lacks only some is told so by its dry run", func(t *testing.T) {
		w := w.in(t)
		w.follow(recipe{files: upgrading, keep: optional, without: []string{"ec2:CreateTags", "iam:PassRole"}})
		job := w.file("job.yaml", "{apiVersion: batch/v1, kind: Job, metadata: {name: smoke, namespace: kube-public}, "+
			"spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: smoke}]}}}}")
		everything(w, "--dry-run", "--check-job", job).exits(3).says("permissions:ec2:CreateTags",
			"permissions:iam:PassRole", "for "+addonRole, nodeRole,
			"permissions:create jobs.batch", "namespace kube-public")
		unchanged(w)
	})

	t.Run("a worker that may not ask is not stopped", func(t *testing.T) {
		w := w.in(t)
		w.follow(recipe{files: upgrading, without: []string{"iam:SimulatePrincipalPolicy", "ssm:GetParameter"}})
		run := managedOnly(w, "--dry-run").exits(0).says("could not be tried",
			"eks:UpdateClusterVersion", "ec2:RunInstances")
		require.NotContains(t, run.output(), "is denied")
	})

	t.Run("a denial past a waiver is explained, and the recipe then does the upgrade", func(t *testing.T) {
		w := w.in(t)
		// The simulator denies everything under this guard, which real calls pass.
		guard := iamStatement{Effect: "Deny", Action: []string{"eks:*"}, Resource: []string{"*"},
			Condition: map[string]map[string]oneOrMany{"Null": {"aws:PrincipalAccount": {"true"}}}}
		w.follow(recipe{files: upgrading, without: []string{"ec2:RunInstances"}, extra: []iamStatement{guard}})
		managedOnly(w, "--yes").exits(3).says("permissions:ec2:RunInstances", "Roll node group default")
		unchanged(w)
		managedOnly(w, "--yes", "--waive", "permissions:ec2:RunInstances").exits(1).
			says("UpdateNodegroupVersion was denied", "ec2:RunInstances on it", w.user.ARN)

		w.follow(recipe{files: upgrading})
		run := managedOnly(w, "--dry-run").exits(0)
		require.NotContains(t, run.output(), "permissions")
		w.follow(recipe{files: upgrading, keep: optional, without: []string{"iam:GetRole"}})
		everything(w, "--dry-run").exits(3).says("permissions:iam:GetRole", "AWSServiceRoleForAmazonEKSNodegroup")
		w.follow(recipe{files: upgrading, keep: optional})
		run = everything(w, "--yes").exits(0)
		require.NotContains(t, run.output(), "permissions")
		w.requireOn("1.33")
	})
}

func TestGovCloudsLackOfFargateStopsNoRun(t *testing.T) {
	t.Parallel()
	const govCloud = "us-gov-west-1"
	w := newWorld(t)
	w.addCluster(scenario.Cluster{Version: "1.33", Region: govCloud, Light: true})
	w.startWorker()

	w.upgrade("1.34", "--dry-run", "--region", govCloud).exits(0).says("Upgrade the control plane")
	w.eksflow("import", w.name, "--region", govCloud).exits(0)
	w.eksflow("teardown", w.name, "--dry-run", "--region", govCloud).exits(0)

	calls := w.calls("ListFargateProfiles")
	require.NotEmpty(t, calls)
	for _, call := range calls {
		require.Equal(t, "AccessDeniedException", call.ErrorCode)
	}
}
