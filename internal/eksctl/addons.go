package eksctl

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/secrets/redact"
	"github.com/eksflow/eksflow/internal/variables"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	vpcCNI           = "vpc-cni"
	kubeProxy        = "kube-proxy"
	coreDNS          = "coredns"
	metricsServer    = "metrics-server"
	ebsDriver        = "aws-ebs-csi-driver"
	efsDriver        = "aws-efs-csi-driver"
	podIdentityAgent = "eks-pod-identity-agent"
)

// recommendedPolicies has the managed policy that EKS recommends for an add-on.
var recommendedPolicies = map[string]string{
	vpcCNI: cniPolicy, ebsDriver: ebsPolicy, efsDriver: efsPolicy, "amazon-cloudwatch-observability": cloudWatchPolicy,
}

// addonsWithDefaultIRSA get a role from eksctl whenever the cluster has an OIDC provider.
var addonsWithDefaultIRSA = []string{vpcCNI, ebsDriver, efsDriver}

// mainServiceAccount returns the service account of an add-on's controller, if eksflow knows it.
func mainServiceAccount(addon string) (namespace, name string) {
	if accounts := spec.AddonServiceAccounts(addon); len(accounts) > 0 {
		namespace, name, _ = strings.Cut(accounts[0], "/")
	}
	return namespace, name
}

// addonsWithoutRole never call AWS.
var addonsWithoutRole = []string{kubeProxy, coreDNS, metricsServer, podIdentityAgent, "snapshot-controller"}

func (c *converter) convertAddons() {
	settings := c.root.get("addonsConfig")
	autoApply := settings.get("autoApplyPodIdentityAssociations").isTrue()
	for _, f := range c.root.get("addons").items() {
		c.convertAddon(f, strings.ToLower(f.get("name").text()), autoApply)
	}
	c.out.BootstrapSelfManagedAddons = new(false)
	if !settings.get("disableDefaultAddons").isTrue() {
		for _, name := range c.defaultAddons() {
			if c.addon(name) == nil {
				c.convertAddon(&field{findings: settings.findings, path: "addons." + name, line: 1}, name, autoApply)
			}
		}
	}
	hasPodIdentities := len(c.out.PodIdentities) > 0 ||
		slices.ContainsFunc(c.out.Addons, func(a api.Addon) bool { return len(a.PodIdentityAssociations) > 0 })
	if hasPodIdentities && !c.isAutoMode() && c.addon(podIdentityAgent) == nil {
		c.out.Addons = append(c.out.Addons, api.Addon{Name: podIdentityAgent})
		c.root.get("addons").note(Changed, "pod identities need "+podIdentityAgent+", so it is added; "+
			"remove it if you install the agent in another way")
	}
	c.enableWindowsAddresses()
}

func (c *converter) addon(name string) *api.Addon {
	if i := slices.IndexFunc(c.out.Addons, func(a api.Addon) bool { return a.Name == name }); i >= 0 {
		return &c.out.Addons[i]
	}
	return nil
}

// defaultAddons returns the add-ons that eksctl installs unasked, and that can become active in this cluster.
func (c *converter) defaultAddons() (names []string) {
	if !c.isAutoMode() {
		names = []string{vpcCNI, kubeProxy}
	}
	if len(c.out.NodeGroups)+len(c.out.FargateProfiles)+len(c.out.ComputeConfig.NodePools) == 0 {
		if !c.isAutoMode() {
			c.out.BootstrapSelfManagedAddons = nil // EKS then installs its own CoreDNS, for nodes that come later.
		}
		c.root.get("addons").note(Changed, "the cluster has no nodes, so eksctl's default add-ons that need one are "+
			"not in the new file; add "+coreDNS+" and "+metricsServer+" as needed with the first nodes")
		return names
	}
	if !c.isAutoMode() {
		names = append(names, coreDNS)
	}
	if spec.PartitionOf(c.out.Region) == "aws" {
		names = append(names, metricsServer)
	}
	return names
}

func (c *converter) convertAddon(f *field, name string, autoApply bool) {
	addon := api.Addon{Name: name, Tags: readTags(f.get("tags"))}
	version := f.get("version")
	switch written := peek[string](version); {
	case written == api.LatestAddonVersion:
		addon.Version = version.text()
	case strings.Contains(written, "-eksbuild."):
		addon.Version = "v" + strings.TrimPrefix(version.text(), "v")
	}
	version.drop(LeftOut, "eksflow takes no partial version, so the add-on gets EKS's default; give a whole one, "+
		"from: aws eks describe-addon-versions")
	addon.ResolveConflicts = readEnum[types.ResolveConflicts](f.get("resolveConflicts"))
	addon.ConfigurationValues = readConfiguration(f.get("configurationValues"))
	c.convertAddonIdentity(f, &addon, autoApply)
	f.dropEach(LeftOut, "the add-on is installed in its default namespace; check that nothing expects another",
		"namespaceConfig")
	f.dropEach(LeftOut, "it only filters eksctl's list of add-ons; there is nothing to do",
		"publishers", "types", "owners")
	c.out.Addons = append(c.out.Addons, addon)
}

