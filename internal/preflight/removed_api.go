package preflight

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/helm"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

const checkRemovedAPI = "removed-api"

var (
	releasesInSecrets    = releasesIn(helm.InSecrets)
	releasesInConfigMaps = releasesIn(helm.InConfigMaps)
)

// isLostIn reports whether the control plane serves the API now, and will not after the plan.
func (a api) lostBy(reach plan.Reach) bool {
	if upgrades(reach) {
		return reach.From < a.removed && a.removed <= reach.To
	}
	return reach.To < a.introduced && a.introduced <= reach.From
}

// wasRemovedBefore reports whether the API was already removed before an upgrade.
func (a api) goneBefore(reach plan.Reach) bool {
	return upgrades(reach) && a.removed != 0 && a.removed <= reach.From
}

// describeRemoval says what happens to an API that is or will be removed, and what to use instead.
func (a api) fate(reach plan.Reach) (what, instead string) {
	if !upgrades(reach) {
		return fmt.Sprintf("%s, which %s does not serve", a.GroupVersion(), reach.To), fmt.Sprintf("an API that %s serves", reach.To)
	}
	verb := "removes"
	if a.goneBefore(reach) {
		verb = "removed"
	}
	return fmt.Sprintf("%s, which %s %s", a.GroupVersion(), a.removed, verb), cmp.Or(a.successor.String(), "no "+a.Kind)
}

// apisWhere returns the known APIs that pass a filter, sorted.
func apisWhere(keep func(api) bool) []api {
	var apis []api
	for _, a := range knownAPIs() {
		if keep(a) {
			apis = append(apis, a)
		}
	}
	slices.SortFunc(apis, func(a, b api) int { return cmp.Compare(a.String(), b.String()) })
	return apis
}

// releaseAPIsCheck returns the check for removed APIs in the Helm releases of one storage backend.
func releasesIn(storage helm.Storage) check {
	var deferred string
	if storage == helm.InSecrets {
		deferred = "this worker may not read Secrets, so Helm's releases are still to be checked for removed APIs, " +
			"which a real run does before its first change"
	}
	return check{
		deferred: deferred,
		name:     checkRemovedAPI, applies: movesControlPlane, needs: fmt.Sprintf("to list and get %s in every namespace, where Helm keeps releases", storage),
		look: func(ctx context.Context, s *survey) ([]plan.Finding, error) {
			client, err := s.kube()
			if err != nil {
				return nil, err
			}
			var versions []string
			for _, a := range apisWhere(func(a api) bool { return a.lostBy(s.Reach) || a.goneBefore(s.Reach) }) {
				versions = append(versions, a.GroupVersion().String())
			}
			versions = slices.Compact(versions)
			if len(versions) == 0 {
				return nil, nil
			}
			var findings []plan.Finding
			err = helm.EachCurrent(ctx, client, storage, func(stored helm.Stored) {
				release := "release " + stored.Namespace + "/" + stored.Name
				objects, err := stored.Objects(versions)
				if err != nil {
					findings = append(findings, find(plan.Unchecked, release, "repair or delete that revision's record, or check the release by hand",
						"revision %d is unreadable: %v", stored.Revision, err))
				}
				findings = append(findings, judgeRelease(release, objects, s.Reach)...)
			})
			return findings, err
		},
	}
}

func judgeRelease(release string, objects []spec.ObjectRef, reach plan.Reach) []plan.Finding {
	var findings []plan.Finding
	for _, object := range objects {
		a := knownAPIs()[schema.FromAPIVersionAndKind(object.APIVersion, object.Kind)]
		what, instead := a.fate(reach)
		switch {
		case a.lostBy(reach):
			findings = append(findings, find(plan.Blocker, release, "first move the release to a chart that uses "+instead,
				"its stored manifest has %s in %s", object, what))
		case a.goneBefore(reach):
			findings = append(findings, find(plan.Warning, release, "repair the stored manifest with the helm-mapkubeapis plugin",
				"its stored manifest has %s in %s, and that breaks helm upgrade", object, what))
		}
	}
	return findings
}

var liveObjects = check{
	name: checkRemovedAPI, applies: movesControlPlane, needs: "to list the kinds whose API version goes away",
	look: func(ctx context.Context, s *survey) ([]plan.Finding, error) {
		client, err := s.kube()
		if err != nil {
			return nil, err
		}
		var findings []plan.Finding
		var refusal error
		for _, a := range apisWhere(func(a api) bool { return a.stored && a.lostBy(s.Reach) }) {
			// A read through the deprecated version would count against the cluster in EKS's insights for 30 days.
			through := a.GroupVersion()
			if upgrades(s.Reach) {
				through = a.successor
			}
			if through.Empty() {
				continue
			}
			resource, _ := meta.UnsafeGuessKindToResource(through.WithKind(a.Kind))
			err := kube.UnlessAbsent(client.EachMetadata(ctx, resource, "", func(object *metav1.PartialObjectMetadata) {
				findings = append(findings, judgeLiveObject(a, &object.ObjectMeta, s.Reach)...)
			}))
			if err != nil && failureOf(err) == transient {
				return findings, err
			}
			refusal = cmp.Or(refusal, err)
		}
		return findings, refusal
	},
}

func judgeLiveObject(a api, object *metav1.ObjectMeta, reach plan.Reach) []plan.Finding {
	// A release's objects are checked through its stored manifest. EKS maintains its own flow control objects.
	if object.Annotations["meta.helm.sh/release-name"] != "" || a.Group == "flowcontrol.apiserver.k8s.io" && strings.HasPrefix(object.Name, "eks-") {
		return nil
	}
	writers := writersThrough(a.GroupVersion().String(), object)
	if len(writers) == 0 {
		return nil
	}
	what, instead := a.fate(reach)
	ref := spec.ObjectRef{Kind: a.Kind, Namespace: object.Namespace, Name: object.Name}
	return []plan.Finding{find(plan.Blocker, ref.String(), "change what writes it to use "+instead+", and write it again",
		"it was written by %s through %s", text.Some(writers, maxNames), what)}
}

// writersThrough returns the clients that last wrote an object through an API version.
func writersThrough(apiVersion string, object *metav1.ObjectMeta) []string {
	var writers []string
	for _, entry := range object.ManagedFields {
		// When a client moves to another version, its old entry stays and a second is added.
		movedOn := slices.ContainsFunc(object.ManagedFields, func(other metav1.ManagedFieldsEntry) bool {
			return other.Manager == entry.Manager && other.APIVersion != apiVersion && !other.Time.Before(entry.Time)
		})
		if entry.APIVersion == apiVersion && !movedOn && !controlPlaneManager(entry.Manager) && !slices.Contains(writers, entry.Manager) {
			writers = append(writers, entry.Manager)
		}
	}
	var applied metav1.TypeMeta
	if len(writers) == 0 && json.Unmarshal([]byte(object.Annotations[corev1.LastAppliedConfigAnnotation]), &applied) == nil && applied.APIVersion == apiVersion {
		return []string{"kubectl apply"}
	}
	return writers
}

// isControlPlaneManager reports whether a field manager is upgraded along with the control plane.
func controlPlaneManager(name string) bool {
	own := []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubernetes-service-cidr-controller", "service-cidr-controller", "eks", "eks-internal"}
	return slices.Contains(own, name) || strings.HasPrefix(name, "api-priority-and-fairness-")
}
