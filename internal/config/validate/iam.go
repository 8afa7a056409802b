package validate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

var (
	iamRoleName      = regexp.MustCompile(`^[\w+=,.@-]{1,64}$`)
	iamPath          = regexp.MustCompile(`^/([\w+=,.@-]{1,64}/){0,7}$`)
	managedPolicyARN = regexp.MustCompile(`^arn:aws[a-z-]*:iam::(aws|[0-9]{12}):policy/[\w+=,.@/-]{1,640}$`)
	serviceAccount   = regexp.MustCompile(`^[a-z0-9*-]{1,63}/[a-z0-9.*-]{1,253}$`)
)

const aManagedPolicy = "a policy's ARN, such as arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"

func checkIAM(ps *strict.Problems, c api.Cluster) {
	var names []string
	for _, role := range spec.Roles(c) {
		names = append(names, role.Name)
	}
	fields := spec.RoleFields(&c)
	for _, field := range fields {
		checkRoleField(ps, field, c, names)
	}
	if c.IAM == nil {
		return
	}
	optional(ps, "iam.path", c.IAM.Path, iamPath, "a path that begins and ends with a slash, such as /platform/")
	optional(ps, "iam.permissionsBoundary", c.IAM.PermissionsBoundary, managedPolicyARN, aManagedPolicy)
	checkCreatedTags(ps, "iam.tags", c.IAM.Tags)
	eachUnique(ps, "iam.roles", c.IAM.Roles, func(r api.Role) string { return r.Name },
		func(ps *strict.Problems, at string, r api.Role) {
			checkRole(ps, at, r)
			checkRoleUses(ps, at, r, fields)
		})
	// IAM ignores case in names.
	eachUnique(ps, "iam.roles", c.IAM.Roles, func(r api.Role) string { return strings.ToLower(r.RoleName) },
		func(*strict.Problems, string, api.Role) {})
}

func checkRoleField(ps *strict.Problems, field spec.RoleField, c api.Cluster, names []string) {
	switch value := *field.Value; {
	case value == api.Caller && strings.HasPrefix(field.Path, "accessEntries"):
	case c.IAM != nil && spec.IsRoleName(value):
		if !slices.Contains(names, value) {
			ps.Add(field.Path, "%.80q is not a role's ARN, a built-in role (%s) or a name in iam.roles; add it there",
				value, strings.Join(spec.BuiltInRoles, ", "))
		}
	case strings.HasPrefix(field.Path, "accessEntries"):
		required(ps, field.Path, value, principalARN, aPrincipal)
	case field.Use == spec.ForPodIdentity, field.Use == spec.ForFargate && c.IAM == nil:
		required(ps, field.Path, value, roleARN, aRole)
	default:
		optional(ps, field.Path, value, roleARN, aRole)
	}
}

func checkRole(ps *strict.Problems, at string, r api.Role) {
	required(ps, at+".name", r.Name, resourceName, aResourceName)
	optional(ps, at+".roleName", r.RoleName, iamRoleName, "a name of up to 64 letters, digits and +=,.@_-")
	eachUnique(ps, at+".policyArns", r.PolicyARNs, func(arn string) string { return arn },
		func(ps *strict.Problems, at, arn string) { required(ps, at, arn, managedPolicyARN, aManagedPolicy) })
	if most := 20; len(r.PolicyARNs) > most {
		ps.Add(at+".policyArns", "has %d; give at most %d, or merge some into policy", len(r.PolicyARNs), most)
	}
	for i, account := range r.ServiceAccounts {
		required(ps, fmt.Sprintf("%s.serviceAccounts[%d]", at, i), account, serviceAccount,
			"a service account as NAMESPACE/NAME")
	}
	if spec.IsGiven(r.Policy) {
		checkPolicyDocument(ps, at+".policy", r.Policy)
	}
}

// checkRoleUses checks that a role gets a trust policy, and can exist by the time that it is needed.
func checkRoleUses(ps *strict.Problems, at string, r api.Role, fields []spec.RoleField) {
	trusted := len(r.ServiceAccounts) > 0 || slices.Contains(spec.BuiltInRoles, r.Name)
	irsa := len(r.ServiceAccounts) > 0
	var beforeCluster string
	for _, field := range fields {
		if cmp.Or(*field.Value, field.Default) != r.Name {
			continue
		}
		trusted = trusted || field.Use != ""
		irsa = irsa || field.Use == spec.ForIRSA
		if field.Use == spec.ForCluster || field.Use == spec.ForAutoMode {
			beforeCluster = field.Path
		}
		if field.Use == spec.ForIRSA && len(r.ServiceAccounts) == 0 && spec.AddonServiceAccounts(field.Owner) == nil {
			ps.Add(at+".serviceAccounts", "is missing; give the service account of add-on %s, as NAMESPACE/NAME",
				field.Owner)
		}
	}
	if !trusted {
		ps.Add(at, "nothing could assume this role; name it in a pod identity, an add-on or a node group, "+
			"or give it serviceAccounts")
	}
	if irsa && beforeCluster != "" {
		ps.Add(at, "an IRSA role is created after the cluster, and %s needs this one before; use two roles",
			beforeCluster)
	}
}

// checkPolicyDocument checks the outline of an inline policy. IAM checks its grammar.
//
//workflowcheck:ignore
func checkPolicyDocument(ps *strict.Problems, at string, policy json.RawMessage) {
	const maxLength = 10240
	var document struct{ Version, Statement json.RawMessage }
	var compact bytes.Buffer
	switch err := cmp.Or(json.Unmarshal(policy, &document), json.Compact(&compact, policy)); {
	case err != nil, !spec.IsGiven(document.Statement), string(document.Statement) == "[]":
		ps.Add(at, "is not a policy document; give an object with Version and Statement")
	case !slices.Contains([]string{"", `"2012-10-17"`, `"2008-10-17"`}, string(document.Version)):
		ps.Add(at+".Version", `is not a version of IAM's policy language; give "2012-10-17"`)
	case compact.Len() > maxLength:
		ps.Add(at, "has %d characters, and IAM takes %d; move some statements to a managed policy in policyArns",
			compact.Len(), maxLength)
	}
}
