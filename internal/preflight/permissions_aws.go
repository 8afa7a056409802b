package preflight

import (
	"context"
	"fmt"
	"slices"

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
	if !a.isNew(name) {
		return
	}
	switch err := a.simulator.TryGetRole(ctx, name); {
	case a.mustRetry(ctx, err), err == nil:
	case cloud.IsDenied(err):
		a.deny("iam:GetRole", "role "+name, stepNeeds(a.action))
	default:
		a.noAnswer("iam:GetRole", causeOf(err))
	}
}

func (a *awsAsker) launch(ctx context.Context, launch cloud.Launch) {
	if launch.Template.ID+launch.Template.Name == "" || !a.isNew(launch) {
		return
	}
	profile, err := a.Cluster.AWS.TryLaunch(ctx, launch)
	if profile != "" {
		a.roles = appendNew(a.roles, "the role of instance profile "+profile)
	}
	a.noteDryRun(ctx, "ec2:RunInstances", launch.Template, err)
}

func (a *awsAsker) addTemplateVersion(ctx context.Context, template spec.LaunchTemplate) {
	if a.isNew(template) {
		a.noteDryRun(ctx, "ec2:CreateLaunchTemplateVersion", template, a.Cluster.AWS.TryTemplateVersion(ctx, template))
	}
}

func (a *awsAsker) noteDryRun(ctx context.Context, action string, template spec.LaunchTemplate, err error) {
	switch {
	case a.mustRetry(ctx, err):
	case cloud.IsGone(err): // A template that does not exist is the planner's to report.
	case err == nil:
		a.writes = true
	case cloud.IsDenied(err):
		on, why := "launch template "+templateName(template), stepNeeds(a.action)
		if action == "ec2:RunInstances" {
			why += ": " + cloud.LaunchTemplateNeeds
		}
		if named := cloud.DeniedAction(err); slices.Contains([]string{"ec2:CreateTags", "iam:PassRole"}, named) {
			action = named
		}
		a.deny(action, on, why)
	default:
		a.noAnswer(action, causeOf(err))
	}
}

func templateName(t spec.LaunchTemplate) string {
	if t.ID != "" {
		return t.ID
	}
	return t.Name
}
