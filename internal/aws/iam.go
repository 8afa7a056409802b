package aws

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"
)

// RoleExists reports whether a role exists. A role in another account cannot be read, and is assumed to exist.
func (s *Session) RoleExists(ctx context.Context, role string) (bool, error) {
	if parsed, _ := arn.Parse(role); parsed.AccountID != s.Account {
		return true, nil
	}
	_, err := s.IAM().GetRole(ctx, &iam.GetRoleInput{RoleName: new(path.Base(role))})
	if isNoSuchEntity(err) {
		return false, nil
	}
	return err == nil, err
}

// PolicyExists reports whether a managed policy exists.
func (s *Session) PolicyExists(ctx context.Context, policy string) (bool, error) {
	_, err := s.IAM().GetPolicy(ctx, &iam.GetPolicyInput{PolicyArn: &policy})
	if isNoSuchEntity(err) {
		return false, nil
	}
	return err == nil, err
}

// Verdict is AWS's answer to whether a call would be allowed.
type Verdict int

// The verdicts. Only Denied is a reason to stop.
const (
	Unknown Verdict = iota
	Allowed
	Denied
)

// Permission is a set of IAM actions on one resource.
type Permission struct {
	Actions  []string
	Resource string
	// Tags are all of the resource's tags, or nil if they are not known.
	Tags map[string]string
	// TagKeys are the tags that the call writes, and PassedTo is the service that is given a role.
	TagKeys  []string
	PassedTo string
	// Template is the ARN of the launch template that the call launches.
	Template string
	// RequestTags are the tags that a create sends. Boundary is a role's permissions boundary.
	RequestTags map[string]string
	Boundary    string
}

// Simulator asks IAM's policy simulator about a session's own identity.
type Simulator struct {
	client            *iam.Client
	principal, region string
	// pathResolved is set once principal is known to include the role's path, or the lookup has been tried.
	pathResolved bool
}

// Simulator returns a policy simulator for the session's identity. It makes no call.
func (s *Session) Simulator() *Simulator {
	principal := IAMPrincipal(s.Principal)
	client := iam.NewFromConfig(s.config, func(o *iam.Options) { o.Retryer = responseOnlyRetryer{o.Retryer} })
	return &Simulator{
		client: client, principal: principal, region: s.config.Region, pathResolved: principal == s.Principal,
	}
}

// responseOnlyRetryer does not retry a call that got no response, because many private networks have no route to IAM.
type responseOnlyRetryer struct{ aws.Retryer }

func (r responseOnlyRetryer) IsErrorRetryable(err error) bool {
	return hasResponse(err) && r.Retryer.IsErrorRetryable(err)
}

// Simulate returns a verdict for each of a permission's actions.
func (s *Simulator) Simulate(ctx context.Context, p Permission) (map[string]Verdict, error) {
	out, err := s.client.SimulatePrincipalPolicy(ctx, &iam.SimulatePrincipalPolicyInput{
		PolicySourceArn: &s.principal, ActionNames: p.Actions, ResourceArns: []string{p.Resource},
		ContextEntries: s.contextEntries(p),
	})
	if (isNoSuchEntity(err) || IsDenied(err)) && s.resolveRolePath(ctx) {
		return s.Simulate(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	verdicts := map[string]Verdict{}
	for _, result := range out.EvaluationResults {
		verdicts[aws.ToString(result.EvalActionName)] = verdictFromResult(result, p.Tags != nil)
	}
	return verdicts, nil
}

// TryGetRole returns nil if the identity may call GetRole for a name, whether or not the role exists.
func (s *Simulator) TryGetRole(ctx context.Context, name string) error {
	_, err := s.client.GetRole(ctx, &iam.GetRoleInput{RoleName: &name})
	if isNoSuchEntity(err) {
		return nil
	}
	return err
}

// resolveRolePath adds the role's path, which a session ARN omits, to the principal. It looks the path up only once,
// and reports whether the principal changed.
func (s *Simulator) resolveRolePath(ctx context.Context) bool {
	if s.pathResolved {
		return false
	}
	s.pathResolved = true
	out, err := s.client.GetRole(ctx, &iam.GetRoleInput{RoleName: new(path.Base(s.principal))})
	if err != nil || aws.ToString(out.Role.Arn) == s.principal {
		return false
	}
	s.principal = aws.ToString(out.Role.Arn)
	return true
}

func (s *Simulator) contextEntries(p Permission) []types.ContextEntry {
	var entries []types.ContextEntry
	add := func(key string, kind types.ContextKeyTypeEnum, values ...string) {
		entries = append(entries, types.ContextEntry{
			ContextKeyName: &key, ContextKeyType: kind, ContextKeyValues: values,
		})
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
	for _, key := range slices.Sorted(maps.Keys(p.RequestTags)) {
		add("aws:RequestTag/"+key, types.ContextKeyTypeEnumString, p.RequestTags[key])
	}
	if p.Boundary != "" {
		add("iam:PermissionsBoundary", types.ContextKeyTypeEnumString, p.Boundary)
	}
	return entries
}

// verdictFromResult returns Denied only if the simulator had every condition key that the real call will have. The
// simulator is also known to deny wrongly under service control policies that have conditions.
func verdictFromResult(result types.EvaluationResult, tagsKnown bool) Verdict {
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
	if slices.ContainsFunc(missing, func(key string) bool {
		return mayHaveConditionKey(aws.ToString(result.EvalActionName), key, tagsKnown)
	}) {
		return Unknown
	}
	return Denied
}

// serviceKeyPrefixes are the prefixes of condition keys that only one service's actions have.
var serviceKeyPrefixes = []string{
	"autoscaling", "ec2", "ecr", "eks", "elasticloadbalancing", "iam", "kms", "s3", "secretsmanager", "ssm",
}

// mayHaveConditionKey reports whether a real call might have a value for a condition key that the simulator lacked. The
// simulator lists the keys of every statement, whatever its actions.
func mayHaveConditionKey(action, key string, tagsKnown bool) bool {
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
	case key == "ec2:launchtemplate", key == "ec2:islaunchtemplateresource":
		return operation == "RunInstances" || operation == "CreateFleet" || operation == "CreateTags"
	case slices.Contains(serviceKeyPrefixes, prefix):
		return prefix == service
	case strings.HasPrefix(key, "aws:resourcetag/"):
		return !tagsKnown && operation != "PassRole" // IAM does not limit PassRole by a role's tags.
	case key == "aws:tagkeys", strings.HasPrefix(key, "aws:requesttag/"):
		return strings.Contains(operation, "Tag") || strings.HasPrefix(operation, "Create") ||
			operation == "AllocateAddress"
	}
	return true
}
