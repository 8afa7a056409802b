package preflight

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/workflows/api"
)

// awsChecker tests a plan's AWS permissions: EC2's with dry runs, and the rest with IAM's policy simulator.
type awsChecker struct {
	PermissionsRequest
	permissionResults
	simulator *aws.Simulator
	// simulatorError says why the simulator is unavailable, once a call to it has failed.
	simulatorError string
	// action is the plan action that is being checked.
	action  api.Action
	queried map[string]bool
	roles   []string
	// err is an error that a retry may fix. Nothing more is checked after it.
	err error
}

func newAWSChecker(request PermissionsRequest) *awsChecker {
	a := &awsChecker{
		PermissionsRequest: request, simulator: request.Cluster.AWS.Simulator(), queried: map[string]bool{},
	}
	a.permissionResults = permissionResults{system: "AWS", fix: "see the policies in deploy/iam"}
	return a
}

func checkAWSPermissions(ctx context.Context, request PermissionsRequest) (*permissionResults, []string, error) {
	a := newAWSChecker(request)
	for _, action := range request.Plan.Actions {
		a.action = action
		if !a.checkAction(ctx) {
			a.unknownSteps = append(a.unknownSteps, strconv.Quote(action.Title))
		}
	}
	return &a.permissionResults, a.roles, a.err
}

// claim records a query, and reports whether to make it: it is new, and no error has ended the check. Each hop repeats
// most queries.
func (a *awsChecker) claim(query any) bool {
	key := fmt.Sprintf("%#v", query)
	seen := a.queried[key]
	a.queried[key] = true
	return !seen && a.err == nil
}

// abortIfTransient records a throttling or cancellation error, which says nothing about permissions. It reports
// whether the check has been aborted.
func (a *awsChecker) abortIfTransient(ctx context.Context, err error) bool {
	if err != nil && (ctx.Err() != nil || aws.IsThrottled(err)) {
		a.err = err
	}
	return a.err != nil
}

// simulate tests write permissions with the policy simulator. A read is tested by making it.
func (a *awsChecker) simulate(ctx context.Context, p aws.Permission) {
	if !a.claim(p) {
		return
	}
	var verdicts map[string]aws.Verdict
	if a.simulatorError == "" {
		var err error
		verdicts, err = a.simulator.Simulate(ctx, p)
		if a.abortIfTransient(ctx, err) {
			return
		}
		if err != nil {
			a.simulatorError = causeOf(err)
		}
	}
	for _, action := range p.Actions {
		switch {
		case verdicts[action] == aws.Allowed:
			a.canWrite = true
		case verdicts[action] == aws.Denied:
			a.addDenial(action, p.Resource, neededByStep(a.action))
		case a.simulatorError != "":
			a.addUnknown(action, a.simulatorError)
		default:
			a.addUnknown(action,
				"the policy simulator denies it, but cannot judge the conditions or organization policies that apply")
		}
	}
}

func (a *awsChecker) passRole(ctx context.Context, role, service string) {
	if role != "" {
		a.roles = appendUnique(a.roles, role)
		a.simulate(ctx, aws.Permission{Actions: []string{"iam:PassRole"}, Resource: role, PassedTo: service})
	}
}

// tryGetRole tests iam:GetRole with a real call, since the ARN that IAM authorizes includes the role's path only if
// the role exists.
func (a *awsChecker) tryGetRole(ctx context.Context, name string) {
	if a.claim(name) {
		a.record(ctx, "iam:GetRole", "role "+name, a.simulator.TryGetRole(ctx, name))
	}
}

func (a *awsChecker) tryLaunch(ctx context.Context, launch aws.LaunchRequest) {
	if templateName(launch.Template) == "" || !a.claim(launch) {
		return
	}
	profile, err := a.Cluster.AWS.DryRunLaunch(ctx, launch)
	if profile != "" {
		a.roles = appendUnique(a.roles, "the role of instance profile "+profile)
	}
	a.recordDryRun(ctx, "ec2:RunInstances", "launch template "+templateName(launch.Template), err)
}

func (a *awsChecker) tryTemplateVersion(ctx context.Context, template api.LaunchTemplate) {
	if a.claim(template) {
		err := a.Cluster.AWS.DryRunCreateTemplateVersion(ctx, template)
		a.recordDryRun(ctx, "ec2:CreateLaunchTemplateVersion", "launch template "+templateName(template), err)
	}
}

// tryNewTemplate tests creating and launching a launch template. The launch is simulated, since the template does not
// exist yet.
func (a *awsChecker) tryNewTemplate(ctx context.Context) {
	const name = "a new launch template"
	if !a.claim(name) {
		return
	}
	a.recordDryRun(ctx, "ec2:CreateLaunchTemplate", name, a.Cluster.AWS.DryRunCreateTemplate(ctx))
	template := a.regionalARN("ec2", "launch-template/*")
	a.simulate(ctx, aws.Permission{
		Actions: []string{"ec2:RunInstances"}, Resource: template, Template: template,
		Tags: map[string]string{spec.OwnedTag: "true"},
	})
}

// regionalARN returns an ARN in the cluster's partition, region and account.
func (a *awsChecker) regionalARN(service, resource string) string {
	named, _ := arn.Parse(a.Plan.Cluster.ARN) // It comes from AWS.
	named.Service = service
	named.Resource = resource
	return named.String()
}

func (a *awsChecker) recordDryRun(ctx context.Context, action, on string, err error) {
	a.canWrite = a.canWrite || err == nil
	a.record(ctx, action, on, err)
}

// record records the outcome of a real or dry-run call.
func (a *awsChecker) record(ctx context.Context, action, on string, err error) {
	if a.abortIfTransient(ctx, err) || err == nil {
		return
	}
	switch {
	case aws.IsAnyNotFound(err): // The planner reports missing resources.
	case aws.IsDenied(err):
		why := neededByStep(a.action)
		if action == "ec2:RunInstances" {
			why += ": " + aws.LaunchTemplatePermissionsHint
		}
		a.addDenial(cmp.Or(aws.DeniedAction(err), action), on, why)
	default:
		a.addUnknown(action, causeOf(err))
	}
}

func templateName(t api.LaunchTemplate) string { return cmp.Or(t.ID, t.Name) }
