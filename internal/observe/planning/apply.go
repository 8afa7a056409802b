package planning

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/cleanup"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// Apply plans an apply. The cluster need not exist.
func Apply(ctx context.Context, attempt *step.Attempt, request apply.Request, noKubeAccess bool) (*plan.Plan, error) {
	live, err := readForFile(ctx, attempt, request, noKubeAccess)
	upgrading := request.Spec.Version > cmp.Or(request.Progress.Began, live.Version)
	if err == nil && upgrading && live.Exists && !live.NoKubeAccess {
		err = attempt.ReadCompute(ctx, &live.State, api.UpgradeOptions{UpgradeStrategy: request.UpgradeStrategy})
		if err == nil {
			err = readImages(ctx, attempt, request.UpgradeRequest(), &live.State)
		}
		if err == nil {
			err = readUpgradeHops(ctx, attempt, request.UpgradeRequest(), &live.State)
		}
	} else if err == nil && live.Exists && !live.NoKubeAccess {
		live.NodePools, err = attempt.ListHeldNodePools(ctx)
	}
	if err == nil && request.Prune && request.Progress.Began == 0 {
		err = planRemovals(ctx, attempt, live.Inventory, request.Items)
	}
	if err != nil {
		return nil, err
	}
	p, err := planWithCascades(ctx, attempt, request, live)
	if err != nil {
		return nil, err
	}
	waivers := slices.Concat(request.Waive, request.Progress.Waived)
	if err := checkReferences(ctx, attempt, p, waivers); err != nil {
		return nil, err
	}
	if err := checkPinnedReleases(ctx, attempt, p, waivers); err != nil {
		return nil, err
	}
	if err := checkPlannedActions(ctx, attempt, p, live.State, request.Spec.Addons, waivers); err != nil {
		return nil, err
	}
	if err := checkHooks(ctx, attempt, p, request.Hooks, waivers); err != nil {
		return nil, err
	}
	return p, checkPermissions(ctx, attempt, p, live, request.HealthChecks, waivers)
}

// readForFile reads the cluster, with the add-on versions, the network and the roles that its file asks for.
func readForFile(
	ctx context.Context, attempt *step.Attempt, request apply.Request, noKubeAccess bool,
) (plan.Live, error) {
	var addons []string
	for _, addon := range request.Spec.Addons {
		addons = append(addons, addon.Name)
	}
	live, err := readLive(ctx, attempt, noKubeAccess, addons...)
	if err == nil {
		err = attempt.ReadNetwork(ctx, &live, request.Spec)
	}
	if err == nil && request.Spec.IAM != nil {
		wanted := slices.Collect(maps.Values(apply.RoleARNs(request.Spec, live.Identity.ARN)))
		err = attempt.ReadIAM(ctx, &live, wanted, request.Prune)
	}
	return live, err
}

// ClusterFile returns a live cluster as a cluster file, and notes on what the file leaves out.
func ClusterFile(ctx context.Context, attempt *step.Attempt) (file api.Cluster, attention []string, err error) {
	live, err := readLive(ctx, attempt, false)
	if err == nil {
		err = attempt.ReadCreatedForImport(ctx, &live)
	}
	if err != nil {
		return api.Cluster{}, nil, err
	}
	file = apply.Import(attempt.Ref, live)
	attention = apply.RemoveCredentials(&file)
	if live.MappingsError != "" {
		attention = append(attention, "awsAuth is left out: "+live.MappingsError)
	}
	return file, attention, nil
}

// readLive reads everything that a cluster file can describe, and the versions of some add-ons that may not be
// installed.
func readLive(ctx context.Context, attempt *step.Attempt, noKubeAccess bool, addons ...string) (plan.Live, error) {
	live, err := attempt.ReadLive(ctx, noKubeAccess)
	if err != nil {
		return live, err
	}
	live.Principal = attempt.Principal()
	if !live.Exists {
		live.Identity.ARN = attempt.AWS.ClusterARN(attempt.Name)
	}
	err = attempt.ReadAvailableVersions(ctx, &live.State, addons...)
	return live, err
}

