package observe

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/network"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/roles"
	"github.com/eksflow/eksflow/workflows/api"
)

// ReadNetwork adds to live what an apply of a file needs to know about the cluster's network.
func (c *Cluster) ReadNetwork(ctx context.Context, live *plan.Live, file api.Cluster) (err error) {
	from, to := live.Cluster.Spec.ResourcesVpcConfig.SubnetIDs, file.ResourcesVpcConfig.SubnetIDs
	switch {
	case file.Network != nil:
		live.Network, err = network.ReadForApply(ctx, c.AWS, c.Name)
	case live.Exists && len(plan.Diff(to, from)) > 0:
		if live.LeavesNetwork, err = network.Leaves(ctx, c.AWS, c.Name, from, to); aws.IsDenied(err) {
			return nil // EKS refuses the move too.
		}
	}
	return err
}

// ReadIAM adds to live the cluster's roles and provider, and any role that has the name of one of wanted. With prune,
// it reads who uses the others.
func (c *Cluster) ReadIAM(ctx context.Context, live *plan.Live, wanted []string, prune bool) error {
	client := roles.New(c.AWS, c.Name)
	listing, err := client.List(ctx)
	if err != nil {
		return err
	}
	if live.IAM.Roles, err = client.Read(ctx, listing, wanted); err != nil {
		return err
	}
	if live.Issuer != "" {
		provider, err := client.Provider(ctx, plan.ProviderARN(live.Identity.ARN, live.Issuer))
		if err != nil {
			return err
		}
		if provider != nil {
			if provider.TrustedBy, err = listing.Trusting(provider.ARN); err != nil {
				return err
			}
			live.IAM.Providers = []plan.OIDCProvider{*provider}
		}
	}
	if !prune || !slices.ContainsFunc(live.IAM.Roles, func(r plan.Role) bool {
		return !slices.Contains(wanted, r.ARN)
	}) {
		return nil
	}
	others, err := c.AWS.OtherClusters(ctx, c.Name, true)
	if err != nil {
		return err
	}
	if err := c.readRoleUsers(ctx, live.IAM.Roles, others); err != nil || live.NoKubeAccess {
		return err
	}
	live.IAM.Annotated, err = c.annotatedServiceAccounts(ctx)
	return err
}

func (c *Cluster) readRoleUsers(ctx context.Context, all []plan.Role, others []aws.OtherCluster) error {
	for i, role := range all {
		if !role.Owned {
			continue
		}
		if err := roles.New(c.AWS, c.Name).ReadUsers(ctx, &all[i], others); err != nil {
			return err
		}
	}
	return nil
}

// annotatedServiceAccounts returns the service accounts that ask for each role through IRSA.
func (c *Cluster) annotatedServiceAccounts(ctx context.Context) (map[string][]api.ResourceRef, error) {
	client, err := c.Kube(ctx)
	if err != nil {
		return nil, err
	}
	accounts, err := client.Typed().CoreV1().ServiceAccounts("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	byRole := map[string][]api.ResourceRef{}
	for _, account := range accounts.Items {
		if role := account.Annotations["eks.amazonaws.com/role-arn"]; role != "" {
			byRole[role] = append(byRole[role],
				api.ResourceRef{Kind: "ServiceAccount", Namespace: account.Namespace, Name: account.Name})
		}
	}
	return byRole, nil
}

// ReadCreatedForImport adds the network and the roles to live, if the cluster shows signs of eksflow's. What the worker
// may not read stays out, and the file then has IDs and ARNs.
func (c *Cluster) ReadCreatedForImport(ctx context.Context, live *plan.Live) (err error) {
	if live.Cluster.IsOwned() {
		if live.Network, err = network.Read(ctx, c.AWS, c.Name); aws.IsDenied(err) {
			live.Network = plan.Network{}
		} else if err != nil {
			return err
		}
	}
	if !c.hasSignOfRoles(ctx, *live) {
		return nil
	}
	if err = c.ReadIAM(ctx, live, nil, false); aws.IsDenied(err) {
		live.IAM = plan.IAM{}
		return nil
	}
	return err
}
