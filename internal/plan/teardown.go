package plan

import (
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// The kinds of action that only a teardown has.
const (
	ProtectVolumes KindOf[Protection] = "volumes.protect"
	// TagAllVolumes has the IDs of the volumes to leave untagged.
	TagAllVolumes KindOf[[]string] = "volumes.tag-all"
	SuspendGitOps KindOf[struct{}] = "gitops.suspend"
	// DenyRecreation has the kinds to deny beyond those that every teardown deletes.
	DenyRecreation      KindOf[[]string]  = "recreation.deny"
	DeleteLoadBalancers KindOf[Balancers] = "load-balancers.delete"
	AwaitDNS            KindOf[DNS]       = "dns.await"
	// DeleteFinalized has custom resources, in waves.
	DeleteFinalized      KindOf[[][]guard.Ref]  = "finalized.delete"
	DeleteVolumes        KindOf[VolumeDeletion] = "volumes.delete"
	DeleteKarpenterNodes KindOf[struct{}]       = "karpenter.delete"
	// RemoveItemLast is RemoveItem for an item that nodes need.
	RemoveItemLast   KindOf[ItemRemoval] = "item.remove-last"
	MarkCleaned      KindOf[Tagging]     = "cluster.mark-cleaned"
	DeleteCapability KindOf[Removal]     = "capability.delete"
	DeleteNodeGroup  KindOf[Removal]     = "nodegroup.delete"
	DeleteCluster    KindOf[Removal]     = "cluster.delete"
	SweepAWS         KindOf[Sweeping]    = "aws.sweep"
)

// Balancers are the IDs of the load balancers that controllers are to delete.
type Balancers []string

func (Balancers) stable() any { return nil }

// Sweeping is what a sweep may delete, and what it looks for afterwards.
type Sweeping struct {
	// Volumes are the IDs of the only volumes that may go.
	Volumes []string `json:"volumes,omitempty"`
	Related Related  `json:"related,omitzero"`
}

func (s Sweeping) stable() any { return s.Volumes }

// Teardown is what a teardown leaves.
type Teardown struct {
	// Inputs are what the cluster used or its custom resources own, which no sweep deletes.
	Inputs []Survivor `json:"inputs,omitempty"`
	// Staying is what a sweep would leave, as things stand.
	Staying []Survivor `json:"staying,omitempty"`
	Skipped []string   `json:"skipped,omitempty"`
	// Restore is the command that undoes the run's changes to objects, if it ends early.
	Restore string `json:"restore,omitempty"`
}

// maxListed is for what a teardown changes, which a person should be able to read in full.
const maxListed = 500

// gone is not marked as disruptive, which in a teardown goes without saying.
func gone(title string) Change { return Change{Title: title, OneWay: true} }

// teardownPlanner is a teardown's plan in the making.
type teardownPlanner struct {
	*Plan
	options spec.TeardownOptions
	remains Remains
	// swept has the volumes in EBS that may go.
	swept []guard.Deletion
	// covered has the claims and PersistentVolumes that may go.
	covered map[guard.Ref]bool
}

// ForTeardown plans the removal of a cluster, or of what one has left.
func ForTeardown(options spec.TeardownOptions, r Remains) *Plan {
	t := &teardownPlanner{
		Plan: &Plan{Cluster: r.Identity, Teardown: &Teardown{}}, options: options, remains: r, covered: map[guard.Ref]bool{},
	}
	t.chooseVolumes()
	t.checkBalancers()
	if r.Exists {
		t.checkRemovable()
		if r.Blind {
			t.planWithoutKubernetes()
		} else {
			t.planInside()
		}
		t.planEKS()
	}
	t.planSweep()
	t.checkDataLoss()
	t.seal()
	return t.Plan
}

func (t *teardownPlanner) checkRemovable() {
	r := t.remains
	object := "cluster " + r.Name
	if on(r.Cluster.Spec.DeletionProtection, false) && r.Cluster.Status != statusDeleting && r.Cluster.Status != "FAILED" {
		t.find(Blocker, checkProtection, object,
			"if you mean it, run: aws eks update-cluster-config --name "+r.Name+" --no-deletion-protection",
			"deletion protection is on")
	}
	if r.HostsWorker {
		t.find(Blocker, "worker-on-cluster", object, "use the task queue of a worker that runs elsewhere",
			"the worker runs on this cluster, and would delete itself halfway")
	}
	// A deletion that is under way is followed by the step that would have begun it.
	t.Running = slices.DeleteFunc(slices.Clone(r.Running), func(op Operation) bool { return op.Type == statusDeleting })
}

const checkProtection = "deletion-protection"

// checkBalancers reads both signs of protection: with the annotation the controller never finalizes,
// and with only the attribute it turns the protection off by itself.
func (t *teardownPlanner) checkBalancers() {
	for _, exposed := range t.remains.Exposed {
		if exposed.ProtectedBy != "" {
			t.find(Blocker, checkProtection, exposed.Ref.String(),
				"if you mean it, set deletion_protection.enabled=false in its annotation "+exposed.ProtectedBy,
				"it asks for deletion protection on its load balancer")
		}
	}
	for _, balancer := range t.remains.Protected {
		t.find(Blocker, checkProtection, balancer.String(),
			"if you mean it, turn it off where it is set, or run: aws elbv2 modify-load-balancer-attributes "+
				"--load-balancer-arn "+balancer.ID+" --attributes Key=deletion_protection.enabled,Value=false",
			"deletion protection is on")
	}
	if t.remains.ProtectionDenied {
		t.find(Unchecked, checkProtection, "load balancers", "allow elasticloadbalancing:DescribeLoadBalancerAttributes",
			"their deletion protection could not be read, since DescribeLoadBalancerAttributes was denied")
		Waive(t.Findings[len(t.Findings)-1:], t.options.Waive)
	}
}

// planWithoutKubernetes takes CleanedTag for true only while AWS bears it out, since it outlives a cancelled run.
func (t *teardownPlanner) planWithoutKubernetes() {
	r := t.remains
	if r.Cluster.Tags[CleanedTag] != "" && !t.options.AWSOnly {
		sign := r.signOfUse()
		if sign == "" {
			return
		}
		if r.Cluster.Status == "ACTIVE" || r.Cluster.Status == "UPDATING" {
			t.find(Blocker, "kubernetes-access", "cluster "+r.Name,
				"restore the worker's access, or give --aws-only (awsOnly), which cleans up nothing inside and keeps every volume",
				"its Kubernetes API is beyond reach. An earlier teardown cleaned it, "+
					"but it has %s, and may have been used since", sign)
		}
	}
	// Which of them are Retain cannot be known now, or by any later run.
	t.add(TagAllVolumes.New(Resource{}, namesOfDeletions(t.swept), Change{Title: "Tag every volume of the cluster as kept"}))
	t.Teardown.Skipped = []string{
		"suspending Argo CD and Flux", "deleting Ingresses, Gateways and LoadBalancer Services", "deleting volumes",
		"draining Karpenter's nodes", "uninstalling releases, deleting manifests and restoring patches",
		"looking for data on nodes, and for the file systems, DNS records and custom resources' databases that stay",
	}
}

func (t *teardownPlanner) planEKS() {
	r := t.remains
	remove := func(kind KindOf[Removal], part Part, name string) {
		// An add-on's objects go with the cluster. EKS would delete its CRDs, snapshots and all,
		// and networking's pods must release each node's interfaces.
		intent := Removal{Resource: Resource{Part: part, Name: name}, Preserve: part == AddonPart}
		t.add(removal(kind, intent, gone("Delete "+intent.String())))
	}
	for _, addon := range slices.Backward(inUpdateOrder(r.Addons)) {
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
		t.add(podIdentityRemoval(identity))
	}
	for _, own := range []bool{false, true} {
		for _, entry := range r.Entries {
			// EKS's own entry cannot be deleted, and Auto Mode needs its nodes' to the end.
			stays := strings.Contains(entry.ID, ":role/aws-service-role/") || entry.ID == r.Cluster.Spec.ComputeConfig.NodeRoleARN
			if SamePrincipal(entry.ID, r.Principal) == own && !stays {
				t.add(entryRemoval(entry.ID))
			}
		}
	}
	cluster := Resource{Part: ClusterPart, Name: r.Name}
	deletions := slices.Concat(deletesInAWS(cluster).Objects, t.lostWithNodes())
	t.add(DeleteCluster.New(cluster, Removal{Resource: cluster}, gone("Delete "+cluster.String())).Deleting(NewDeletes(deletions)))
}

// planSweep names only volumes while the cluster exists. What else it has now mostly goes with it, and churns till then.
func (t *teardownPlanner) planSweep() {
	r, volumes := t.remains, namesOfDeletions(t.swept)
	toDelete, staying := Sweep(r.Name, volumes, t.outlivingAssets())
	t.Teardown.Inputs = slices.DeleteFunc(slices.Clone(r.Found), func(s Survivor) bool { return !s.Intended })
	t.Teardown.Staying = slices.DeleteFunc(staying, func(s Survivor) bool {
		return !s.Intended || slices.ContainsFunc(t.Teardown.Inputs, s.Is)
	})
	if !r.Exists && len(toDelete) == 0 {
		return
	}
	change := gone("Sweep up what controllers left in AWS, and keep volumes")
	if len(volumes) > 0 {
		change.Title = "Sweep up what controllers left in AWS, and the volumes named here"
	}
	named := slices.Clone(t.swept)
	var forecast []Field
	for _, asset := range toDelete {
		switch {
		case asset.Kind == Volume && !asset.Managed:
		case r.Exists, asset.Managed:
			forecast = append(forecast, Field{Path: asset.String()})
		default:
			named = append(named, guard.Deletion{Ref: guard.InAWS(asset.Kind, asset.ID)})
		}
	}
	intent := Sweeping{Volumes: volumes, Related: r.Related(t.options)}
	t.add(SweepAWS.New(Resource{}, intent, change.With(forecast, maxListed)).Deleting(NewDeletes(named, guard.ControllerMade)))
}

// outlivingAssets are the assets as the sweep should find them.
func (t *teardownPlanner) outlivingAssets() (assets []Asset) {
	r := t.remains
	volumes := map[string]PersistentVolume{}
	for _, volume := range r.Volumes {
		volumes[volume.ID] = volume
	}
	going := t.goingVolumes()
	for _, asset := range r.Assets {
		volume, inCluster := volumes[asset.ID]
		switch {
		case r.Exists && asset.has("eks:nodegroup-name"):
			continue
		case r.Exists && asset.Kind != Instance && asset.Instance != "" && asset.has(karpenterTags...):
			continue // A node's own disk or interface.
		case inCluster && going.Has(volume):
			continue
		case inCluster && !t.waives(guard.InAWS(Volume, asset.ID)):
			asset.Tags = Overlay(asset.Tags, map[string]string{RetainedTag: r.Name})
		}
		assets = append(assets, asset)
	}
	return assets
}

func namesOfDeletions(deletions []guard.Deletion) (names []string) {
	for _, deletion := range deletions {
		names = append(names, deletion.Name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
