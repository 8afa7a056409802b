package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// Remains is all that a teardown could remove.
type Remains struct {
	Live
	Name         string
	Capabilities []string
	Assets       []Asset
	// Issuer is the cluster's OIDC issuer.
	Issuer string
	// HostsWorker is set if the worker that looked runs on the cluster.
	HostsWorker bool
	Inside
}

// Inside is what Kubernetes holds that has a counterpart in AWS, or could bring one back.
type Inside struct {
	Volumes []PersistentVolume
	// Reconcilers are Argo CD's and Flux's objects that are not suspended.
	Reconcilers []spec.ObjectRef
	// Exposed are Ingresses, Gateways and LoadBalancer Services, and Hosts their load balancers' DNS names.
	Exposed   []spec.ObjectRef
	Hosts     []string
	Karpenter []spec.ObjectRef
}

// PersistentVolume is one PersistentVolume.
type PersistentVolume struct {
	Name string
	// EBS is empty for other storage.
	EBS string
	// Claim has no name if the volume is unbound.
	Claim  spec.ObjectRef
	Retain bool
}

// The kinds of action that only a teardown has.
const (
	ProtectVolumes       KindOf[Protection] = "volumes.protect"
	TagAllVolumes        KindOf[struct{}]   = "volumes.tag-all"
	SuspendGitOps        KindOf[struct{}]   = "gitops.suspend"
	DeleteLoadBalancers  KindOf[Hosts]      = "load-balancers.delete"
	DeleteVolumes        KindOf[struct{}]   = "volumes.delete"
	DeleteKarpenterNodes KindOf[struct{}]   = "karpenter.delete"
	DeleteFinalized      KindOf[struct{}]   = "finalized.delete"
	MarkCleaned          KindOf[Tagging]    = "cluster.mark-cleaned"
	DeleteCapability     KindOf[Removal]    = "capability.delete"
	DeleteNodeGroup      KindOf[Removal]    = "nodegroup.delete"
	DeleteCluster        KindOf[Removal]    = "cluster.delete"
	SweepAWS             KindOf[Sweeping]   = "aws.sweep"
)

// Protection is what a teardown has consent for.
type Protection struct {
	Volumes         spec.VolumePolicy `json:"volumes"`
	StripFinalizers bool              `json:"stripFinalizers,omitempty"`
}

// Hosts are the DNS names of load balancers.
type Hosts []string

func (Hosts) stable() any { return nil }

// Teardown is what a teardown leaves.
type Teardown struct {
	// Inputs are what other tools made for the cluster, and a sweep does not look for.
	Inputs []Survivor `json:"inputs,omitempty"`
	// Staying is what a sweep would leave, as things stand.
	Staying []Survivor `json:"staying,omitempty"`
	Skipped []string   `json:"skipped,omitempty"`
}

// Sweeping is what a sweep may do.
type Sweeping struct {
	DeleteVolumes bool `json:"deleteVolumes,omitempty"`
}

// maxListed is for what a teardown deletes, which a person should be able to read in full.
const maxListed = 500

func deletionsOf(objects []spec.ObjectRef) (deletions []guard.Deletion) {
	for _, object := range objects {
		deletions = append(deletions, guard.Deletion{Ref: RefOf(object)})
	}
	return deletions
}

// gone is not marked as disruptive, which in a teardown goes without saying.
func gone(title string) Change { return Change{Title: title, OneWay: true} }

