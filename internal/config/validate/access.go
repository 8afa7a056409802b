package validate

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

var (
	principalARN = regexp.MustCompile(`^arn:aws[a-z-]*:iam::[0-9]{12}:(root|(role|user)/[\w+=,.@/-]{1,576})$`)
	policyARN    = regexp.MustCompile(`^arn:aws[a-z-]*:eks::aws:cluster-access-policy/\w+$`)
)

const aPrincipal = "the ARN of an IAM role or user"

func checkAccess(ps *strict.Problems, c api.Cluster) {
	principal := func(e api.AccessEntry) string { return e.PrincipalARN }
	eachUnique(ps, "accessEntries", c.AccessEntries, principal, checkEntry)
	eachUnique(ps, "awsAuth.mapRoles", c.AwsAuth.MapRoles, spec.MappingARN,
		func(ps *strict.Problems, at string, m api.AwsAuthMapping) {
			required(ps, at+".rolearn", m.RoleARN, roleARN, aRole)
			if m.UserARN != "" {
				ps.Add(at+".userarn", "belongs under mapUsers")
			}
		})
	eachUnique(ps, "awsAuth.mapUsers", c.AwsAuth.MapUsers, spec.MappingARN,
		func(ps *strict.Problems, at string, m api.AwsAuthMapping) {
			required(ps, at+".userarn", m.UserARN, principalARN, aPrincipal)
			if m.RoleARN != "" {
				ps.Add(at+".rolearn", "belongs under mapRoles")
			}
		})
	eachUnique(ps, "podIdentities", c.PodIdentities, api.PodIdentity.Key,
		func(ps *strict.Problems, at string, p api.PodIdentity) {
			required(ps, at+".namespace", p.Namespace, dnsLabel, aLabel)
			required(ps, at+".serviceAccount", p.ServiceAccount, dnsName, "a service account's name")
			optional(ps, at+".targetRoleArn", p.TargetRoleARN, roleARN, aRole)
		})
	switch mode := c.AccessConfig.AuthenticationMode; {
	case mode == types.AuthenticationModeConfigMap && len(c.AccessEntries) > 0:
		ps.Add("accessEntries", "do nothing in authentication mode CONFIG_MAP; use API_AND_CONFIG_MAP")
	case mode == types.AuthenticationModeApi && len(c.AwsAuth.All()) > 0:
		ps.Add("awsAuth", "does nothing in authentication mode API; turn its mappings into accessEntries")
	}
}

func checkEntry(ps *strict.Problems, at string, e api.AccessEntry) {
	if e.Type.ForNodes() &&
		(e.Username != "" || len(e.KubernetesGroups) > 0 || len(e.AccessPolicies) > 0 && e.Type != "EC2") {
		ps.Add(at+".type", "an entry of type %s takes no username, groups or policies; remove them", e.Type)
	}
	for i, group := range e.KubernetesGroups {
		if strings.HasPrefix(group, "system:") {
			ps.Add(fmt.Sprintf("%s.kubernetesGroups[%d]", at, i),
				"EKS refuses groups that begin with system:; use an access policy, or a node type")
		}
	}
	eachUnique(ps, at+".accessPolicies", e.AccessPolicies, func(p api.AccessPolicy) string { return p.PolicyARN },
		func(ps *strict.Problems, at string, p api.AccessPolicy) {
			required(ps, at+".policyArn", p.PolicyARN, policyARN,
				"an access policy, such as arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy")
			switch scope := p.AccessScope; {
			case scope.Type == "":
				ps.Add(at+".accessScope.type", "is missing; give cluster or namespace")
			case (scope.Type == types.AccessScopeTypeNamespace) != (len(scope.Namespaces) > 0):
				ps.Add(at+".accessScope.namespaces", "must be given with type namespace, and only then")
			}
		})
}
