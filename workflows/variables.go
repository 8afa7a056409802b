package workflows

import (
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/workflows/api"
)

// roleVariables returns the values of a file's ${role:NAME}. Every activity gets them, so they are left out of a file
// that has nowhere to use them.
func roleVariables(file api.Cluster, account string) map[string]string {
	arns := map[string]string{}
	if len(spec.Items(file))+len(file.Addons) > 0 {
		for _, role := range spec.Roles(file) {
			arns[role.Name], _ = spec.RoleARN(file, account, spec.PartitionOf(file.Region), role.Name)
		}
	}
	return arns
}
