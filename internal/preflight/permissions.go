package preflight

import (
	"context"
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

const checkPermissions = "permissions"

// PermissionsRequest is a plan and the state that it was made from.
type PermissionsRequest struct {
	Cluster      *observe.Cluster
	Plan         *plan.Plan
	State        plan.State
	HealthChecks []spec.HealthCheck
	Waivers      []string
	DryRun       bool
}

// Permissions asks AWS and Kubernetes whether the worker may make the calls that a plan needs. It adds its findings to
// the plan, with a note of the IAM roles to pass. Unlike the other checks it runs for every plan, since an apply may
// change a lot before its preflight.
func Permissions(ctx context.Context, request PermissionsRequest) error {
	inAWS, roles, err := askAWS(ctx, request)
	if err != nil {
		return err
	}
	inKubernetes, err := askKubernetes(ctx, request)
	if err != nil {
		return err
	}
	findings := slices.Concat(inAWS.findings(request.DryRun), inKubernetes.findings(request.DryRun))
	for i := range findings {
		findings[i].Check = checkPermissions
	}
	plan.Waive(findings, request.Waivers)
	p := request.Plan
	if len(findings) > 0 {
		p.AddFindings(findings)
	}
	if len(roles) > 0 {
		const most = 40
		p.Notes = append(p.Notes, "Roles to pass (iam:PassRole): "+text.Some(roles, most)+".")
	}
	return nil
}

// permissionResults is what one system, AWS or Kubernetes, answered about the permissions that a plan needs.
type answers struct {
	side string
	// fix says where the required permissions are documented.
	fix string
	// canWrite is set once any write was allowed.
	writes  bool
	denials []denial
	// unknown lists the permissions that could not be tested, and unknownCause says why for the first of them.
	unknown []string
	cause   string
}

// denial is one denied IAM action or RBAC verb, with the resources that it was denied on.
type denial struct {
	what string
	on   []string
	// reason says what needs the permission.
	why string
}

func (a *answers) deny(what, on, why string) {
	i := slices.IndexFunc(a.denials, func(d denial) bool { return d.what == what })
	if i < 0 {
		i = len(a.denials)
		a.denials = append(a.denials, denial{what: what, why: why})
	}
	a.denials[i].on = appendNew(a.denials[i].on, on)
}

func (a *answers) noAnswer(what, cause string) {
	a.unknown = appendNew(a.unknown, what)
	if a.cause == "" {
		a.cause = cause
	}
}

func appendNew(list []string, item string) []string {
	if item == "" || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// findings returns a blocker for each denial. A dry run under a read-only role gets one deferred finding instead,
// since the real run will use another role and check that.
func (a *answers) findings(dryRun bool) (findings []plan.Finding) {
	const most = 12
	if len(a.unknown) > 0 {
		findings = append(findings, notChecked(a.side+" permissions",
			"%s could not be tried: %s", text.Some(a.unknown, most), a.cause))
	}
	if dryRun && !a.writes && len(a.denials) > 0 {
		var lacking []string
		for _, d := range a.denials {
			lacking = append(lacking, d.what)
		}
		later := find(plan.Unchecked, a.side, "for the real run, allow the worker these; "+a.fix,
			"this role is denied %s; the real run checks its own before its first change", text.Some(lacking, most))
		later.Deferred = true
		return append(findings, later)
	}
	for _, d := range a.denials {
		message := "the worker is denied this"
		if len(d.on) > 0 {
			message += " for " + text.Some(d.on, maxNames)
		}
		findings = append(findings, find(plan.Blocker, d.what, "allow it; "+a.fix, "%s, and %s", message, d.why))
	}
	return findings
}

func stepNeeds(action plan.Action) string {
	return fmt.Sprintf("the step %q needs it", action.Title)
}
