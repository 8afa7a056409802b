package eksctl

import (
	"cmp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/workflows/api"
)

func (c *converter) convertAccess() {
	access := c.root.get("accessConfig")
	c.out.AccessConfig = api.AccessConfig{
		AuthenticationMode: cmp.Or(readEnum[types.AuthenticationMode](access.get("authenticationMode")),
			types.AuthenticationModeApiAndConfigMap),
		BootstrapClusterCreatorAdminPermissions: read[*bool](access.get("bootstrapClusterCreatorAdminPermissions")),
	}
	for _, entry := range access.get("accessEntries").items() {
		c.out.AccessEntries = append(c.out.AccessEntries, readAccessEntry(entry))
	}
	mappings := c.root.get("iamIdentityMappings")
	if c.out.AccessConfig.AuthenticationMode == types.AuthenticationModeApi {
		mappings.drop(LeftOut, "aws-auth does nothing in authentication mode API; turn these into accessEntries")
		return
	}
	for _, mapping := range mappings.items() {
		c.convertIdentityMapping(mapping)
	}
}

func readAccessEntry(f *field) api.AccessEntry {
	entry := api.AccessEntry{
		PrincipalARN:     f.get("principalARN").text(),
		Type:             readEnum[api.AccessEntryType](f.get("type")),
		Username:         f.get("kubernetesUsername").text(),
		KubernetesGroups: f.get("kubernetesGroups").texts(),
	}
	for _, policy := range f.get("accessPolicies").items() {
		scope := policy.get("accessScope")
		entry.AccessPolicies = append(entry.AccessPolicies, api.AccessPolicy{
			PolicyARN: policy.get("policyARN").text(),
			AccessScope: api.AccessScope{
				Type: readEnum[types.AccessScopeType](scope.get("type")), Namespaces: scope.get("namespaces").texts(),
			},
		})
	}
	return entry
}

func (c *converter) convertIdentityMapping(f *field) {
	switch {
	case f.get("account").isSet():
		f.drop(LeftOut, "the cluster file cannot map a whole account; map each role or user in awsAuth")
		return
	case f.get("serviceName").isSet():
		f.drop(LeftOut, "eksflow does not set up a service's access; put its role in awsAuth, and its Role and "+
			"RoleBinding in manifests")
		return
	}
	f.dropEach(LeftOut, "it applies only to a service's mapping; remove it", "account", "serviceName", "namespace")
	f.get("noDuplicateARNs").isTrue() // eksflow keeps one mapping for each ARN.
	arn := f.get("arn").text()
	mapping := api.AwsAuthMapping{Username: f.get("username").text(), Groups: f.get("groups").texts()}
	if strings.Contains(arn, ":role/") {
		mapping.RoleARN = arn
		c.out.AwsAuth.MapRoles = append(c.out.AwsAuth.MapRoles, mapping)
	} else {
		mapping.UserARN = arn
		c.out.AwsAuth.MapUsers = append(c.out.AwsAuth.MapUsers, mapping)
	}
}