// readConfiguration returns an add-on's values as the text that they are, unless they hold a secret.
func readConfiguration(f *field) json.RawMessage {
	written := f.text()
	if written == "" {
		return nil
	}
	var document json.RawMessage
	var values any
	if _, problems := strict.YAML([]byte(written), &document); len(problems) > 0 ||
		json.Unmarshal(document, &values) != nil {
		f.reject("must be JSON or YAML, written as text")
		return nil
	}
	if len(redact.Credentials([]any{values, written})) > 0 {
		f.note(NotEquivalent, holdsSecret)
		return nil
	}
	return mustJSON(variables.Escape(written))
}

// convertAddonIdentity gives an add-on the first that applies of: its pod identities, its IRSA role, or the default.
func (c *converter) convertAddonIdentity(f *field, addon *api.Addon, autoApply bool) {
	useDefault := f.get("useDefaultPodIdentityAssociations")
	associations, arn := f.get("podIdentityAssociations").items(), f.get("serviceAccountRoleARN")
	switch {
	case len(associations) > 0:
		for _, association := range associations {
			addon.PodIdentityAssociations = append(addon.PodIdentityAssociations,
				c.readAddonPodIdentity(association, addon.Name))
		}
	case arn.isSet():
		addon.ServiceAccountRoleARN = c.iam.resolve(arn.text())
		if addon.ServiceAccountRoleARN == arn.text() {
			arn.note(Changed, trustNewProvider)
		}
	case hasIRSAPolicies(f) && spec.AddonServiceAccounts(addon.Name) != nil:
		addon.ServiceAccountRoleARN = c.addRole(f, irsaFields, api.Role{Name: addon.Name})
	case hasIRSAPolicies(f):
		f.dropEach(LeftOut, "eksflow's roles trust named service accounts, and this add-on's is not known offline; "+
			"add a role with serviceAccounts to iam.roles, and name it in serviceAccountRoleArn",
			irsaFields.policyARNs, irsaFields.policy, "wellKnownPolicies")
	default:
		c.setDefaultIdentity(f, addon, useDefault.isTrue() || autoApply)
	}
	f.dropEach(LeftOut, "the add-on has another identity; there is nothing to do", arn.key, useDefault.key)
	dropRole(f, irsaFields)
}

func hasIRSAPolicies(addon *field) bool {
	return addon.get(irsaFields.policyARNs).isSet() || addon.get(irsaFields.policy).isSet() ||
		slices.ContainsFunc(addon.get("wellKnownPolicies").entries(), (*field).isSet)
}

func (c *converter) readAddonPodIdentity(f *field, addon string) api.AddonPodIdentity {
	account := f.get("serviceAccountName").text()
	namespace, _ := mainServiceAccount(addon)
	f.get("namespace").acceptOnly(namespace)
	f.dropEach(LeftOut, "the add-on has its own namespace and service account; there is nothing to do",
		"namespace", "createServiceAccount")
	f.dropEach(LeftOut, "an add-on's association has no target role; move it to podIdentities", "targetRoleARN")
	return api.AddonPodIdentity{ServiceAccount: account, RoleARN: c.convertPodIdentityRole(f, addon+"/"+account)}
}

// setDefaultIdentity gives an add-on that names no role the one that eksctl would.
func (c *converter) setDefaultIdentity(f *field, addon *api.Addon, asPodIdentity bool) {
	namespace, account := mainServiceAccount(addon.Name)
	policy := recommendedPolicies[addon.Name]
	// Otherwise the add-on and the manifest would annotate one service account with two roles.
	if role := c.roleOfAccount[namespace+"/"+account]; role != "" {
		addon.ServiceAccountRoleARN = role
		return
	}
	hasPodIdentity := slices.ContainsFunc(c.out.PodIdentities, func(p api.PodIdentity) bool {
		return p.Namespace == namespace && p.ServiceAccount == account
	})
	role := api.Role{Name: addon.Name, PolicyARNs: []string{c.managedPolicy(policy)}}
	if addon.Name == vpcCNI && c.isIPv6() {
		role.PolicyARNs = nil // AWS has no managed policy for IPv6, so an apply gives the role an inline one.
	}
	switch {
	case hasPodIdentity, slices.Contains(addonsWithoutRole, addon.Name):
	case asPodIdentity && policy == "":
		f.note(Changed, "its recommended policies are not known offline, so it has no role; set its "+
			"podIdentityAssociations, from: aws eks describe-addon-configuration")
	case asPodIdentity:
		addon.PodIdentityAssociations = []api.AddonPodIdentity{
			{ServiceAccount: account, RoleARN: c.iam.add(role, f.get(irsaFields.boundary))},
		}
	case slices.Contains(addonsWithDefaultIRSA, addon.Name) && c.hasOIDC():
		addon.ServiceAccountRoleARN = c.iam.add(role, f.get(irsaFields.boundary))
	}
}

// enableWindowsAddresses has the VPC CNI give Windows pods addresses, which eksctl does for any Windows group.
func (c *converter) enableWindowsAddresses() {
	if c.windows == nil {
		return
	}
	if cni := c.addon(vpcCNI); cni != nil && cni.ConfigurationValues == nil {
		cni.ConfigurationValues = json.RawMessage(`{"enableWindowsIpam":"true"}`)
		return
	}
	c.windows.note(Changed, "Windows pods get addresses only if the VPC CNI allows it; check that "+vpcCNI+
		`'s configurationValues have enableWindowsIpam: "true"`)
}
