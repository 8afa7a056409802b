// Package teardown plans the deletion of a cluster, and decides which of its AWS resources a sweep
// deletes. It makes no calls.
package teardown

import (
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// maxFields is high, since an operator should be able to read all that a teardown changes.
const maxFields = 500

// oneWayChange returns a one-way change. It is not marked as disruptive, since a whole teardown is.
func oneWayChange(title string) api.Change { return api.Change{Title: title, OneWay: true} }

// planner holds the state of planning one teardown.
type planner struct {
	*plan.Plan
	options api.TeardownOptions
	state   State
	// approvedDisks has the EBS volumes that may be deleted.
	approvedDisks []api.Deletion
	// approved has the claims, PersistentVolumes and disks that may be deleted.
	approved map[api.ResourceRef]bool
}

// Plan plans the deletion of a cluster, or of what a deleted one has left behind.
func Plan(options api.TeardownOptions, r State) *plan.Plan {
	t := &planner{
		Plan: plan.New(r.Identity, nil), options: options, state: r, approved: map[api.ResourceRef]bool{},
	}
	t.Teardown = &api.TeardownPlan{}
	t.approveVolumes()
	t.checkLoadBalancerProtection()
	if r.Exists {
		t.checkRemovable()
		if r.NoKubeAccess {
			t.planWithoutKubernetes()
		} else {
			t.planKubernetes()
		}
		t.planEKS()
	}
	t.planSweep()
	t.planCreated()
	t.checkDataLoss()
	t.Finalize()
	return t.Plan
}

func (t *planner) checkRemovable() {
	r := t.state
	object := "cluster " + r.Name
	if ptr.Deref(r.Cluster.Spec.DeletionProtection, false) && r.Cluster.Status != plan.StatusDeleting &&
		r.Cluster.Status != "FAILED" {
		t.Findingf(api.SeverityBlocker, checkProtection, object,
			"if you mean it, run: aws eks update-cluster-config --name "+r.Name+" --no-deletion-protection",
			"deletion protection is on")
	}
	if r.HostsWorker {
		t.Findingf(api.SeverityBlocker, "worker-on-cluster", object,
			"use the task queue of a worker that runs elsewhere",
			"the worker runs on this cluster, and would delete itself halfway")
	}
	// A deletion in progress is awaited by the step that would have started it.
	t.Running = slices.DeleteFunc(slices.Clone(r.Running), func(op api.Operation) bool {
		return op.Type == plan.StatusDeleting
	})
}

const checkProtection = "deletion-protection"

// checkLoadBalancerProtection adds a blocker for either sign of deletion protection. With the annotation the controller
// never removes its finalizer, and with only the attribute it turns the protection off by itself.
func (t *planner) checkLoadBalancerProtection() {
	for _, owner := range t.state.LoadBalancerOwners {
		if owner.ProtectedBy != "" {
			t.Findingf(api.SeverityBlocker, checkProtection, owner.Ref.String(),
				"if you mean it, set deletion_protection.enabled=false in its annotation "+owner.ProtectedBy,
				"it asks for deletion protection on its load balancer")
		}
	}
	for _, balancer := range t.state.Protected {
		t.Findingf(api.SeverityBlocker, checkProtection, balancer.String(),
			"if you mean it, turn it off where it is set, or run: aws elbv2 modify-load-balancer-attributes "+
				"--load-balancer-arn "+balancer.ID+" --attributes Key=deletion_protection.enabled,Value=false",
			"deletion protection is on")
	}
	if t.state.ProtectionDenied {
		t.Findingf(api.SeverityCouldNotCheck, checkProtection, "load balancers",
			"allow elasticloadbalancing:DescribeLoadBalancerAttributes",
			"their deletion protection could not be read, since DescribeLoadBalancerAttributes was denied")
		plan.Waive(t.Findings[len(t.Findings)-1:], t.options.Waive)
	}
}

// planWithoutKubernetes plans a teardown that cannot reach Kubernetes. It trusts CleanedTag only while AWS shows no
// sign of use, since the tag outlives a cancelled run.
func (t *planner) planWithoutKubernetes() {
	r := t.state
	if r.Cluster.Tags[CleanedTag] != "" && !t.options.AWSOnly {
		sign := r.signOfUse()
		if sign == "" {
			return
		}
		if r.Cluster.Status == "ACTIVE" || r.Cluster.Status == "UPDATING" {
			t.Findingf(api.SeverityBlocker, "kubernetes-access", "cluster "+r.Name,
				"restore the worker's access, or give --aws-only (awsOnly), which cleans up nothing inside and keeps "+
					"every volume",
				"its Kubernetes API is unreachable. An earlier teardown cleaned it, "+
					"but it has %s, and may have been used since", sign)
		}
	}
	// Neither this run nor a later one can learn which volumes have the policy Retain.
	t.Add(TagAllVolumes.New(api.Resource{}, namesOfDeletions(t.approvedDisks), api.Change{
		Title: "Tag every volume of the cluster as kept",
	}))
	t.Teardown.Skipped = []string{
		"suspending Argo CD and Flux", "deleting Ingresses, Gateways and LoadBalancer Services", "deleting volumes",
		"draining Karpenter's nodes", "uninstalling releases, deleting manifests and restoring patches",
		"looking for data on nodes, and for the file systems, DNS records and custom resources' databases that stay",
	}
}

func (t *planner) planEKS() {
	r := t.state
	remove := func(kind plan.KindOf[plan.DeleteIntent], resourceKind api.ResourceKind, name string) {
		// Preserve an add-on's objects, which are deleted with the cluster. EKS would otherwise delete its CRDs, and
		// with them any snapshots, and the CNI's pods must still release each node's interfaces.
		intent := plan.DeleteIntent{
			Resource: api.Resource{Kind: resourceKind, Name: name}, Preserve: resourceKind == api.ResourceAddon,
		}
		t.Add(plan.DeleteAction(kind, intent, oneWayChange("Delete "+intent.String())))
	}
	for _, addon := range slices.Backward(plan.InUpdateOrder(r.Addons)) {
		remove(plan.DeleteAddon, api.ResourceAddon, addon.ID)
	}
	for _, name := range r.Capabilities {
		remove(DeleteCapability, api.ResourceCapability, name)
	}
	for _, group := range r.NodeGroups {
		remove(DeleteNodeGroup, api.ResourceNodeGroup, group.ID)
	}
	for _, profile := range r.FargateProfiles {
		remove(plan.DeleteFargateProfile, api.ResourceFargateProfile, profile.ID)
	}
	for _, identity := range r.PodIdentities {
		t.Add(plan.PodIdentityRemoval(identity))
	}
	for _, own := range []bool{false, true} {
		for _, entry := range r.AccessEntries {
			// EKS's own entry cannot be deleted, and Auto Mode needs its node role's entry until the end.
			stays := strings.Contains(entry.ID, ":role/aws-service-role/") ||
				entry.ID == r.Cluster.Spec.ComputeConfig.NodeRoleARN
			if plan.SamePrincipal(entry.ID, r.Principal) == own && !stays {
				t.Add(plan.AccessEntryRemoval(entry.ID))
			}
		}
	}
	cluster := api.Resource{Kind: api.ResourceCluster, Name: r.Name}
	deletions := slices.Concat(plan.DeletesInAWS(cluster).Objects, t.lostWithNodes())
	t.Add(plan.WithDeletes(DeleteCluster.New(cluster, plan.DeleteIntent{Resource: cluster},
		oneWayChange("Delete "+cluster.String())), plan.NewDeletes(deletions)))
}

// planSweep plans the final cleanup in AWS. While the cluster exists it names only volumes, since the other resources
// keep changing and most are deleted with the cluster.
func (t *planner) planSweep() {
	r := t.state
	volumes := namesOfDeletions(t.approvedDisks)
	toDelete, survivors := Sweep(r.Name, volumes, t.resourcesAtSweep())
	t.Teardown.Inputs = slices.DeleteFunc(slices.Clone(r.FoundRelated),
		func(s api.Survivor) bool { return !s.Intended })
	t.Teardown.Kept = slices.DeleteFunc(survivors, func(s api.Survivor) bool {
		return !s.Intended || slices.ContainsFunc(t.Teardown.Inputs, s.SameResource)
	})
	if !r.Exists && len(toDelete) == 0 {
		return
	}
	change := oneWayChange("Sweep up what controllers left in AWS, and keep volumes")
	if len(volumes) > 0 {
		change.Title = "Sweep up what controllers left in AWS, and the volumes named here"
	}
	named := slices.Clone(t.approvedDisks)
	var forecast []api.FieldChange
	for _, resource := range toDelete {
		switch {
		case resource.Kind == api.AWSVolume && !resource.Managed:
		case r.Exists, resource.Managed:
			forecast = append(forecast, api.FieldChange{Path: resource.String()})
		default:
			named = append(named, api.Deletion{ResourceRef: guard.AWSRef(resource.Kind, resource.ID)})
		}
	}
	intent := SweepIntent{Volumes: volumes, Related: r.Related(t.options)}
	t.Add(plan.WithDeletes(SweepAWS.New(api.Resource{}, intent, plan.WithFields(change, forecast, maxFields)),
		plan.NewDeletes(named, guard.ControllerCreated)))
}

// resourcesAtSweep predicts the AWS resources that the sweep will find.
func (t *planner) resourcesAtSweep() (resources []AWSResource) {
	r := t.state
	volumes := map[string]PersistentVolume{}
	for _, volume := range r.Volumes {
		volumes[volume.ID] = volume
	}
	toDelete := t.volumesToDelete()
	for _, resource := range r.AWSResources {
		volume, inCluster := volumes[resource.ID]
		switch {
		case r.Exists && resource.hasAnyTag("eks:nodegroup-name"):
			continue
		case r.Exists && resource.Kind != api.AWSInstance && resource.Instance != "" &&
			resource.hasAnyTag(karpenterTags...):
			continue // A node's own disk or interface.
		case inCluster && toDelete.Includes(volume):
			continue
		case inCluster && !t.isWaived(guard.AWSRef(api.AWSVolume, resource.ID)):
			resource.Tags = plan.Overlay(resource.Tags, map[string]string{RetainedTag: r.Name})
		}
		resources = append(resources, resource)
	}
	return resources
}

func namesOfDeletions(deletions []api.Deletion) (names []string) {
	for _, deletion := range deletions {
		names = append(names, deletion.Name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
