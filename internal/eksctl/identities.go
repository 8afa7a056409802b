package eksctl

import (
	"cmp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/variables"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	roleAnnotation   = "eks.amazonaws.com/role-arn"
	trustNewProvider = "the new cluster has its own OIDC provider; add that to the role's trust policy"
	noRoleTags       = "the cluster file has no tags for one role or association; put them in iam.tags"
)

// object is a Namespace or a ServiceAccount.
type object struct {
	APIVersion string     `json:"apiVersion"`
	Kind       string     `json:"kind"`
	Metadata   objectMeta `json:"metadata"`
}

type objectMeta struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// roleFields are the names of the fields that describe a role, which differ from one part of the file to another.
type roleFields struct{ policyARNs, policy, boundary string }

var (
	irsaFields        = roleFields{"attachPolicyARNs", "attachPolicy", "permissionsBoundary"}
	podIdentityFields = roleFields{"permissionPolicyARNs", "permissionPolicy", "permissionsBoundaryARN"}
)

// addRole adds a role with the policies that f gives, and returns its name.
func (c *converter) addRole(f *field, names roleFields, role api.Role) string {
	role.PolicyARNs = appendNew(role.PolicyARNs, f.get(names.policyARNs).texts()...)
	role.PolicyARNs = appendNew(role.PolicyARNs, c.readWellKnown(f.get("wellKnownPolicies"), podPolicies)...)
	role.Policy = readPolicy(f.get(names.policy))
	return c.iam.add(role, f.get(names.boundary))
}

// dropRole lists the fields that describe a role which eksflow does not create.
func dropRole(f *field, names roleFields) {
	f.dropEach(LeftOut, roleNotCreated, names.policyARNs, names.policy, names.boundary, "roleName")
	dropWellKnown(f.get("wellKnownPolicies"), podPolicies)
}

func (c *converter) convertServiceAccounts() {
	for _, f := range c.root.get("iam").get("serviceAccounts").items() {
		metadata := f.get("metadata")
		account := objectMeta{
			Name: metadata.get("name").text(), Namespace: cmp.Or(metadata.get("namespace").text(), "default"),
		}
		if account.Name == "" {
			metadata.get("name").reject("is missing; give the service account's name")
		}
		arn := c.convertServiceAccountRole(f, account)
		c.roleOfAccount[account.Namespace+"/"+account.Name] = arn
		if spec.IsRoleName(arn) {
			arn = variables.Variable{Kind: variables.Role, Name: arn}.String()
		}
		f.dropEach(LeftOut, noRoleTags, "tags")
		f.dropEach(LeftOut, isStatus, "status")
		if f.get("roleOnly").isTrue() {
			metadata.dropEach(LeftOut, "with roleOnly, no service account is created; there is nothing to do",
				"labels", "annotations")
			continue
		}
		account.Labels = readTextMap(metadata.get("labels"), refuseReference)
		account.Annotations = readTextMap(metadata.get("annotations"), func(key, value string) string {
			if key == roleAnnotation {
				return "the annotation is set from the service account's role; for another, give attachRoleARN"
			}
			return refuseReference(key, value)
		})
		account.Annotations = mergeMaps(account.Annotations, map[string]string{roleAnnotation: arn})
		c.addServiceAccount(account)
	}
}

// convertServiceAccountRole returns the ARN of a service account's role, or its name if eksflow creates it.
func (c *converter) convertServiceAccountRole(f *field, account objectMeta) string {
	arn := f.get("attachRoleARN").text()
	if arn == "" {
		role := api.Role{
			Name: account.Namespace + "/" + account.Name, RoleName: f.get("roleName").text(),
			ServiceAccounts: []string{account.Namespace + "/" + cmp.Or(f.get("subjectPattern").text(), account.Name)},
		}
		return c.addRole(f, irsaFields, role)
	}
	if !strings.HasPrefix(arn, "arn:") || refuseReference("", arn) != "" {
		f.get("attachRoleARN").reject("must be a role's ARN, with any variable filled in")
	}
	dropRole(f, irsaFields)
	f.dropEach(LeftOut, roleNotCreated, "subjectPattern")
	f.get("attachRoleARN").note(Changed, trustNewProvider)
	return arn
}

// refuseReference refuses text that eksctl takes literally, and that eksflow might expand in a manifest.
func refuseReference(key, value string) string {
	if strings.Contains(key+value, "${") {
		return "eksflow could take its ${...} for a reference; add it to the manifest, with $${ for a literal ${"
	}
	return ""
}

// addServiceAccount adds a service account after its namespace, unless each is there already.
func (c *converter) addServiceAccount(account objectMeta) {
	objects := []object{{"v1", "ServiceAccount", account}}
	if !slices.Contains([]string{"default", "kube-system", "kube-public", "kube-node-lease"}, account.Namespace) {
		objects = slices.Insert(objects, 0, object{"v1", "Namespace", objectMeta{Name: account.Namespace}})
	}
	for _, added := range objects {
		// A second, annotated account of one name stays, so that validation reports the conflict.
		if added.Metadata.Annotations != nil || !slices.ContainsFunc(c.objects, func(o object) bool {
			return o.Metadata.Namespace == added.Metadata.Namespace && o.Metadata.Name == added.Metadata.Name
		}) {
			c.objects = append(c.objects, added)
		}
	}
}

func (c *converter) finishManifest() {
	if len(c.objects) == 0 {
		return
	}
	manifest := api.Manifest{Item: api.Item{Name: "service-accounts"}}
	for _, o := range c.objects {
		manifest.Objects = append(manifest.Objects, mustJSON(o))
	}
	c.out.Manifests = []api.Manifest{manifest}
}

func (c *converter) convertPodIdentities() {
	for _, f := range c.root.get("iam").get("podIdentityAssociations").items() {
		identity := api.PodIdentity{
			Namespace: f.get("namespace").text(), ServiceAccount: f.get("serviceAccountName").text(),
			TargetRoleARN: f.get("targetRoleARN").text(),
		}
		identity.RoleARN = c.convertPodIdentityRole(f, identity.Key())
		if f.get("createServiceAccount").isTrue() {
			c.addServiceAccount(objectMeta{Name: identity.ServiceAccount, Namespace: identity.Namespace})
		}
		c.out.PodIdentities = append(c.out.PodIdentities, identity)
	}
}

// convertPodIdentityRole returns the role of an association, which is called name if eksflow creates it.
func (c *converter) convertPodIdentityRole(f *field, name string) string {
	f.dropEach(NotEquivalent, "the cluster file has no session policy, so the pods would get all that the role "+
		"allows; give them a narrower role", "policy")
	f.dropEach(LeftOut, setAfterwards+"aws eks update-pod-identity-association", "disableSessionTags")
	f.dropEach(LeftOut, "eksflow names a role's inline policy; there is nothing to do", "permissionPolicyName")
	f.dropEach(LeftOut, noRoleTags, "tags")
	if arn := f.get("roleARN").text(); arn != "" {
		dropRole(f, podIdentityFields)
		return arn
	}
	return c.addRole(f, podIdentityFields, api.Role{Name: name, RoleName: f.get("roleName").text()})
}
