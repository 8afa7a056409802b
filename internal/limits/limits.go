// Package limits says what one worker may be used for.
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
	"github.com/eksflow/eksflow/internal/spec"
)

// Self is the role that allows requests that name none and so use the worker's own credentials.
const Self = "self"

// Limits allow everything where they are empty.
type Limits struct {
	Accounts  []string
	Roles     []string
	Workflows []string
	PlanOnly  bool

	// OwnAccount must be set if NeedsOwnAccount.
	OwnAccount string
	// FleetType is the workflow whose children are allowed if it is.
	FleetType string
}

// AddFlags binds the limits to a command line. None splits at commas: a role's
// name may hold one, and an empty value must be an error, not the lack of a limit.
func (l *Limits) AddFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&l.Accounts, "allow-account", nil, "work only in the AWS account with this `ID`; repeatable")
	flags.StringArrayVar(&l.Roles, "allow-role", nil, "act only as the role with this `ARN`, where * matches anything, or \"self\" for no role; repeatable")
	flags.StringArrayVar(&l.Workflows, "allow-workflow", nil, "work only for workflows of this `TYPE`; repeatable")
	flags.BoolVar(&l.PlanOnly, "plan-only", false, "do only dry runs and imports, and withhold every write")
}

var (
	accountID   = regexp.MustCompile(`^[0-9]{12}$`)
	rolePattern = regexp.MustCompile(`^arn:[a-z*-]+:iam::([0-9]{12}|[0-9]*\*[0-9*]*):role/[\w+=,.@/*-]+$`)
)

// Validate reports every bad flag. known are the workflow types.
func (l Limits) Validate(known []string) error {
	var problems []error
	for _, account := range l.Accounts {
		if !accountID.MatchString(account) {
			problems = append(problems, fmt.Errorf("--allow-account is %q; give one account ID of 12 digits, and repeat the flag for more", account))
		}
	}
	for _, role := range l.Roles {
		if role != Self && !rolePattern.MatchString(role) {
			problems = append(problems, fmt.Errorf("--allow-role is %q; give one role's ARN, such as 'arn:aws:iam::*:role/eksflow-*', or %s", role, Self))
		}
	}
	for _, workflow := range l.Workflows {
		if !slices.Contains(known, workflow) {
			problems = append(problems, fmt.Errorf("--allow-workflow is %q; give one of %s", workflow, strings.Join(known, ", ")))
		}
	}
	return errors.Join(problems...)
}

// NeedsOwnAccount says whether a request with no role can be judged only by the worker's account.
func (l Limits) NeedsOwnAccount() bool { return len(l.Accounts) > 0 && allows(l.Roles, Self) }

func allows(list []string, item string) bool { return len(list) == 0 || slices.Contains(list, item) }

// Cluster refuses a role or an account that is not allowed. It makes no call.
func (l Limits) Cluster(ref spec.ClusterRef) error {
	account := l.OwnAccount
	if role := ref.AssumeRole; role != nil {
		if len(l.Roles) > 0 && !slices.ContainsFunc(l.Roles, func(pattern string) bool { return matches(pattern, role.RoleARN) }) {
			return refuse("may not assume "+role.RoleARN, "--allow-role")
		}
		parsed, _ := arn.Parse(role.RoleARN) // What does not parse is in no account.
		account = parsed.AccountID
	} else if !allows(l.Roles, Self) {
		return problem.New(problem.Refused, "the request names no role, and this worker may act only as those in its --allow-role. "+
			"Give cluster.assumeRole (--assume-role), or start the worker with --allow-role %s as well", Self)
	}
	if !allows(l.Accounts, account) {
		return refuse("may not work in account "+account, "--allow-account")
	}
	return nil
}

func matches(pattern, roleARN string) bool {
	return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(roleARN)
}

// Workflow refuses a type that is not allowed.
func (l Limits) Workflow(workflowType string) error {
	if !allows(l.Workflows, workflowType) {
		return refuse("may not run "+workflowType, "--allow-workflow")
	}
	return nil
}

func refuse(what, flag string) error {
	return problem.New(problem.Refused, "this worker %s. Use a task queue whose workers may, or add it to this one's %s", what, flag)
}
