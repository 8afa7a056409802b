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

// awsAsker puts a plan's needs to AWS: to EC2 as dry runs, and the rest to IAM's policy simulator.
type awsAsker struct {
	PermissionsRequest
	answers
	simulator *cloud.Simulator
	// noSimulator says why the simulator cannot be asked, once that is known.
	noSimulator string
	// action is the one whose needs are being asked about.
	action plan.Action
	asked  map[string]bool
	roles  []string
	// err is a failure that another try may mend. Nothing is asked after it.
	err error
}

func askAWS(ctx context.Context, request PermissionsRequest) (*answers, []string, error) {
	a := &awsAsker{PermissionsRequest: request, simulator: request.Cluster.AWS.Simulator(), asked: map[string]bool{}}
	a.answers = answers{side: "AWS", fix: "see the policies in deploy/iam"}
	for _, a.action = range request.Plan.Actions {
		a.askForAction(ctx)
	}
	return &a.answers, a.roles, a.err
}

// isNew is true the first time that a question comes up. Each hop repeats most of them.
func (a *awsAsker) isNew(question any) bool {
	key := fmt.Sprintf("%#v", question)
	seen := a.asked[key]
	a.asked[key] = true
	return !seen && a.err == nil
}

// mustRetry keeps an error that says nothing of permissions, and that will pass.
func (a *awsAsker) mustRetry(ctx context.Context, err error) bool {
	if err != nil && (ctx.Err() != nil || cloud.IsThrottled(err)) {
		a.err = err
	}
	return a.err != nil
}

// simulate is for writes alone. A read is simply made.
func (a *awsAsker) simulate(ctx context.Context, p cloud.Permission) {
	if !a.isNew(p) {
		return
	}
	var verdicts map[string]cloud.Verdict
	if a.noSimulator == "" {
		var err error
		if verdicts, err = a.simulator.Simulate(ctx, p); a.mustRetry(ctx, err) {
			return
		} else if err != nil {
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

// readRole makes the real call, since the ARN that IAM checks has the role's path only if the role exists.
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

// addTemplate asks about a launch template that the run will make, and so cannot be launched in a dry run yet.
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

// regionalARN names something in the cluster's partition, region and account.
func (a *awsAsker) regionalARN(service, resource string) string {
	named, _ := arn.Parse(a.Plan.Cluster.ARN) // It comes from AWS.
	named.Service, named.Resource = service, resource
	return named.String()
}

func (a *awsAsker) noteDryRun(ctx context.Context, action, on string, err error) {
	a.writes = a.writes || err == nil
	a.note(ctx, action, on, err)
}

// note records the outcome of a call that was tried.
func (a *awsAsker) note(ctx context.Context, action, on string, err error) {
	switch {
	case a.mustRetry(ctx, err), err == nil:
	case cloud.IsGone(err): // What does not exist is the planner's to report.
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
