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

	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const removedAPIName = "removed-api"

var (
	helmSecretsCheck    = releaseAPIsCheck(helm.InSecrets)
	helmConfigMapsCheck = releaseAPIsCheck(helm.InConfigMaps)
)

// isLostIn reports whether the control plane serves the API now, and will not after the plan.
func (a apiLifecycle) isLostIn(scope plan.PreflightScope) bool {
	if isUpgrade(scope) {
		return scope.From < a.removed && a.removed <= scope.To
	}
	return scope.To < a.introduced && a.introduced <= scope.From
}

// wasRemovedBefore reports whether the API was already removed before an upgrade.
func (a apiLifecycle) wasRemovedBefore(scope plan.PreflightScope) bool {
	return isUpgrade(scope) && a.removed != 0 && a.removed <= scope.From
}

// describeRemoval says what happens to an API that is or will be removed, and what to use instead.
func (a apiLifecycle) describeRemoval(scope plan.PreflightScope) (what, instead string) {
	if !isUpgrade(scope) {
		return fmt.Sprintf("%s, which %s does not serve", a.GroupVersion(),
			scope.To), fmt.Sprintf("an API that %s serves", scope.To)
	}
	verb := "removes"
	if a.wasRemovedBefore(scope) {
		verb = "removed"
	}
	return fmt.Sprintf("%s, which %s %s", a.GroupVersion(), a.removed, verb), cmp.Or(a.successor.String(), "no "+a.Kind)
}

// apisWhere returns the known APIs that pass a filter, sorted.
func apisWhere(keep func(apiLifecycle) bool) []apiLifecycle {
	var apis []apiLifecycle
	for _, a := range knownAPIs() {
		if keep(a) {
			apis = append(apis, a)
		}
	}
	slices.SortFunc(apis, func(a, b apiLifecycle) int { return cmp.Compare(a.String(), b.String()) })
	return apis
}

// lostAPIVersions returns the API versions that a release must not use after the plan.
func lostAPIVersions(scope plan.PreflightScope) (versions []string) {
	for _, a := range apisWhere(func(a apiLifecycle) bool { return a.isLostIn(scope) || a.wasRemovedBefore(scope) }) {
		versions = append(versions, a.GroupVersion().String())
	}
	return slices.Compact(versions)
}

// releaseAPIsCheck returns the check for removed APIs in the Helm releases of one storage backend.
func releaseAPIsCheck(storage helm.Storage) check {
	c := releaseReader(storage)
	c.name, c.applies = removedAPIName, movesControlPlane
	c.run = func(_ context.Context, s *clusterState) ([]api.Finding, error) {
		if _, err := s.kube(); err != nil || len(lostAPIVersions(s.Scope)) == 0 {
			return nil, err
		}
		var findings []api.Finding
		revisions, err := s.releases[storage]()
		for _, revision := range revisions {
			if revision.err != nil {
				findings = append(findings,
					newFinding(api.SeverityCouldNotCheck, revision.release.String(),
						"repair or delete that revision's record, or check the release by hand",
						"revision %d is unreadable: %v", revision.number, revision.err))
			}
			findings = append(findings, checkRelease(revision.release.String(), revision.Objects, s.Scope)...)
		}
		return findings, err
	}
	return c
}

func checkRelease(release string, objects []api.ObjectRef, scope plan.PreflightScope) []api.Finding {
	var findings []api.Finding
	for _, object := range objects {
		a := knownAPIs()[schema.FromAPIVersionAndKind(object.APIVersion, object.Kind)]
		what, instead := a.describeRemoval(scope)
		switch {
		case a.isLostIn(scope):
			findings = append(findings,
				newFinding(api.SeverityBlocker, release, "first move the release to a chart that uses "+instead,
					"its stored manifest has %s in %s", object, what))
		case a.wasRemovedBefore(scope):
			findings = append(findings,
				newFinding(api.SeverityWarning, release, "repair the stored manifest with the helm-mapkubeapis plugin",
					"its stored manifest has %s in %s, and that breaks helm upgrade", object, what))
		}
	}
	return findings
}

