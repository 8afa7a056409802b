package preflight

import (
	"cmp"
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// awsChecker tests a plan's AWS permissions: EC2's with dry runs, and the rest with IAM's policy simulator.
type awsAsker struct {
	PermissionsRequest
	answers
	simulator *cloud.Simulator
	// simulatorError says why the simulator is unavailable, once a call to it has failed.
	noSimulator string
	// action is the plan action that is being checked.
	action plan.Action
	asked  map[string]bool
	roles  []string
	// err is an error that a retry may fix. Nothing more is checked after it.
	err error
}

func askAWS(ctx context.Context, request PermissionsRequest) (*answers, []string, error) {
	a := &awsAsker{PermissionsRequest: request, simulator: request.Cluster.AWS.Simulator(), asked: map[string]bool{}}
	a.answers = answers{side: "AWS", fix: "see the policies in deploy/iam"}
	for _, action := range request.Plan.Actions {
		a.action = action
		a.askForAction(ctx)
	}
	return &a.answers, a.roles, a.err
}

// claim records a query, and reports whether to make it: it is new, and no error has ended the check. Each hop repeats
// most queries.
func (a *awsAsker) isNew(question any) bool {
	key := fmt.Sprintf("%#v", question)
	seen := a.asked[key]
	a.asked[key] = true
	return !seen && a.err == nil
}

// abortIfTransient records a throttling or cancellation error, which says nothing about permissions. It reports
// whether the check has been aborted.
func (a *awsAsker) mustRetry(ctx context.Context, err error) bool {
	if err != nil && (ctx.Err() != nil || cloud.IsThrottled(err)) {
		a.err = err
	}
	return a.err != nil
}

// simulate tests write permissions with the policy simulator. A read is tested by making it.
func (a *awsAsker) simulate(ctx context.Context, p cloud.Permission) {
	if !a.isNew(p) {
		return
	}
	var verdicts map[string]cloud.Verdict
	if a.noSimulator == "" {
		var err error
		verdicts, err = a.simulator.Simulate(ctx, p)
		if a.mustRetry(ctx, err) {
			return
		}
		if err != nil {
			a.noSimulator = causeOf(err)
		}
	}
	for _, action := range p.Actions {
		switch {
		case verdicts[action] == cloud.Allowed:
			a.writes = true
		case verdicts[action] == cloud.Denied:
			a.deny(action, p.Resource, stepNeeds(a.action))
		case a.noSimulator != "":
			a.noAnswer(action, a.noSimulator)
		default:
			a.noAnswer(action, "the policy simulator denies it, but cannot judge the conditions or organization policies that apply")
		}
	}
}

func (a *awsAsker) passRole(ctx context.Context, role, service string) {
	if role != "" {
		a.roles = appendNew(a.roles, role)
		a.simulate(ctx, cloud.Permission{Actions: []string{"iam:PassRole"}, Resource: role, PassedTo: service})
	}
}

// tryGetRole tests iam:GetRole with a real call, since the ARN that IAM authorizes includes the role's path only if
// the role exists.
func (a *awsAsker) readRole(ctx context.Context, name string) {
	if a.isNew(name) {
		a.note(ctx, "iam:GetRole", "role "+name, a.simulator.TryGetRole(ctx, name))
	}
}

func (a *awsAsker) launch(ctx context.Context, launch cloud.Launch) {
	if templateName(launch.Template) == "" || !a.isNew(launch) {
		return
	}
	profile, err := a.Cluster.AWS.TryLaunch(ctx, launch)
	if profile != "" {
		a.roles = appendNew(a.roles, "the role of instance profile "+profile)
	}
	a.noteDryRun(ctx, "ec2:RunInstances", "launch template "+templateName(launch.Template), err)
}

func (a *awsAsker) addTemplateVersion(ctx context.Context, template spec.LaunchTemplate) {
	if a.isNew(template) {
		err := a.Cluster.AWS.TryTemplateVersion(ctx, template)
		a.noteDryRun(ctx, "ec2:CreateLaunchTemplateVersion", "launch template "+templateName(template), err)
	}
}

// tryNewTemplate tests creating and launching a launch template. The launch is simulated, since the template does not
// exist yet.
func (a *awsAsker) addTemplate(ctx context.Context) {
	const name = "a new launch template"
	if !a.isNew(name) {
		return
	}
	a.noteDryRun(ctx, "ec2:CreateLaunchTemplate", name, a.Cluster.AWS.TryNewTemplate(ctx))
	template := a.regionalARN("ec2", "launch-template/*")
	a.simulate(ctx, cloud.Permission{
		Actions: []string{"ec2:RunInstances"}, Resource: template, Template: template, Tags: map[string]string{plan.OwnedTag: "true"},
	})
}

// regionalARN returns an ARN in the cluster's partition, region and account.
func (a *awsAsker) regionalARN(service, resource string) string {
	named, _ := arn.Parse(a.Plan.Cluster.ARN) // It comes from AWS.
	named.Service = service
	named.Resource = resource
	return named.String()
}

func (a *awsAsker) noteDryRun(ctx context.Context, action, on string, err error) {
	a.writes = a.writes || err == nil
	a.note(ctx, action, on, err)
}

// record records the outcome of a real or dry-run call.
func (a *awsAsker) note(ctx context.Context, action, on string, err error) {
	if a.mustRetry(ctx, err) || err == nil {
		return
	}
	switch {
	case cloud.IsGone(err): // The planner reports missing resources.
	case cloud.IsDenied(err):
		why := stepNeeds(a.action)
		if action == "ec2:RunInstances" {
			why += ": " + cloud.LaunchTemplateNeeds
		}
		a.deny(cmp.Or(cloud.DeniedAction(err), action), on, why)
	default:
		a.noAnswer(action, causeOf(err))
	}
}

func templateName(t spec.LaunchTemplate) string { return cmp.Or(t.ID, t.Name) }
