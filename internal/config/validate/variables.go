package validate

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/variables"
	"github.com/eksflow/eksflow/workflows/api"
)

// RoleVariableCheck returns the check of NAME in a file's ${role:NAME}. A built-in role counts only if the file lists
// or names it, since one that a field gets by default is not created for a resource that exists with another.
func RoleVariableCheck(c api.Cluster) func(name string) error {
	var names []string
	if c.IAM != nil {
		for _, role := range c.IAM.Roles {
			names = append(names, role.Name)
		}
		for _, field := range spec.RoleFields(&c) {
			names = append(names, *field.Value)
		}
	}
	return func(name string) error {
		if slices.Contains(names, name) {
			return nil
		}
		return fmt.Errorf("${role:%.60s} names no role of this file; correct it, list the role in iam.roles, "+
			"even if it is built in, or write $${ for plain text", name)
	}
}

// checkVariables checks the variables of everything that is written in the file itself.
func checkVariables(ps *strict.Problems, c api.Cluster) {
	checkRole := RoleVariableCheck(c)
	check := func(at string, document json.RawMessage) {
		if err := variables.Check(document, checkRole); err != nil {
			ps.Add(at, "%v", err)
		}
	}
	for i, addon := range c.Addons {
		check(fmt.Sprintf("addons[%d].configurationValues", i), addon.ConfigurationValues)
	}
	for _, item := range spec.Items(c) {
		switch at := item.Path; {
		case item.Manifest != nil:
			for i, object := range item.Manifest.Objects {
				check(fmt.Sprintf("%s.objects[%d]", at, i), object)
			}
		case item.Patch != nil:
			check(at+".target.name", fmt.Appendf(nil, "%q", item.Patch.Target.Name))
			check(at+".apply", item.Patch.Apply)
			check(at+".restore", item.Patch.Restore)
		default:
			check(at+".values", item.Release.Values)
		}
	}
	if c.IAM == nil {
		return
	}
	for i, role := range c.IAM.Roles {
		if role.Name == api.Caller || variables.IsReserved(role.Name) {
			ps.Add(fmt.Sprintf("iam.roles[%d].name", i),
				"%s has another meaning in an access entry, or in ${role:NAME}; choose another name", role.Name)
		}
	}
}

// checkCallerResolved reports an access entry that still names api.Caller.
func checkCallerResolved(ps *strict.Problems, c api.Cluster) {
	for i, entry := range c.AccessEntries {
		if entry.PrincipalARN == api.Caller {
			ps.Add(fmt.Sprintf("accessEntries[%d].principalArn", i),
				"is %s, which only the eksflow command can replace; give %s", api.Caller, aPrincipal)
		}
	}
}
