package eksctl

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/workflows/api"
)

const roleNotCreated = "it is for a role that eksflow does not create; set it on the role that you give"

// roleSet has the roles that eksflow is to create.
type roleSet struct {
	roles []api.Role
	// needed is set once any role is, since a built-in role need not be in roles.
	needed bool
	// boundaries are the fields that give one of the roles a permissions boundary.
	boundaries []*field
}

// useBuiltIn records that a built-in role is needed, with more policies, and returns its name.
func (s *roleSet) useBuiltIn(name string, boundary *field, policyARNs ...string) string {
	s.addBoundary(boundary)
	if len(policyARNs) > 0 && !s.has(name) {
		s.roles = append(s.roles, api.Role{Name: name, PolicyARNs: policyARNs})
	}
	return name
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// add adds a role under a valid and unused name like its own, and returns that name.
func (s *roleSet) add(role api.Role, boundary *field) string {
	s.addBoundary(boundary)
	base := notInName.ReplaceAllString(strings.ToLower(role.Name), "-")
	base = strings.Trim(base[:min(len(base), 50)], "-")
	role.Name = base
	builtIn := []string{"", api.ClusterRole, api.NodeRole, api.FargateRole, api.AutoModeRole}
	for n := len(s.roles) + 1; slices.Contains(builtIn, role.Name) || s.has(role.Name); n++ {
		role.Name = strings.TrimPrefix(fmt.Sprintf("%s-%d", base, n), "-")
	}
	s.roles = append(s.roles, role)
	return role.Name
}

func (s *roleSet) has(name string) bool {
	return slices.ContainsFunc(s.roles, func(role api.Role) bool { return role.Name == name })
}

func (s *roleSet) addBoundary(boundary *field) {
	s.needed = true
	if boundary.text() != "" {
		s.boundaries = append(s.boundaries, boundary)
	}
}

// resolve returns the name of the role that an ARN refers to, if the file creates it, and otherwise the ARN. A role
// that does not exist yet can be given only by name.
func (s *roleSet) resolve(arn string) string {
	for _, role := range s.roles {
		if role.RoleName != "" && strings.HasSuffix(arn, ":role/"+role.RoleName) {
			return role.Name
		}
	}
	return arn
}

func (c *converter) convertClusterRole() {
	iam := c.root.get("iam")
	if c.out.RoleARN = iam.get("serviceRoleARN").text(); c.out.RoleARN != "" {
		iam.dropEach(LeftOut, roleNotCreated, "serviceRolePermissionsBoundary", "vpcResourceControllerPolicy")
		return
	}
	var policies []string
	if on := read[*bool](iam.get("vpcResourceControllerPolicy")); on == nil || *on {
		policies = append(policies, c.managedPolicy("AmazonEKSVPCResourceController"))
	}
	c.out.RoleARN = c.iam.useBuiltIn(api.ClusterRole, iam.get("serviceRolePermissionsBoundary"), policies...)
}

// convertNodeRole returns a group's role. Groups that ask for nothing of their own share the built-in one.
func (c *converter) convertNodeRole(iam *field, group api.NodeGroup) string {
	profile := iam.get("instanceProfileARN")
	if arn := iam.get("instanceRoleARN").text(); arn != "" {
		profile.drop(LeftOut, "EKS creates a managed group's instance profile; there is nothing to do")
		iam.dropEach(LeftOut, roleNotCreated,
			"attachPolicy", "attachPolicyARNs", "instanceRoleName", "instanceRolePermissionsBoundary")
		dropWellKnown(iam.get("withAddonPolicies"), nodePolicies)
		return arn
	}
	profile.drop(NotEquivalent, "a managed group takes a role and no instance profile, so it would get a new role; "+
		"set its nodeRole to the profile's role")

	listed, boundary := iam.get("attachPolicyARNs"), iam.get("instanceRolePermissionsBoundary")
	role := api.Role{
		Name: "node-" + group.Name, RoleName: iam.get("instanceRoleName").text(),
		PolicyARNs: appendNew(listed.texts(), c.readWellKnown(iam.get("withAddonPolicies"), nodePolicies)...),
		Policy:     readPolicy(iam.get("attachPolicy")),
	}
	hasPolicies := role.PolicyARNs != nil || role.Policy != nil
	if hasPolicies && hidesMetadataFromPods(group) {
		iam.note(Changed, "only pods on the host's network can use these nodes' role, since EKS limits their "+
			"metadata to one hop; give other pods a role in podIdentities")
	}
	sessionManager := c.managedPolicy("AmazonSSMManagedInstanceCore")
	if listed.isSet() {
		listed.note(Changed, "eksctl attaches these in place of its defaults, and eksflow adds those that EKS "+
			"requires of a node; to prevent that, give the ARN of your own role as nodeRole")
	} else {
		role.PolicyARNs = appendNew(role.PolicyARNs, sessionManager)
	}
	// A role has one access entry, and Windows nodes need one of another type.
	if !hasPolicies && role.RoleName == "" && !isWindows(group) {
		return c.iam.useBuiltIn(api.NodeRole, boundary, sessionManager)
	}
	return c.iam.add(role, boundary)
}

// finishIAM writes the roles, once every field that needs one is converted.
func (c *converter) finishIAM() {
	withOIDC := c.hasOIDC()
	if !c.iam.needed && !withOIDC {
		return
	}
	c.out.IAM = &api.IAM{Roles: c.iam.roles, Tags: c.out.Tags}
	if withOIDC {
		c.out.IAM.OIDCProvider = new(true)
	}
	for _, boundary := range c.iam.boundaries {
		if first := c.iam.boundaries[0].text(); boundary.text() == first {
			c.out.IAM.PermissionsBoundary = first
			boundary.note(Changed, "this becomes the boundary of every role that eksflow creates; check that it "+
				"allows what the others need")
		} else {
			boundary.note(NotEquivalent, "eksflow gives all roles one boundary, and the file has another; choose one "+
				"for iam.permissionsBoundary, or create this role yourself and give its ARN")
		}
	}
}

func (c *converter) hasOIDC() bool { return c.root.get("iam").get("withOIDC").isTrue() }
