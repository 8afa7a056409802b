package observe

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// ReadLive reads everything that a file can describe. It skips Kubernetes if noKubeAccess is set, or while the cluster
// is being created.
func (c *Cluster) ReadLive(ctx context.Context, noKubeAccess bool) (plan.Live, error) {
	described, err := c.Describe(ctx)
	if aws.IsNotFound(err) && c.Pinned.ARN == "" {
		return plan.Live{NoKubeAccess: true}, nil
	}
	if err != nil {
		return plan.Live{}, err
	}
	if described.Status == types.ClusterStatusCreating {
		creating := api.Operation{
			Resource: api.Resource{Kind: api.ResourceControlPlane}, Type: string(described.Status),
		}
		live := liveOf(described, nil, nil)
		live.NoKubeAccess = true
		live.Running = []api.Operation{creating}
		return live, nil
	}

	live, err := c.readResourcesAndOperations(ctx)
	if err != nil {
		return live, err
	}
	if err := c.readAccess(ctx, &live); err != nil {
		return live, err
	}
	live.NoKubeAccess = noKubeAccess
	if err := c.readProfiles(ctx, &live); err != nil || noKubeAccess {
		return live, err
	}
	err = c.readKubernetes(ctx, &live)
	return live, err
}

func (c *Cluster) readAccess(ctx context.Context, live *plan.Live) error {
	if live.Cluster.Spec.AccessConfig.AuthenticationMode != types.AuthenticationModeConfigMap {
		entries, err := c.AWS.AccessEntries(ctx, c.Name)
		if err != nil {
			return err
		}
		live.AccessEntries = convertAll(entries, AccessEntryOf)
	}
	identities, err := c.AWS.PodIdentities(ctx, eks.ListPodIdentityAssociationsInput{ClusterName: &c.Name})
	// An association that an add-on owns can be changed only through the add-on.
	for _, identity := range identities {
		if identity.OwnerArn == nil {
			live.PodIdentities = append(live.PodIdentities, PodIdentityOf(identity))
		} else {
			live.AddonIdentities = append(live.AddonIdentities, PodIdentityOf(identity))
		}
	}
	for i, addon := range live.Addons {
		live.Addons[i].Spec.PodIdentityAssociations = AddonIdentitiesOf(addon.ARN, identities)
	}
	return err
}

func (c *Cluster) readKubernetes(ctx context.Context, live *plan.Live) error {
	client, err := c.Kube(ctx)
	if err != nil {
		return err
	}
	if live.Nodes, err = c.ListNodes(ctx, ""); err != nil {
		return err
	}
	if live.CoreDNSUnschedulable, err = client.CoreDNSNeedsEC2(ctx); err != nil {
		return err
	}
	agent, err := client.Get(ctx, plan.PodIdentityAgent)
	if err != nil {
		return err
	}
	live.HasIdentityAgent = agent != nil
	auth, err := client.GetAWSAuth(ctx)
	switch {
	case kube.AwsAuthMalformed(err):
		live.MappingsError = err.Error()
	case err != nil:
		return err
	default:
		live.Mappings = auth.Mappings()
	}
	records, err := inventory.NewStore(client).List(ctx)
	for _, record := range records {
		if record.ID == inventory.AWSAuthID {
			live.OwnedMappings = record.Mappings
		} else {
			live.Inventory = append(live.Inventory, record.Summary())
		}
	}
	return err
}
