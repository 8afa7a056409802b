package planning

import (
	"context"
	"fmt"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/preflight"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// checkPlannedActions adds the findings that need a read about something that the plan has chosen.
func checkPlannedActions(
	ctx context.Context, attempt *step.Attempt, p *plan.Plan, state plan.State, fileAddons []api.Addon,
	waivers []string,
) error {
	if err := checkAddonValues(ctx, attempt, p, upgrade.AddonWrites(p, state.Addons, fileAddons), waivers); err != nil {
		return err
	}
	return checkReplacements(ctx, attempt, p, state.NodeGroups, waivers)
}

// checkAddonValues adds a finding for each add-on whose configuration values EKS would reject at a planned version.
func checkAddonValues(
	ctx context.Context, attempt *step.Attempt, p *plan.Plan, writes []upgrade.AddonWrite, waivers []string,
) error {
	reported := map[string]bool{}
	for _, write := range writes {
		if reported[write.Name] {
			continue
		}
		valid := false
		switch schema, err := attempt.AWS.AddonSchema(ctx, write.Name, write.Version); {
		case aws.IsDenied(err):
			upgrade.ReportSchemaDenied(p, write, waivers)
		case err != nil:
			return err
		default:
			valid = upgrade.CheckAddonValues(p, write, schema, waivers)
		}
		reported[write.Name] = !valid
	}
	return nil
}

// checkReplacements adds findings on what each new node group inherits from the one that it replaces, or cannot.
func checkReplacements(
	ctx context.Context, attempt *step.Attempt, p *plan.Plan, groups []plan.Observed[api.NodeGroup], waivers []string,
) error {
	for _, s := range upgrade.GroupReplacements(p, groups) {
		if s.MovesToAL2023() {
			switch template, err := attempt.AWS.NodeGroupTemplate(ctx, s.New.LaunchTemplate); {
			case aws.IsAnyNotFound(err) && len(p.Blockers()) > 0: // checkReferences has reported it.
			case err != nil:
				return err
			case template.HopLimit() == 0:
				upgrade.ReportNoHopLimit(p, s, waivers)
			}
		}
		switch old, err := attempt.AWS.NodeGroupScalingGroup(ctx, attempt.Name, s.Old.ID); {
		case aws.IsDenied(err):
			upgrade.ReportHandOverDenied(p, s, waivers)
		case err != nil:
			return err
		case old != nil && old.Attachments(attempt.Name).String() != "":
			upgrade.ReportHandOver(p, s, old.Attachments(attempt.Name).String())
		}
	}
	return nil
}

// checkPermissions adds a finding for each permission that the plan needs and the worker lacks, and for each metric
// gate that does not pass.
func checkPermissions(
	ctx context.Context, attempt *step.Attempt, p *plan.Plan, live plan.Live, healthChecks []api.HealthCheck,
	waivers []string,
) error {
	if err := checkMetricGates(ctx, attempt, p, healthChecks, waivers); err != nil {
		return err
	}
	return preflight.Permissions(ctx, preflight.PermissionsRequest{
		Cluster: &attempt.Cluster, Plan: p, State: live.State, DryRun: attempt.DryRun,
		HealthChecks: healthChecks, Waivers: waivers, Network: live.Network, IAM: live.IAM,
	})
}

// checkReferences adds a finding for each role, policy, subnet, security group and launch template that the plan
// needs and that does not exist.
func checkReferences(ctx context.Context, attempt *step.Attempt, p *plan.Plan, waivers []string) error {
	for _, ref := range apply.References(p) {
		switch exists, action, err := lookUpReference(ctx, attempt.AWS, ref); {
		case aws.IsDenied(err):
			apply.ReportUncheckedReference(p, ref, action)
		case err != nil:
			return err
		case !exists:
			apply.ReportMissingReference(p, ref, waivers)
		}
	}
	return nil
}

// lookUpReference reports whether a resource exists, and returns the IAM action that the lookup needs.
func lookUpReference(
	ctx context.Context, session *aws.Session, ref plan.Reference,
) (exists bool, action string, err error) {
	switch ref.Kind {
	case plan.SubnetReference:
		exists, err = session.SubnetExists(ctx, ref.ID)
		return exists, "ec2:DescribeSubnets", err
	case plan.SecurityGroupReference:
		exists, err = session.SecurityGroupExists(ctx, ref.ID)
		return exists, "ec2:DescribeSecurityGroups", err
	case plan.RoleReference:
		exists, err = session.RoleExists(ctx, ref.ID)
		return exists, "iam:GetRole", err
	case plan.PolicyReference:
		exists, err = session.PolicyExists(ctx, ref.ID)
		return exists, "iam:GetPolicy", err
	case plan.TemplateReference:
		exists, err = session.TemplateExists(ctx, ref.ID, ref.Version)
		return exists, "ec2:DescribeLaunchTemplateVersions", err
	}
	return false, "", fmt.Errorf("eksflow cannot look up %s", ref)
}
