package cloud

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/aws/smithy-go"
)

// Verdict is AWS's answer to whether a call would be allowed.
type Verdict int

// The verdicts. Only Denied is a reason to stop.
const (
	Unknown Verdict = iota
	Allowed
	Denied
)

// Permission is some IAM actions on one resource.
type Permission struct {
	Actions  []string
	Resource string
	// Tags are all of the resource's, or nil if they are not known.
	Tags map[string]string
	// TagKeys are the tags that the call writes, and PassedTo is the service that is given a role.
	TagKeys  []string
	PassedTo string
	// Template is the ARN of the launch template that the call launches.
	Template string
}

// Simulator asks IAM's policy simulator about a session's own identity.
type Simulator struct {
	client            *iam.Client
	principal, region string
	// hasPath is set once principal is known to be the whole ARN.
	hasPath bool
}

// Simulator makes no call.
func (s *Session) Simulator() *Simulator {
	principal := IAMPrincipal(s.Principal)
	client := iam.NewFromConfig(s.config, func(o *iam.Options) { o.Retryer = retryAnswers{o.Retryer} })
	return &Simulator{client: client, principal: principal, region: s.config.Region, hasPath: principal == s.Principal}
}

// retryAnswers does not retry a call that got no answer, since many private networks have no route to IAM.
type retryAnswers struct{ aws.Retryer }

func (r retryAnswers) IsErrorRetryable(err error) bool {
	_, answered := errors.AsType[smithy.APIError](err)
	return answered && r.Retryer.IsErrorRetryable(err)
}

// Simulate returns a verdict for each of a permission's actions.
func (s *Simulator) Simulate(ctx context.Context, p Permission) (map[string]Verdict, error) {
	out, err := s.client.SimulatePrincipalPolicy(ctx, &iam.SimulatePrincipalPolicyInput{
		PolicySourceArn: &s.principal, ActionNames: p.Actions, ResourceArns: []string{p.Resource}, ContextEntries: s.contextOf(p),
	})
	if _, absent := refusal(err, "NoSuchEntity"); (absent || IsDenied(err)) && s.findPath(ctx) {
		return s.Simulate(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	verdicts := map[string]Verdict{}
	for _, result := range out.EvaluationResults {
		verdicts[aws.ToString(result.EvalActionName)] = verdictOf(result, p.Tags != nil)
	}
	return verdicts, nil
}

// TryGetRole is nil if the identity may ask for a role, whether or not there is one.
func (s *Simulator) TryGetRole(ctx context.Context, name string) error {
	_, err := s.client.GetRole(ctx, &iam.GetRoleInput{RoleName: &name})
	if _, absent := refusal(err, "NoSuchEntity"); absent {
		return nil
	}
	return err
}

// findPath looks up the role's path, which a session's ARN leaves out, and is true if it has one.
func (s *Simulator) findPath(ctx context.Context) bool {
	if s.hasPath {
		return false
	}
	s.hasPath = true
	out, err := s.client.GetRole(ctx, &iam.GetRoleInput{RoleName: new(path.Base(s.principal))})
	if err != nil || aws.ToString(out.Role.Arn) == s.principal {
		return false
	}
	s.principal = aws.ToString(out.Role.Arn)
	return true
}

func (s *Simulator) contextOf(p Permission) []types.ContextEntry {
	var entries []types.ContextEntry
	add := func(key string, kind types.ContextKeyTypeEnum, values ...string) {
		entries = append(entries, types.ContextEntry{ContextKeyName: &key, ContextKeyType: kind, ContextKeyValues: values})
	}
	add("aws:RequestedRegion", types.ContextKeyTypeEnumString, s.region)
	if p.PassedTo != "" {
		add("iam:PassedToService", types.ContextKeyTypeEnumString, p.PassedTo)
	}
	if p.Template != "" {
		add("ec2:LaunchTemplate", types.ContextKeyTypeEnumString, p.Template)
	}
	if len(p.TagKeys) > 0 {
		add("aws:TagKeys", types.ContextKeyTypeEnumStringList, p.TagKeys...)
	}
	for _, key := range slices.Sorted(maps.Keys(p.Tags)) {
		add("aws:ResourceTag/"+key, types.ContextKeyTypeEnumString, p.Tags[key])
	}
	return entries
}

// verdictOf believes a denial only if the simulator knew all that the real call will carry. It is known
// to deny wrongly under an organization's policies that have conditions.
func verdictOf(result types.EvaluationResult, tagsKnown bool) Verdict {
	if result.EvalDecision == types.PolicyEvaluationDecisionTypeAllowed {
		return Allowed
	}
	organization := result.OrganizationsDecisionDetail
	if organization != nil && !organization.AllowedByOrganizations {
		return Unknown
	}
	missing := slices.Clone(result.MissingContextValues)
	for _, resource := range result.ResourceSpecificResults {
		missing = append(missing, resource.MissingContextValues...)
	}
	if slices.ContainsFunc(missing, func(key string) bool { return mayCarry(aws.ToString(result.EvalActionName), key, tagsKnown) }) {
		return Unknown
	}
	return Denied
}

// serviceKeyPrefixes begin the condition keys that only one service's own actions carry.
var serviceKeyPrefixes = []string{"autoscaling", "ec2", "ecr", "eks", "elasticloadbalancing", "iam", "kms", "s3", "secretsmanager", "ssm"}

// mayCarry is true if a real call might have a value for a condition key that the simulator was not given.
// The simulator lists the keys of every statement, whatever its actions.
func mayCarry(action, key string, tagsKnown bool) bool {
	service, operation, _ := strings.Cut(action, ":")
	key = strings.ToLower(key)
	prefix, _, _ := strings.Cut(key, ":")
	switch {
	case strings.HasPrefix(key, "ec2:sourceinstance"), strings.HasPrefix(key, "ec2:roledelivery"):
		return true // These describe the caller.
	case key == "iam:passedtoservice", key == "iam:awsservicename":
		return false // The first is given wherever it applies, and the second is for service-linked roles.
	case key == "ec2:createaction":
		return operation == "CreateTags"
	case slices.Contains(serviceKeyPrefixes, prefix):
		return prefix == service
	case strings.HasPrefix(key, "aws:resourcetag/"):
		return !tagsKnown && operation != "PassRole" // IAM does not limit PassRole by a role's tags.
	case key == "aws:tagkeys", strings.HasPrefix(key, "aws:requesttag/"):
		return strings.Contains(operation, "Tag") || strings.HasPrefix(operation, "Create")
	}
	return true
}
