package spec

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/workflows/api"
)

// RoleUse is what a role is for. It decides the role's trust policy and base permissions.
type RoleUse string

// The uses. The first four have a built-in role of the same name.
const (
	ForCluster     RoleUse = api.ClusterRole
	ForNodes       RoleUse = api.NodeRole
	ForFargate     RoleUse = api.FargateRole
	ForAutoMode    RoleUse = api.AutoModeRole
	ForPodIdentity RoleUse = "pod identity"
	ForIRSA        RoleUse = "IRSA"
)

// BuiltInRoles are the roles that a file may name without listing them.
var BuiltInRoles = []string{api.ClusterRole, api.NodeRole, api.FargateRole, api.AutoModeRole}

// RoleField is a field of a cluster file that takes a role.
type RoleField struct {
	Path string
	// Value points into the file.
	Value *string
	// Use is empty if the field does not say who assumes the role.
	Use RoleUse
	// Owner is the name of the node group, Fargate profile or add-on that has the field, or a pod identity's key.
	Owner string
	// Default is the built-in role that the field gets if it is left out of a file with iam.
	Default string
}

// RoleFields lists every field of a file that takes a role, whether or not it is set.
func RoleFields(c *api.Cluster) []RoleField {
	auto := RoleField{Path: "computeConfig.nodeRoleArn", Value: &c.ComputeConfig.NodeRoleARN, Use: ForAutoMode}
	// EKS takes the role only together with a built-in node pool.
	if on := c.ComputeConfig.Enabled; on != nil && *on && len(c.ComputeConfig.NodePools) > 0 {
		auto.Default = api.AutoModeRole
	}
	fields := []RoleField{{Path: "roleArn", Value: &c.RoleARN, Use: ForCluster, Default: api.ClusterRole}, auto}
	add := func(path string, i int, field RoleField) {
		field.Path = fmt.Sprintf(path, i)
		fields = append(fields, field)
	}
	for i, group := range c.NodeGroups {
		add("nodeGroups[%d].nodeRole", i,
			RoleField{Value: &c.NodeGroups[i].NodeRole, Use: ForNodes, Owner: group.Name, Default: api.NodeRole})
	}
	for i, profile := range c.FargateProfiles {
		add("fargateProfiles[%d].podExecutionRoleArn", i, RoleField{
			Value: &c.FargateProfiles[i].PodExecutionRoleARN, Use: ForFargate, Owner: profile.Name,
			Default: api.FargateRole,
		})
	}
	for i, entry := range c.AccessEntries {
		add("accessEntries[%d].principalArn", i,
			RoleField{Value: &c.AccessEntries[i].PrincipalARN, Use: useOfEntry[entry.Type]})
	}
	for i, identity := range c.PodIdentities {
		add("podIdentities[%d].roleArn", i,
			RoleField{Value: &c.PodIdentities[i].RoleARN, Use: ForPodIdentity, Owner: identity.Key()})
	}
	for i, addon := range c.Addons {
		add("addons[%d].serviceAccountRoleArn", i,
			RoleField{Value: &c.Addons[i].ServiceAccountRoleARN, Use: ForIRSA, Owner: addon.Name})
		for j := range addon.PodIdentityAssociations {
			add(fmt.Sprintf("addons[%%d].podIdentityAssociations[%d].roleArn", j), i,
				RoleField{Value: &addon.PodIdentityAssociations[j].RoleARN, Use: ForPodIdentity, Owner: addon.Name})
		}
	}
	return fields
}

var useOfEntry = map[api.AccessEntryType]RoleUse{
	"EC2": ForAutoMode, "EC2_LINUX": ForNodes, "EC2_WINDOWS": ForNodes, "FARGATE_LINUX": ForFargate,
}

// IsRoleName reports whether a role field holds a name from the file, and not an ARN.
func IsRoleName(value string) bool { return value != "" && !strings.Contains(value, ":") }

// Roles returns the roles that a file has eksflow create: those that it lists, and the built-in ones that it needs.
func Roles(c api.Cluster) []api.Role {
	if c.IAM == nil {
		return nil
	}
	roles := slices.Clone(c.IAM.Roles)
	for _, field := range RoleFields(&c) {
		name := cmp.Or(*field.Value, field.Default)
		listed := slices.ContainsFunc(roles, func(r api.Role) bool { return r.Name == name })
		if !listed && slices.Contains(BuiltInRoles, name) {
			roles = append(roles, api.Role{Name: name})
		}
	}
	return roles
}

// RoleARN returns the ARN of a role that the file has eksflow create, by its name in the file. It reports false if
// there is no such role.
func RoleARN(c api.Cluster, account, partition, name string) (string, bool) {
	for _, role := range Roles(c) {
		if role.Name == name {
			return fmt.Sprintf("arn:%s:iam::%s:role%s%s", partition, account, RolePath(*c.IAM), RoleName(c, role)), true
		}
	}
	return "", false
}

// RolePath returns the path of a file's roles.
func RolePath(iam api.IAM) string { return cmp.Or(iam.Path, "/") }

// RoleName returns a role's name in IAM: its roleName, or else CLUSTER-REGION-NAME-HASH. IAM's names are global, short
// and case-insensitive, so the hash keeps apart what the rest cannot.
func RoleName(c api.Cluster, role api.Role) string {
	if role.RoleName != "" {
		return role.RoleName
	}
	const maxLength, leastOfName = 64, 9
	sum := sha256.Sum256([]byte(c.Region + "/" + c.Name + "/" + role.Name))
	suffix := fmt.Sprintf("-%x", sum[:4])
	room := max(maxLength-len(suffix)-len(c.Region)-len("--"), leastOfName)
	cluster := c.Name[:min(len(c.Name), room-leastOfName)]
	return cluster + "-" + c.Region + "-" + role.Name[:min(len(role.Name), room-len(cluster))] + suffix
}

// addonServiceAccounts has the service accounts of the add-ons that AWS documents a role for.
var addonServiceAccounts = map[string][]string{
	"vpc-cni":                         {"kube-system/aws-node"},
	"aws-ebs-csi-driver":              {"kube-system/ebs-csi-controller-sa"},
	"aws-efs-csi-driver":              {"kube-system/efs-csi-controller-sa", "kube-system/efs-csi-node-sa"},
	"aws-mountpoint-s3-csi-driver":    {"kube-system/s3-csi-driver-sa"},
	"amazon-cloudwatch-observability": {"amazon-cloudwatch/cloudwatch-agent"},
}

// AddonServiceAccounts returns the service accounts that assume an add-on's serviceAccountRoleArn, or nil if eksflow
// does not know them.
func AddonServiceAccounts(addon string) []string { return addonServiceAccounts[addon] }
