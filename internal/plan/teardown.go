// Package plan plans the deletion of a cluster, and decides which of its AWS resources a sweep deletes. It makes no calls.
package plan

import (
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// maxTeardownFields is high, since an operator should be able to read all that a teardown changes.
const maxTeardownFields = 500

// oneWayChange returns a one-way change. It is not marked as disruptive, since a whole teardown is.
func oneWayChange(title string) Change { return Change{Title: title, OneWay: true} }

// teardownPlanner holds the state of planning one teardown.
type teardownPlanner struct {
	*Plan
	options spec.TeardownOptions
	state   Remains
	// approvedDisks has the EBS volumes that may be deleted.
	approvedDisks []guard.Deletion
	// approved has the claims, PersistentVolumes and disks that may be deleted.
	approved map[guard.Ref]bool
}

// ForTeardown plans the deletion of a cluster, or of what a deleted one has left behind.
func ForTeardown(options spec.TeardownOptions, r Remains) *Plan {
	t := &teardownPlanner{
		Plan: &Plan{Cluster: r.Identity, Teardown: &Teardown{}}, options: options, state: r, approved: map[guard.Ref]bool{},
	}
	t.approveVolumes()
	t.checkLoadBalancerProtection()
	if r.Exists {
		t.checkRemovable()
		if r.Blind {
			t.planWithoutKubernetes()
		} else {
			t.planKubernetes()
		}
		t.planEKS()
	}
	t.planSweep()
	t.checkDataLoss()
	t.Finalize()
	return t.Plan
}

func (t *teardownPlanner) checkRemovable() {
	r := t.state
	object := "cluster " + r.Name
	if ptr.Deref(r.Cluster.Spec.DeletionProtection, false) && r.Cluster.Status != StatusDeleting && r.Cluster.Status != "FAILED" {
		t.Findingf(Blocker, checkProtection, object,
			"if you mean it, run: aws eks update-cluster-config --name "+r.Name+" --no-deletion-protection",
			"deletion protection is on")
	}
	if r.HostsWorker {
		t.Findingf(Blocker, "worker-on-cluster", object, "use the task queue of a worker that runs elsewhere",
			"the worker runs on this cluster, and would delete itself halfway")
	}
	// A deletion in progress is awaited by the step that would have started it.
	t.Running = slices.DeleteFunc(slices.Clone(r.Running), func(op Operation) bool { return op.Type == StatusDeleting })
}

const checkProtection = "deletion-protection"

// checkLoadBalancerProtection adds a blocker for either sign of deletion protection. With the annotation the controller never
// removes its finalizer, and with only the attribute it turns the protection off by itself.
func (t *teardownPlanner) checkLoadBalancerProtection() {
	for _, owner := range t.state.Exposed {
		if owner.ProtectedBy != "" {
			t.Findingf(Blocker, checkProtection, owner.Ref.String(),
				"if you mean it, set deletion_protection.enabled=false in its annotation "+owner.ProtectedBy,
				"it asks for deletion protection on its load balancer")
		}
	}
	for _, balancer := range t.state.Protected {
		t.Findingf(Blocker, checkProtection, balancer.String(),
			"if you mean it, turn it off where it is set, or run: aws elbv2 modify-load-balancer-attributes "+
				"--load-balancer-arn "+balancer.ID+" --attributes Key=deletion_protection.enabled,Value=false",
			"deletion protection is on")
	}
	if t.state.ProtectionDenied {
		t.Findingf(Unchecked, checkProtection, "load balancers", "allow elasticloadbalancing:DescribeLoadBalancerAttributes",
			"their deletion protection could not be read, since DescribeLoadBalancerAttributes was denied")
		Waive(t.Findings[len(t.Findings)-1:], t.options.Waive)
	}
}

// planWithoutKubernetes plans a teardown that cannot reach Kubernetes. It trusts CleanedTag only while AWS shows no
// sign of use, since the tag outlives a cancelled run.
func (t *teardownPlanner) planWithoutKubernetes() {
	r := t.state
	if r.Cluster.Tags[CleanedTag] != "" && !t.options.AWSOnly {
		sign := r.signOfUse()
		if sign == "" {
			return
		}
		if r.Cluster.Status == "ACTIVE" || r.Cluster.Status == "UPDATING" {
			t.Findingf(Blocker, "kubernetes-access", "cluster "+r.Name,
				"restore the worker's access, or give --aws-only (awsOnly), which cleans up nothing inside and keeps every volume",
				"its Kubernetes API is unreachable. An earlier teardown cleaned it, "+
					"but it has %s, and may have been used since", sign)
		}
	}
	// Neither this run nor a later one can learn which volumes have the policy Retain.
	t.Add(TagAllVolumes.New(Resource{}, namesOfDeletions(t.approvedDisks), Change{Title: "Tag every volume of the cluster as kept"}))
	t.Teardown.Skipped = []string{
		"suspending Argo CD and Flux", "deleting Ingresses, Gateways and LoadBalancer Services", "deleting volumes",
		"draining Karpenter's nodes", "uninstalling releases, deleting manifests and restoring patches",
		"looking for data on nodes, and for the file systems, DNS records and custom resources' databases that stay",
	}
}

func (t *teardownPlanner) planEKS() {
	r := t.state
	remove := func(kind KindOf[Removal], resourceKind Part, name string) {
		// Preserve an add-on's objects, which are deleted with the cluster. EKS would otherwise delete its CRDs, and
		// with them any snapshots, and the CNI's pods must still release each node's interfaces.
		intent := Removal{Resource: Resource{Part: resourceKind, Name: name}, Preserve: resourceKind == AddonPart}
		t.Add(DeleteAction(kind, intent, oneWayChange("Delete "+intent.String())))
	}
	for _, addon := range slices.Backward(InUpdateOrder(r.Addons)) {
		remove(DeleteAddon, AddonPart, addon.Name)
	}
	for _, name := range r.Capabilities {
		remove(DeleteCapability, CapabilityPart, name)
	}
	for _, group := range r.Groups {
		remove(DeleteNodeGroup, NodeGroupPart, group.ID)
	}
	for _, profile := range r.Profiles {
		remove(DeleteProfile, FargatePart, profile.ID)
	}
	for _, identity := range r.PodIdentities {
		t.Add(PodIdentityRemoval(identity))
	}
	for _, own := range []bool{false, true} {
		for _, entry := range r.Entries {
			// EKS's own entry cannot be deleted, and Auto Mode needs its node role's entry until the end.
			stays := strings.Contains(entry.ID, ":role/aws-service-role/") || entry.ID == r.Cluster.Spec.ComputeConfig.NodeRoleARN
			if SamePrincipal(entry.ID, r.Principal) == own && !stays {
				t.Add(AccessEntryRemoval(entry.ID))
			}
		}
	}
	cluster := Resource{Part: ClusterPart, Name: r.Name}
	deletions := slices.Concat(DeletesInAWS(cluster).Objects, t.lostWithNodes())
	t.Add(DeleteCluster.New(cluster, Removal{Resource: cluster}, oneWayChange("Delete "+cluster.String())).Deleting(NewDeletes(deletions)))
}

// planSweep plans the final cleanup in AWS. While the cluster exists it names only volumes, since the other resources
// keep changing and most are deleted with the cluster.
func (t *teardownPlanner) planSweep() {
	r := t.state
	volumes := namesOfDeletions(t.approvedDisks)
	toDelete, survivors := Sweep(r.Name, volumes, t.resourcesAtSweep())
	t.Teardown.Inputs = slices.DeleteFunc(slices.Clone(r.Found), func(s Survivor) bool { return !s.Intended })
	t.Teardown.Staying = slices.DeleteFunc(survivors, func(s Survivor) bool {
		return !s.Intended || slices.ContainsFunc(t.Teardown.Inputs, s.Is)
	})
	if !r.Exists && len(toDelete) == 0 {
		return
	}
	change := oneWayChange("Sweep up what controllers left in AWS, and keep volumes")
	if len(volumes) > 0 {
		change.Title = "Sweep up what controllers left in AWS, and the volumes named here"
	}
	named := slices.Clone(t.approvedDisks)
	var forecast []Field
	for _, resource := range toDelete {
		switch {
		case resource.Kind == Volume && !resource.Managed:
		case r.Exists, resource.Managed:
			forecast = append(forecast, Field{Path: resource.String()})
		default:
			named = append(named, guard.Deletion{Ref: guard.InAWS(resource.Kind, resource.ID)})
		}
	}
	intent := Sweeping{Volumes: volumes, Related: r.Related(t.options)}
	t.Add(SweepAWS.New(Resource{}, intent, change.With(forecast, maxTeardownFields)).Deleting(NewDeletes(named, guard.ControllerMade)))
}

// resourcesAtSweep predicts the AWS resources that the sweep will find.
func (t *teardownPlanner) resourcesAtSweep() (resources []Asset) {
	r := t.state
	volumes := map[string]PersistentVolume{}
	for _, volume := range r.Volumes {
		volumes[volume.ID] = volume
	}
	toDelete := t.volumesToDelete()
	for _, resource := range r.Assets {
		volume, inCluster := volumes[resource.ID]
		switch {
		case r.Exists && resource.hasAnyTag("eks:nodegroup-name"):
			continue
		case r.Exists && resource.Kind != Instance && resource.Instance != "" && resource.hasAnyTag(karpenterTags...):
			continue // A node's own disk or interface.
		case inCluster && toDelete.Has(volume):
			continue
		case inCluster && !t.isWaived(guard.InAWS(Volume, resource.ID)):
			resource.Tags = Overlay(resource.Tags, map[string]string{RetainedTag: r.Name})
		}
		resources = append(resources, resource)
	}
	return resources
}

func namesOfDeletions(deletions []guard.Deletion) (names []string) {
	for _, deletion := range deletions {
		names = append(names, deletion.Name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
