package plan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// These match a kind as KIND.GROUP.
var (
	// builtInKind has no controller of its own to act on a delete. Snapshots are data, and no option but a waiver names them.
	builtInKind = regexp.MustCompile(`^[^.]+\.([^.]*|(rbac\.authorization|networking|storage|scheduling|admissionregistration|` +
		`apiextensions|apiregistration|(group)?snapshot\.storage)\.k8s\.io)$`)
	// clusterKind has finalizers that guard only what is in the cluster, or what every teardown must delete:
	// nodes, load balancers and their targets. GitOps is suspended first, and then takes nothing along.
	clusterKind = regexp.MustCompile(`^[^.]+\.(karpenter\.(sh|k8s\.aws)|(elbv2|gateway|vpcresources|networking)\.k8s\.aws|` +
		`gateway\.(networking\.k8s|envoyproxy)\.io|[a-z]+\.toolkit\.fluxcd\.io|fluxcd\.controlplane\.io|keda\.sh|` +
		`(acme\.)?cert-manager\.io|operator\.tigera\.io|(crd\.)?projectcalico\.org|cilium\.io|[a-z]+\.istio\.io|` +
		`(operators|monitoring)\.coreos\.com|opentelemetry\.io|kyverno\.io|[a-z]+\.gatekeeper\.sh|tekton\.dev|` +
		`actions\.github\.com)$|` +
		`^(Application|ApplicationSet|AppProject|Rollout)\.argoproj\.io$|` +
		`^(NodeClass|CNINode)\.eks\.amazonaws\.com$|^(Cluster)?(ExternalSecret|SecretStore)\.external-secrets\.io$`)
	// outsideKind owns something outside even while it has no finalizer.
	outsideKind = regexp.MustCompile(`\.services\.k8s\.aws$|\.(crossplane|upbound)\.io$|^Kafka(Topic|User)\.kafka\.strimzi\.io$`)
	// definitionKind owns nothing itself, but its deletion takes away those that do, or their controller.
	definitionKind = regexp.MustCompile(`\.(apiextensions|pkg|protection|secrets|ops)\.crossplane\.io$|` +
		`^(Cluster)?ProviderConfig(Usage)?\.|^ResourceGraphDefinition\.kro\.run$`)
)

func kindOf(ref guard.Ref) string { return ref.Kind + "." + ref.Group }

func isDefinition(ref guard.Ref) bool { return definitionKind.MatchString(kindOf(ref)) }

// OwnsOutside is true of a custom resource whose deletion may delete something outside the cluster.
// Any finalizer is taken to mean that, unless the kind is known not to.
func OwnsOutside(ref guard.Ref, finalized bool) bool {
	kind := kindOf(ref)
	return !builtInKind.MatchString(kind) && !clusterKind.MatchString(kind) && !isDefinition(ref) &&
		(finalized || outsideKind.MatchString(kind))
}

// External is a custom resource that may own something outside the cluster.
type External struct {
	Ref guard.Ref
	// Dependent is set if it goes only with its owner.
	Dependent bool
	// Deletes is read only if it is to go.
	Deletes []guard.Deletion
}

// GoesUnder is true if the options ask for its deletion.
func (e External) GoesUnder(options spec.TeardownOptions) bool {
	return !e.Dependent && (options.ExternalResources == spec.DeleteExternal || waived(options, e.Ref))
}

func dataWaiver(ref guard.Ref) string { return CheckDataLoss + ":" + ref.String() }

func waived(options spec.TeardownOptions, ref guard.Ref) bool {
	return slices.Contains(options.Waive, dataWaiver(ref))
}

func (t *teardownPlanner) waives(ref guard.Ref) bool { return waived(t.options, ref) }

// allows is true if a deletion loses nothing, or if the options name what it loses.
func (t *teardownPlanner) allows(d guard.Deletion) bool {
	switch {
	case t.waives(d.Ref), t.covered[d.Ref], clusterKind.MatchString(kindOf(d.Ref)):
		return true
	case OwnsOutside(d.Ref, d.Data != ""), isDefinition(d.Ref):
		return t.options.ExternalResources == spec.DeleteExternal
	}
	return d.Data == ""
}

// firstRefused returns the first of some deletions that is not allowed, if there is one.
func (t *teardownPlanner) firstRefused(deletions []guard.Deletion) (guard.Deletion, bool) {
	if i := slices.IndexFunc(deletions, func(d guard.Deletion) bool { return !t.allows(d) }); i >= 0 {
		return deletions[i], true
	}
	return guard.Deletion{}, false
}

// checkDataLoss blocks on the data that no teardown can keep, and puts each waiver that is used on record.
func (t *teardownPlanner) checkDataLoss() {
	earlier, seen := len(t.Findings), map[string]bool{}
	for _, action := range t.Actions {
		for _, d := range action.Deletes.Objects {
			if seen[dataWaiver(d.Ref)] || t.allows(d) && !t.waives(d.Ref) {
				continue
			}
			seen[dataWaiver(d.Ref)] = true
			why, how := d.Data, ""
			if why == "" {
				why = "it may own something outside the cluster"
			}
			if d.Via != "" {
				how = " with " + d.Via
			}
			t.find(Blocker, CheckDataLoss, d.String(), "save what it holds, and waive this",
				"%s, and it would be deleted%s", why, how)
		}
	}
	Waive(t.Findings[earlier:], t.options.Waive)
	for _, waiver := range t.options.Waive {
		if object, forData := strings.CutPrefix(waiver, CheckDataLoss+":"); forData && !seen[waiver] {
			t.find(Warning, "unused-waiver", object, "copy the waiver from the plan, or leave it out",
				"a waiver names it, but this teardown deletes nothing of that name")
		}
	}
}
