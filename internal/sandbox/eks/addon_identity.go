package eks

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// addonIdentity is a pod identity association in CreateAddon or UpdateAddon.
type addonIdentity struct {
	ServiceAccount string `json:"serviceAccount"`
	RoleARN        string `json:"roleArn"`
}

type identityConfiguration struct {
	ServiceAccount string   `json:"serviceAccount"`
	Policies       []string `json:"recommendedManagedPolicies"`
}

// addonServiceAccounts has the service accounts that each built-in add-on takes an association for. An add-on that a
// scenario adds takes any.
var addonServiceAccounts = map[string][]identityConfiguration{
	"vpc-cni": {{"aws-node", []string{"arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy"}}},
	"aws-ebs-csi-driver": {
		{"ebs-csi-controller-sa", []string{"arn:aws:iam::aws:policy/service-role/AmazonEBSCSIDriverPolicy"}},
	},
	"coredns": nil, "kube-proxy": nil, "eks-pod-identity-agent": nil, "metrics-server": nil,
}

// checkAddonRoles checks the roles and associations that a request gives an add-on.
func (r *request) checkAddonRoles(a addonShape, in addonInput) (err error) {
	present := r.cluster.addons[a.Name]
	if in.RoleARN != "" && (present == nil || present.shape.RoleARN != in.RoleARN) {
		err = r.checkRoleExists(in.RoleARN)
	}
	for _, identity := range in.Identities {
		_, parseErr := parseRole("roleArn", identity.RoleARN, r.cluster.key.account)
		err = cmp.Or(err, r.checkAddonAccount(a, identity.ServiceAccount), parseErr, r.checkPodRole(identity.RoleARN))
	}
	return err
}

func (r *request) checkAddonAccount(a addonShape, account string) error {
	supported, builtIn := addonServiceAccounts[a.Name]
	isSupported := slices.ContainsFunc(supported, func(c identityConfiguration) bool {
		return c.ServiceAccount == account
	})
	switch same := r.cluster.listIdentities(metav1.NamespaceSystem, account); {
	case builtIn && len(supported) == 0:
		return invalidParameter("Pod Identity feature is not supported for addon version: %s", a.Version)
	case account == "", builtIn && !isSupported:
		return invalidParameter("Service account %s in pod identity configuration is not supported for addon %s",
			account, a.Name)
	case len(same) > 0 && same[0].OwnerARN != a.ARN:
		return inUse("Association already exists: %s", same[0].ID)
	}
	return nil
}

// setAddonIdentities makes the wanted associations the only ones that an add-on owns. One that stays keeps its ID. The
// caller holds the lock.
func (c *cluster) setAddonIdentities(a *addon, wanted []addonIdentity) {
	a.shape.Identities = nil
	for _, identity := range wanted {
		p := new(c.newIdentity(metav1.NamespaceSystem, identity.ServiceAccount))
		if same := c.listIdentities(p.Namespace, p.ServiceAccount); len(same) > 0 {
			p = c.identities[same[0].ID]
		}
		p.OwnerARN, p.RoleARN, p.ModifiedAt = a.shape.ARN, identity.RoleARN, now()
		c.identities[p.ID] = p
		a.shape.Identities = append(a.shape.Identities, p.ARN)
	}
	maps.DeleteFunc(c.identities, func(_ string, p *podIdentity) bool {
		return p.OwnerARN == a.shape.ARN && !slices.Contains(a.shape.Identities, p.ARN)
	})
}