// planWithCascades plans an apply, and plans it again with the objects that its deletions cascade to.
func planWithCascades(
	ctx context.Context, attempt *step.Attempt, request apply.Request, live plan.Live,
) (*plan.Plan, error) {
	p, err := apply.Plan(request, live)
	if err != nil || live.NoKubeAccess || len(apply.CascadingResources(p)) == 0 {
		return p, err
	}
	live.Cascades = map[api.Resource][]api.Deletion{}
	for _, resource := range apply.CascadingResources(p) {
		live.Cascades[resource], err = listCascade(ctx, attempt, resource)
		isDriver := resource.Kind == api.ResourceAddon && apply.CSIDrivers[resource.Name] != ""
		if err == nil && isDriver && live.DriverVolumes == nil {
			live.DriverVolumes, err = listDriverVolumes(ctx, attempt)
		}
		if err != nil {
			return nil, err
		}
	}
	return apply.Plan(request, live)
}

// listDriverVolumes names each CSI driver's PersistentVolumes. EBS's driver also serves the in-tree kind.
func listDriverVolumes(ctx context.Context, attempt *step.Attempt) (map[string][]string, error) {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return nil, err
	}
	volumes := map[string][]string{}
	list := client.Typed().CoreV1().PersistentVolumes().List
	return volumes, kube.Each(ctx, list, metav1.ListOptions{}, func(pv *corev1.PersistentVolume) {
		driver := apply.CSIDrivers["aws-ebs-csi-driver"]
		if pv.Spec.CSI != nil {
			driver = pv.Spec.CSI.Driver
		} else if pv.Spec.AWSElasticBlockStore == nil {
			return
		}
		volumes[driver] = append(volumes[driver], "PersistentVolume "+pv.Name)
	})
}

// listCascade returns the Kubernetes objects that are deleted with an add-on, or with a node group's nodes.
func listCascade(
	ctx context.Context, attempt *step.Attempt, resource api.Resource,
) (deletions []api.Deletion, err error) {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return nil, err
	}
	switch resource.Kind {
	case api.ResourceAddon:
		deletions, err = client.AddonDeletions(ctx, resource.Name)
	case api.ResourceNodeGroup:
		deletions, err = cleanup.DataLostWithNodes(ctx, client, labels.Set{kube.NodeGroupLabel: resource.Name})
	default:
		return nil, nil
	}
	for i := range deletions {
		deletions[i].Via = resource.String()
	}
	return deletions, err
}

// CheckCascade checks what would be deleted with a resource against the approved plan. EKS makes those deletes, so the
// delete guard in the transports never sees them.
func CheckCascade(ctx context.Context, attempt *step.Attempt, resource api.Resource) error {
	deletions, err := listCascade(ctx, attempt, resource)
	if err != nil {
		return err
	}
	target := api.Deletion{ResourceRef: guard.AWSRef(resource.Kind, resource.Name)}
	return guard.Check(ctx, guard.Request{Deletions: append([]api.Deletion{target}, deletions...)})
}

// planRemovals fills in what removing each recorded item would delete. For an item that stays, it does so for the
// objects dropped from it. All share one client, so that cascades share their lists.
func planRemovals(
	ctx context.Context, attempt *step.Attempt, records []plan.InventoryItem, staying []apply.ItemPlan,
) error {
	for i, record := range records {
		work, err := attempt.ItemWork(ctx, false)
		if err != nil {
			return err
		}
		if j := slices.IndexFunc(staying, func(item apply.ItemPlan) bool { return item.ID == record.ID }); j >= 0 {
			staying[j].DroppedDeletes, err = work.PlanObjectRemoval(ctx, record.Name, staying[j].Dropped)
		} else {
			records[i].Deletes, err = work.PlanRemoval(ctx, record.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