// ForTeardown plans the removal of a cluster, or of what one has left.
func ForTeardown(options spec.TeardownOptions, r Remains) *Plan {
	w := &Teardown{}
	p := &Plan{Cluster: r.Identity, Teardown: w}
	deleteVolumes := options.Volumes == spec.DeleteVolumes && !options.AWSOnly
	if r.Exists {
		p.checkRemovable(r)
		switch {
		case !r.Blind:
			p.planInside(Protection{cmp.Or(options.Volumes, spec.KeepVolumes), options.StripFinalizers}, r)
		case r.Cluster.Tags[CleanedTag] == "":
			// Which of them are Retain cannot be known now, or by any later run.
			p.add(TagAllVolumes.New(Resource{}, struct{}{}, Change{Title: "Tag every volume of the cluster as kept"}))
			deleteVolumes = false
			w.Skipped = []string{"suspending Argo CD and Flux", "deleting Ingresses, Gateways and LoadBalancer Services", "deleting volumes",
				"draining Karpenter's nodes", "uninstalling releases, deleting manifests and restoring patches"}
		}
		p.planAWS(r)
		w.Inputs = inputsOf(r)
	}

	// What is attached to the cluster now mostly goes with it, so the sweep's list is a forecast, and stays out of the hash.
	assets := slices.DeleteFunc(slices.Clone(r.Assets), func(a Asset) bool { return r.Exists && a.has("eks:nodegroup-name") })
	for i, asset := range assets {
		if slices.ContainsFunc(r.Volumes, func(v PersistentVolume) bool { return v.EBS == asset.ID && v.Retain }) {
			assets[i].Tags = Overlay(asset.Tags, map[string]string{RetainedTag: r.Name})
		}
	}
	doomed, staying := Sweep(r.Name, deleteVolumes, assets)
	if w.Staying = staying; r.Exists || len(doomed) > 0 {
		change := gone("Sweep up what controllers left in AWS, and keep volumes")
		if deleteVolumes {
			change.Title = "Sweep up what controllers left in AWS, volumes included"
		}
		var named []guard.Deletion
		var forecast []Field
		for _, asset := range doomed {
			if asset.Kind == Volume || !r.Exists {
				named = append(named, guard.Deletion{Ref: guard.InAWS(asset.Kind, asset.ID)})
			} else {
				forecast = append(forecast, Field{Path: asset.String()})
			}
		}
		p.add(SweepAWS.New(Resource{}, Sweeping{DeleteVolumes: deleteVolumes}, change.With(forecast, maxListed)).Deleting(NewDeletes(named, guard.ControllerMade)))
	}
	if options.StripFinalizers && p.has(ProtectVolumes.Is) {
		p.find(Warning, "finalizers", "stripFinalizers", "leave it out, unless you know what is stuck", "finalizers that do not clear will be taken off, and whatever they guard may leak")
	}
	p.seal()
	return p
}

func (p *Plan) checkRemovable(r Remains) {
	object := "cluster " + r.Name
	if on(r.Cluster.Spec.DeletionProtection, false) && r.Cluster.Status != statusDeleting && r.Cluster.Status != "FAILED" {
		p.find(Blocker, "deletion-protection", object, "if you mean it, run: aws eks update-cluster-config --name "+r.Name+" --no-deletion-protection", "deletion protection is on")
	}
	if r.HostsWorker {
		p.find(Blocker, "worker-on-cluster", object, "use the task queue of a worker that runs elsewhere", "the worker runs on this cluster, and would delete itself halfway")
	}
	// A deletion that is under way is followed by the step that would have begun it.
	p.Running = slices.DeleteFunc(slices.Clone(r.Running), func(op Operation) bool { return op.Type == statusDeleting })
}

