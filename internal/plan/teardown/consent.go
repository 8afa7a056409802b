package teardown

import (
	"regexp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// These match a kind as KIND.GROUP.
var (
	// builtInKind matches kinds with no controller of their own to act on a delete. Snapshots are among them: they are
	// data, and only a waiver allows their deletion.
	builtInKind = regexp.MustCompile(
		`^[^.]+\.([^.]*|(rbac\.authorization|networking|storage|scheduling|admissionregistration|` +
			`apiextensions|apiregistration|(group)?snapshot\.storage)\.k8s\.io)$`)
	// inClusterKind matches kinds whose finalizers guard only in-cluster objects, or what every teardown must delete:
	// nodes, load balancers and their targets. GitOps objects are suspended first, and then cascade to nothing.
	inClusterKind = regexp.MustCompile(
		`^[^.]+\.(karpenter\.(sh|k8s\.aws)|(elbv2|gateway|vpcresources|networking)\.k8s\.aws|` +
			`gateway\.(networking\.k8s|envoyproxy)\.io|[a-z]+\.toolkit\.fluxcd\.io|fluxcd\.controlplane\.io|keda\.sh|` +
			`(acme\.)?cert-manager\.io|operator\.tigera\.io|(crd\.)?projectcalico\.org|cilium\.io|[a-z]+\.istio\.io|` +
			`(operators|monitoring)\.coreos\.com|opentelemetry\.io|kyverno\.io|[a-z]+\.gatekeeper\.sh|tekton\.dev|` +
			`actions\.github\.com)$|` +
			`^(Application|ApplicationSet|AppProject|Rollout)\.argoproj\.io$|` +
			`^(NodeClass|CNINode)\.eks\.amazonaws\.com$|^(Cluster)?(ExternalSecret|SecretStore)\.external-secrets\.io$`)
	// externalKind matches kinds that own external resources even while they have no finalizer.
	externalKind = regexp.MustCompile(
		`\.services\.k8s\.aws$|\.(crossplane|upbound)\.io$|^Kafka(Topic|User)\.kafka\.strimzi\.io$`)
	// definitionKind matches kinds that own nothing themselves, but whose deletion removes those that do, or their
	// controller.
	definitionKind = regexp.MustCompile(`\.(apiextensions|pkg|protection|secrets|ops)\.crossplane\.io$|` +
		`^(Cluster)?ProviderConfig(Usage)?\.|^ResourceGraphDefinition\.kro\.run$`)
)

func qualifiedKind(ref api.ResourceRef) string { return ref.Kind + "." + ref.Group }

func isDefinition(ref api.ResourceRef) bool { return definitionKind.MatchString(qualifiedKind(ref)) }

// MayOwnExternal reports whether deleting a custom resource may delete something outside the cluster. Any finalizer is
// assumed to mean that, unless the kind is known not to.
func MayOwnExternal(ref api.ResourceRef, finalized bool) bool {
	kind := qualifiedKind(ref)
	return !builtInKind.MatchString(kind) && !inClusterKind.MatchString(kind) && !isDefinition(ref) &&
		(finalized || externalKind.MatchString(kind))
}

// ExternalResource is a custom resource that may own something outside the cluster.
type ExternalResource struct {
	Ref api.ResourceRef
	// Dependent is set if it is deleted only with its owner.
	Dependent bool
	// Deletes is read only if the resource is to be deleted.
	Deletes []api.Deletion
}

// ShouldDelete reports whether the options ask for its deletion.
func (e ExternalResource) ShouldDelete(options api.TeardownOptions) bool {
	return !e.Dependent && (options.ExternalResources == api.DeleteExternal || isDataLossWaived(options, e.Ref))
}

func dataWaiver(ref api.ResourceRef) string { return plan.CheckDataLoss + ":" + ref.String() }

func isDataLossWaived(options api.TeardownOptions, ref api.ResourceRef) bool {
	return slices.Contains(options.Waive, dataWaiver(ref))
}

func (t *planner) isWaived(ref api.ResourceRef) bool { return isDataLossWaived(t.options, ref) }

// mayDelete reports whether a deletion loses nothing, or the options consent to what it loses.
func (t *planner) mayDelete(d api.Deletion) bool {
	switch {
	case t.isWaived(d.ResourceRef), t.approved[d.ResourceRef], inClusterKind.MatchString(qualifiedKind(d.ResourceRef)):
		return true
	case MayOwnExternal(d.ResourceRef, d.Data != ""), isDefinition(d.ResourceRef):
		return t.options.ExternalResources == api.DeleteExternal
	}
	return d.Data == ""
}

// firstRefused returns the first of some deletions that is not allowed, if there is one.
func (t *planner) firstRefused(deletions []api.Deletion) (api.Deletion, bool) {
	if i := slices.IndexFunc(deletions, func(d api.Deletion) bool { return !t.mayDelete(d) }); i >= 0 {
		return deletions[i], true
	}
	return api.Deletion{}, false
}

// checkDataLoss adds a blocker for data that no teardown can keep, a waived finding for each waiver that is used, and
// a warning for each that is not.
func (t *planner) checkDataLoss() {
	earlier := len(t.Findings)
	seen := map[string]bool{}
	for _, action := range t.Actions {
		for _, d := range action.Deletes.Objects {
			if seen[dataWaiver(d.ResourceRef)] || t.mayDelete(d) && !t.isWaived(d.ResourceRef) {
				continue
			}
			seen[dataWaiver(d.ResourceRef)] = true
			why, how := d.Data, ""
			if why == "" {
				why = "it may own something outside the cluster"
			}
			if d.Via != "" {
				how = " with " + d.Via
			}
			t.Findingf(api.SeverityBlocker, plan.CheckDataLoss, d.String(), "save what it holds, and waive this",
				"%s, and it would be deleted%s", why, how)
		}
	}
	plan.Waive(t.Findings[earlier:], t.options.Waive)
	for _, waiver := range t.options.Waive {
		if object, forData := strings.CutPrefix(waiver, plan.CheckDataLoss+":"); forData && !seen[waiver] {
			t.Findingf(api.SeverityWarning, "unused-waiver", object, "copy the waiver from the plan, or leave it out",
				"a waiver names it, but this teardown deletes nothing of that name")
		}
	}
}
