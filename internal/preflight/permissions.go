package preflight

import (
	"context"
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// PermissionsRequest is a plan and the state that it was made from.
type PermissionsRequest struct {
	Cluster      *observe.Cluster
	Plan         *plan.Plan
	State        plan.State
	HealthChecks []api.HealthCheck
	Waivers      []string
	DryRun       bool
	// Network and IAM are what eksflow has created around the cluster, if that was read.
	Network plan.Network
	IAM     plan.IAM
}

// Permissions asks AWS and Kubernetes whether the worker may make the calls that a plan needs. It adds its findings to
// the plan, with a note of the IAM roles to pass. Unlike the other checks it runs for every plan, since an apply may
// change a lot before its preflight.
func Permissions(ctx context.Context, request PermissionsRequest) error {
	inAWS, roles, err := checkAWSPermissions(ctx, request)
	if err != nil {
		return err
	}
	inKubernetes, err := checkKubernetesPermissions(ctx, request)
	if err != nil {
		return err
	}
	addPermissionFindings(request, slices.Concat(inAWS.findings(request.DryRun), inKubernetes.findings(request.DryRun)))
	if p := request.Plan; len(roles) > 0 {
		const most = 40
		p.Notes = append(p.Notes, "Roles to pass (iam:PassRole): "+text.JoinFirst(roles, most)+".")
	}
	return nil
}

func addPermissionFindings(request PermissionsRequest, findings []api.Finding) {
	for i := range findings {
		findings[i].Check = plan.CheckPermissions
	}
	plan.Waive(findings, request.Waivers)
	if len(findings) > 0 {
		request.Plan.AddFindings(findings)
	}
}

// permissionResults is what one system, AWS or Kubernetes, answered about the permissions that a plan needs.
type permissionResults struct {
	system string
	// fix says where the required permissions are documented.
	fix string
	// canWrite is set once any write was allowed.
	canWrite bool
	denials  []denial
	// unknown lists the permissions that could not be tested, and unknownCause says why for the first of them.
	unknown      []string
	unknownCause string
	// unknownSteps has the quoted titles of the actions whose kind the check does not know.
	unknownSteps []string
}

// denial is one denied IAM action or RBAC verb, with the resources that it was denied on.
type denial struct {
	permission string
	resources  []string
	// reason says what needs the permission.
	reason string
}

func (a *permissionResults) addDenial(what, on, why string) {
	i := slices.IndexFunc(a.denials, func(d denial) bool { return d.permission == what })
	if i < 0 {
		i = len(a.denials)
		a.denials = append(a.denials, denial{permission: what, reason: why})
	}
	a.denials[i].resources = appendUnique(a.denials[i].resources, on)
}

func (a *permissionResults) addUnknown(what, cause string) {
	a.unknown = appendUnique(a.unknown, what)
	if a.unknownCause == "" {
		a.unknownCause = cause
	}
}

func appendUnique(list []string, item string) []string {
	if item == "" || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// findings returns a blocker for each denial. A dry run under a read-only role gets one deferred finding instead,
// since the real run will use another role and check that.
func (a *permissionResults) findings(dryRun bool) (findings []api.Finding) {
	const most = 12
	if len(a.unknown) > 0 {
		findings = append(findings, notChecked(a.system+" permissions",
			"%s could not be tried: %s", text.JoinFirst(a.unknown, most), a.unknownCause))
	}
	if len(a.unknownSteps) > 0 {
		findings = append(findings, notChecked(wholeCluster,
			"eksflow has no permission check for %s", text.JoinFirst(a.unknownSteps, most)))
	}
	if dryRun && !a.canWrite && len(a.denials) > 0 {
		var missing []string
		for _, d := range a.denials {
			missing = append(missing, d.permission)
		}
		later := newFinding(api.SeverityCouldNotCheck, a.system, "for the real run, allow the worker these; "+a.fix,
			"this role is denied %s; the real run checks its own before its first change",
			text.JoinFirst(missing, most))
		later.Deferred = true
		return append(findings, later)
	}
	for _, d := range a.denials {
		message := "the worker is denied this"
		if len(d.resources) > 0 {
			message += " for " + text.JoinFirst(d.resources, maxNames)
		}
		findings = append(findings,
			newFinding(api.SeverityBlocker, d.permission, "allow it; "+a.fix, "%s, and %s", message, d.reason))
	}
	return findings
}

func neededByStep(action api.Action) string {
	return fmt.Sprintf("the step %q needs it", action.Title)
}