func (p *Plan) planInside(protection Protection, r Remains) {
	policy := protection.Volumes
	var kept, deleted []Field
	for _, v := range r.Volumes {
		path := strings.Join(strings.Fields(fmt.Sprintf("PersistentVolume %s %s %s", v.Name, v.EBS, strings.Trim(v.Claim.Namespace+"/"+v.Claim.Name, "/"))), " ")
		if v.Retain || policy == spec.KeepVolumes {
			kept = append(kept, Field{Path: path, To: "kept"})
		} else {
			deleted = append(deleted, Field{Path: path})
		}
	}
	p.add(ProtectVolumes.New(Resource{}, protection, Change{Title: "Protect the volumes that stay"}.With(kept, maxListed)))
	var suspended []Field
	for _, ref := range r.Reconcilers {
		suspended = append(suspended, Field{Path: ref.String(), From: "reconciling", To: "suspended, and set not to cascade"})
	}
	p.add(SuspendGitOps.New(Resource{}, struct{}{}, Change{Title: "Suspend Argo CD and Flux"}.With(suspended, maxListed)))
	p.add(DeleteLoadBalancers.New(Resource{}, r.Hosts, gone("Delete Ingresses, Gateways and LoadBalancer Services")).Deleting(NewDeletes(deletionsOf(r.Exposed), guard.Unplanned)))
	if policy == spec.DeleteVolumes {
		p.add(DeleteVolumes.New(Resource{}, struct{}{}, gone("Delete volumes, and the workloads that mount them").With(deleted, maxListed)).Deleting(NewDeletes(nil, guard.Unplanned)))
	}
	if len(r.Karpenter) > 0 {
		// Nodes come and go, so only the pools are listed.
		pools := slices.DeleteFunc(slices.Clone(r.Karpenter), func(ref spec.ObjectRef) bool { return ref.Kind == "NodeClaim" })
		p.add(DeleteKarpenterNodes.New(Resource{}, struct{}{}, gone("Delete Karpenter's nodes, whatever their disruption budgets")).Deleting(NewDeletes(deletionsOf(pools), guard.Unplanned)))
	}
	if len(r.Records) > 0 {
		p.add(DeleteFinalized.New(Resource{}, struct{}{}, gone("Delete eksflow's objects that a controller must finalize")).Deleting(NewDeletes(nil, guard.Unplanned)))
	}
	for _, record := range InRemovalOrder(r.Records) {
		p.add(itemRemoval(ItemRemoval{ID: record.ID, KeepNamespaces: true}, gone(record.Removal), record.Deletes))
	}
	p.add(MarkCleaned.New(theCluster, Tagging{ARN: r.Cluster.ARN, Tags: map[string]string{CleanedTag: "true"}}, Change{Title: "Check that nothing came back, and tag the cluster as cleaned"}))
}

func (p *Plan) planAWS(r Remains) {
	remove := func(kind KindOf[Removal], part Part, name string) {
		// Networking's pods stay, to release each node's interfaces as it goes.
		intent := Removal{Resource: Resource{Part: part, Name: name}, Preserve: part == AddonPart && slices.Contains(networkAddons, name)}
		p.add(removal(kind, intent, gone("Delete "+intent.String())))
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
		p.add(podIdentityRemoval(identity))
	}
	for _, own := range []bool{false, true} {
		for _, entry := range r.Entries {
			// EKS's own entry cannot be deleted, and Auto Mode needs its nodes' to the end.
			if SamePrincipal(entry.ID, r.Principal) == own && !strings.Contains(entry.ID, ":role/aws-service-role/") && entry.ID != r.Cluster.Spec.ComputeConfig.NodeRoleARN {
				p.add(entryRemoval(entry.ID))
			}
		}
	}
	remove(DeleteCluster, ClusterPart, r.Name)
}

func inputsOf(r Remains) []Survivor {
	roles := []string{r.Cluster.Spec.RoleARN, r.Cluster.Spec.ComputeConfig.NodeRoleARN}
	for _, group := range r.Groups {
		roles = append(roles, group.Spec.NodeRole)
	}
	for _, profile := range r.Profiles {
		roles = append(roles, profile.Spec.PodExecutionRoleARN)
	}
	for _, identity := range r.PodIdentities {
		roles = append(roles, identity.Spec.RoleARN)
	}
	for _, addon := range r.Installed {
		roles = append(roles, addon.Spec.ServiceAccountRoleARN)
	}
	var inputs []Survivor
	add := func(kind AssetKind, id, reason string) {
		if id != "" {
			inputs = append(inputs, Survivor{Kind: kind, ID: id, Reason: reason, Intended: true})
		}
	}
	for _, role := range slices.Compact(slices.Sorted(slices.Values(roles))) {
		add("IAM role", role, "another tool made it")
	}
	add("OIDC provider", r.Issuer, "if another tool made one in IAM for this issuer, it stays")
	if slices.ContainsFunc(r.Cluster.Spec.Logging.ClusterLogging, func(s spec.LogSetup) bool { return on(s.Enabled, false) && len(s.Types) > 0 }) {
		add("log group", "/aws/eks/"+r.Name+"/cluster", "it holds the control plane's logs")
	}
	return inputs
}