var liveObjectsCheck = check{
	name: removedAPIName, applies: movesControlPlane, permissions: "to list the kinds whose API version goes away",
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		client, err := s.kube()
		if err != nil {
			return nil, err
		}
		var findings []api.Finding
		var firstErr error
		for _, a := range apisWhere(func(a apiLifecycle) bool { return a.stored && a.isLostIn(s.Scope) }) {
			// A read through the deprecated version would count against the cluster in EKS's insights for 30 days.
			through := a.GroupVersion()
			if isUpgrade(s.Scope) {
				through = a.successor
			}
			if through.Empty() {
				continue
			}
			resource, _ := meta.UnsafeGuessKindToResource(through.WithKind(a.Kind))
			err := kube.IgnoreNotFound(client.EachMetadata(ctx, resource, "",
				func(object *metav1.PartialObjectMetadata) {
					findings = append(findings, checkLiveObject(a, &object.ObjectMeta, s.Scope)...)
				}))
			if err != nil && isTransient(err) {
				return findings, err
			}
			firstErr = cmp.Or(firstErr, err)
		}
		return findings, firstErr
	},
}

func checkLiveObject(a apiLifecycle, object *metav1.ObjectMeta, scope plan.PreflightScope) []api.Finding {
	// A release's objects are checked through its stored manifest. EKS maintains its own flow control objects.
	if object.Annotations["meta.helm.sh/release-name"] != "" ||
		a.Group == "flowcontrol.apiserver.k8s.io" && strings.HasPrefix(object.Name, "eks-") {
		return nil
	}
	writers := writersThrough(a.GroupVersion().String(), object)
	if len(writers) == 0 {
		return nil
	}
	what, instead := a.describeRemoval(scope)
	ref := api.ObjectRef{Kind: a.Kind, Namespace: object.Namespace, Name: object.Name}
	return []api.Finding{newFinding(api.SeverityBlocker, ref.String(),
		"change what writes it to use "+instead+", and write it again",
		"it was written by %s through %s", text.JoinFirst(writers, maxNames), what)}
}

// writersThrough returns the clients that last wrote an object through an API version.
func writersThrough(apiVersion string, object *metav1.ObjectMeta) []string {
	var writers []string
	for _, entry := range object.ManagedFields {
		// When a client moves to another version, its old entry stays and a second is added.
		movedOn := slices.ContainsFunc(object.ManagedFields, func(other metav1.ManagedFieldsEntry) bool {
			return other.Manager == entry.Manager && other.APIVersion != apiVersion && !other.Time.Before(entry.Time)
		})
		if entry.APIVersion == apiVersion && !movedOn && !isControlPlaneManager(entry.Manager) &&
			!slices.Contains(writers, entry.Manager) {
			writers = append(writers, entry.Manager)
		}
	}
	var applied metav1.TypeMeta
	if len(writers) == 0 &&
		json.Unmarshal([]byte(object.Annotations[corev1.LastAppliedConfigAnnotation]), &applied) == nil &&
		applied.APIVersion == apiVersion {
		return []string{"kubectl apply"}
	}
	return writers
}

// isControlPlaneManager reports whether a field manager is upgraded along with the control plane.
func isControlPlaneManager(name string) bool {
	own := []string{
		"kube-apiserver", "kube-controller-manager", "kube-scheduler",
		"kubernetes-service-cidr-controller", "service-cidr-controller", "eks", "eks-internal",
	}
	return slices.Contains(own, name) || strings.HasPrefix(name, "api-priority-and-fairness-")
}

// releaseReader returns what a check needs to report that it could not read a storage backend.
func releaseReader(storage helm.Storage) check {
	c := check{permissions: fmt.Sprintf("to list and get %s in every namespace, where Helm keeps releases", storage)}
	if storage == helm.InSecrets {
		c.deferredMessage = "this worker may not read Secrets, so Helm's releases are still to be checked for " +
			"removed APIs, which a real run does before its first change"
	}
	return c
}
