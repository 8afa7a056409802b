// Package limits restricts the accounts, roles and workflow types that one worker serves.
package limits

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/spf13/pflag"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// Self is the --allow-role value that allows requests with no role, which use the worker's own credentials.
const Self = "self"

// Limits holds a worker's restrictions. An empty list allows everything.
type Limits struct {
	Accounts  []string
	Roles     []string
	Workflows []string
	PlanOnly  bool

	// OwnAccount is the account of the worker's own credentials. It must be set if NeedsOwnAccount is true.
	OwnAccount string
	// FleetType is the type of the fleet workflow. If it is allowed, so are its child workflows.
	FleetType string
}

// AddFlags registers the flags that set the limits. They do not split at commas: a role's name may contain one, and an
// empty value must be an error, not the absence of a limit.
func (l *Limits) AddFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&l.Accounts, "allow-account", nil, "work only in the AWS account with this `ID`; repeatable")
	flags.StringArrayVar(&l.Roles, "allow-role", nil,
		"act only as the role with this `ARN`, where * matches anything, or \"self\" for no role; repeatable")
	flags.StringArrayVar(&l.Workflows, "allow-workflow", nil, "work only for workflows of this `TYPE`; repeatable")
	flags.BoolVar(&l.PlanOnly, "plan-only", false, "do only runs that change nothing, and withhold every write")
}

var (
	accountIDPattern = regexp.MustCompile(`^[0-9]{12}$`)
	rolePattern      = regexp.MustCompile(`^arn:[a-z*-]+:iam::([0-9]{12}|[0-9]*\*[0-9*]*):role/[\w+=,.@/*-]+$`)
)

// Validate returns an error for every invalid flag. known lists the workflow types.
func (l Limits) Validate(known []string) error {
	var problems []error
	for _, account := range l.Accounts {
		if !accountIDPattern.MatchString(account) {
			problems = append(problems,
				fmt.Errorf("--allow-account is %q; give one account ID of 12 digits, and repeat the flag for more",
					account))
		}
	}
	for _, role := range l.Roles {
		if role != Self && !rolePattern.MatchString(role) {
			problems = append(problems,
				fmt.Errorf("--allow-role is %q; give one role's ARN, such as 'arn:aws:iam::*:role/eksflow-*', or %s",
					role, Self))
		}
	}
	for _, workflow := range l.Workflows {
		if !slices.Contains(known, workflow) {
			problems = append(problems,
				fmt.Errorf("--allow-workflow is %q; give one of %s", workflow, strings.Join(known, ", ")))
		}
	}
	return errors.Join(problems...)
}

// NeedsOwnAccount reports whether the worker's own account is needed to check a request that names no role.
func (l Limits) NeedsOwnAccount() bool { return len(l.Accounts) > 0 && isAllowed(l.Roles, Self) }

func isAllowed(list []string, item string) bool { return len(list) == 0 || slices.Contains(list, item) }

// CheckCluster returns an error if the cluster's role or account is not allowed. It makes no AWS call.
func (l Limits) CheckCluster(ref api.ClusterRef) error {
	account := l.OwnAccount
	if role := ref.AssumeRole; role != nil {
		if len(l.Roles) > 0 && !slices.ContainsFunc(l.Roles, func(pattern string) bool {
			return matchesRole(pattern, role.RoleARN)
		}) {
			return notAllowedError("may not assume "+role.RoleARN, "--allow-role")
		}
		parsed, _ := arn.Parse(role.RoleARN) // An invalid ARN gives no account, which no list allows.
		account = parsed.AccountID
	} else if !isAllowed(l.Roles, Self) {
		return problem.New(problem.Refused,
			"the request names no role, and this worker may only use the roles in its --allow-role. "+
				"Give cluster.assumeRole (--assume-role), or start the worker with --allow-role %s as well", Self)
	}
	if !isAllowed(l.Accounts, account) {
		return notAllowedError("may not work in account "+account, "--allow-account")
	}
	return nil
}

func matchesRole(pattern, roleARN string) bool {
	expression := "^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$"
	return regexp.MustCompile(expression).MatchString(roleARN)
}

// CheckWorkflow returns an error if the workflow type is not allowed.
func (l Limits) CheckWorkflow(workflowType string) error {
	if !isAllowed(l.Workflows, workflowType) {
		return notAllowedError("may not run "+workflowType, "--allow-workflow")
	}
	return nil
}

func notAllowedError(what, flag string) error {
	return problem.New(problem.Refused,
		"this worker %s. Use a task queue whose workers allow it, or add it to this worker's %s", what, flag)
}
