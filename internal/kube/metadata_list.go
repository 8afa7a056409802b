package kube

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"

	"github.com/eksflow/eksflow/workflows/api"
)

// objectInfo is the metadata that a cascade needs of an object.
type objectInfo struct {
	api.ObjectRef
	uid         types.UID
	owners      []metav1.OwnerReference
	finalizers  []string
	terminating bool
}

func (info objectInfo) guardRef() api.ResourceRef {
	return api.ResourceRef{
		Group: KindOf(info.ObjectRef).Group, Kind: info.Kind, Namespace: info.Namespace, Name: info.Name,
	}
}

func objectInfoOf(kind schema.GroupVersionKind, object metav1.Object) objectInfo {
	info := objectInfo{uid: object.GetUID(), owners: object.GetOwnerReferences(), finalizers: object.GetFinalizers()}
	info.APIVersion, info.Kind = kind.ToAPIVersionAndKind()
	info.Namespace = object.GetNamespace()
	info.Name = object.GetName()
	info.terminating = object.GetDeletionTimestamp() != nil
	// A token Secret is deleted with its ServiceAccount, which it names only in annotations.
	if account := object.GetAnnotations()[corev1.ServiceAccountUIDKey]; account != "" &&
		info.IsSecret() && len(info.owners) == 0 {
		name := object.GetAnnotations()[corev1.ServiceAccountNameKey]
		info.owners = []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "ServiceAccount", Name: name, UID: types.UID(account)},
		}
	}
	return info
}

var (
	// churningKinds are created and deleted automatically, and hold nothing that is not recreated.
	churningKinds = sets.New("Event", "Event.events.k8s.io", "Endpoints", "EndpointSlice.discovery.k8s.io",
		"Lease.coordination.k8s.io", "ControllerRevision.apps", "CSIStorageCapacity.storage.k8s.io",
		"PolicyEndpoint.networking.k8s.aws", "Node")
	// reportGroups are the API groups of the reports that policy engines and scanners write for each object.
	reportGroups = sets.New("wgpolicyk8s.io", "openreports.io", "reports.kyverno.io", "aquasecurity.github.io")
	// replicaKinds churn if a controller owns them.
	replicaKinds = sets.New("Pod", "ReplicaSet.apps", "Job.batch", nodeClaimKind.String(),
		"CertificateRequest.cert-manager.io", "Order.acme.cert-manager.io", "Challenge.acme.cert-manager.io",
		"EphemeralRunner.actions.github.com", "EphemeralRunnerSet.actions.github.com", "TaskRun.tekton.dev",
		"AnalysisRun.argoproj.io", "Experiment.argoproj.io", "Workflow.argoproj.io")
	// namespaceDefaults are the objects that Kubernetes or a service mesh puts in every namespace.
	namespaceDefaults = sets.New("ServiceAccount/default", "ConfigMap/kube-root-ca.crt", "ConfigMap/istio-ca-root-cert",
		"ConfigMap/istio-ca-crl")
)

func kindChurns(kind schema.GroupKind) bool {
	return churningKinds.Has(kind.String()) || reportGroups.Has(kind.Group)
}

// churns reports whether an object is created and deleted automatically. A cascade leaves such objects out, so that
// the same cluster gives the same plan a minute later.
func (info objectInfo) churns() bool {
	kind := KindOf(info.ObjectRef)
	return kindChurns(kind) || namespaceDefaults.Has(kind.String()+"/"+info.Name) ||
		slices.ContainsFunc(info.owners, func(owner metav1.OwnerReference) bool {
			controlled := owner.Controller != nil && *owner.Controller || kind == nodeClaimKind
			ephemeral := owner.APIVersion == "v1" && owner.Kind == "Pod" && (controlled || kind != claimKind)
			return ephemeral || controlled && replicaKinds.Has(kind.String())
		})
}

// listResult is the result of listing several kinds.
type listResult struct {
	objects []objectInfo
	// unlisted are the kinds that could not be listed. For an API that is down, only the group is known.
	unlisted []schema.GroupKind
}

// metricsGroup matches the aggregated APIs that store nothing, such as metrics.k8s.io and external.metrics.k8s.io.
var metricsGroup = regexp.MustCompile(`(^|\.)metrics\.`)

// storedKinds returns every kind whose objects can be listed and deleted, and the groups whose API is down.
func (c *Client) storedKinds() (kinds []Definition, down []schema.GroupKind, err error) {
	groups, lists, err := c.typed.Discovery().ServerGroupsAndResources()
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		for failed := range partial.Groups {
			if !metricsGroup.MatchString(failed.Group) {
				down = append(down, schema.GroupKind{Group: failed.Group})
			}
		}
	} else if err != nil {
		return nil, nil, err
	}
	resources := map[string][]metav1.APIResource{}
	for _, list := range lists {
		resources[list.GroupVersion] = list.APIResources
	}
	indexOf := map[schema.GroupKind]int{}
	for _, group := range groups {
		for _, version := range group.Versions {
			for _, resource := range resources[version.GroupVersion] {
				if strings.Contains(resource.Name, "/") || !sets.New(resource.Verbs...).HasAll("list", "delete") {
					continue
				}
				kind := schema.GroupKind{Group: group.Name, Kind: resource.Kind}
				if _, seen := indexOf[kind]; !seen {
					indexOf[kind] = len(kinds)
					kinds = append(kinds, Definition{
						GroupKind: kind, Plural: resource.Name, Namespaced: resource.Namespaced,
					})
				}
				kinds[indexOf[kind]].Versions = append(kinds[indexOf[kind]].Versions, version.Version)
			}
		}
	}
	return kinds, down, nil
}

// listStored lists the objects of every stored kind that does not churn and is not skipped, in one namespace or, for
// the empty one, in the whole cluster.
func (c *Client) listStored(
	ctx context.Context, namespace string, keep func(objectInfo) bool, skip ...string,
) (listResult, error) {
	kinds, down, err := c.storedKinds()
	if err != nil {
		return listResult{}, err
	}
	kinds = slices.DeleteFunc(kinds, func(kind Definition) bool {
		return namespace != "" && !kind.Namespaced || kindChurns(kind.GroupKind) || slices.Contains(skip, kind.String())
	})
	found, err := c.listMetadata(ctx, kinds, namespace, keep)
	found.unlisted = append(found.unlisted, down...)
	return found, err
}

const parallelLists = 8

// listMetadata lists the metadata of several kinds in parallel, a page at a time, and returns the objects that keep
// accepts.
func (c *Client) listMetadata(
	ctx context.Context, kinds []Definition, namespace string, keep func(objectInfo) bool,
) (listResult, error) {
	client, err := metadata.NewForConfig(c.config)
	if err != nil {
		return listResult{}, err
	}
	var found listResult
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLists)
	for _, kind := range kinds {
		group.Go(func() error {
			objects, err := listKind(ctx, client, kind, namespace, keep)
			mu.Lock()
			defer mu.Unlock()
			found.objects = append(found.objects, objects...)
			if isUnlistable(kind, err) {
				found.unlisted = append(found.unlisted, kind.GroupKind)
				return nil
			}
			return err
		})
	}
	err = group.Wait()
	slices.SortFunc(found.objects, func(a, b objectInfo) int { return cmp.Compare(a.Key(), b.Key()) })
	return found, err
}

// listKind lists one kind. It tries each version, since only the storage version can be listed while the kind's
// conversion webhook is down, and discovery does not say which that is.
func listKind(
	ctx context.Context, client metadata.Interface, kind Definition, namespace string, keep func(objectInfo) bool,
) ([]objectInfo, error) {
	err := errNotServed
	for _, version := range kind.Versions {
		var objects []objectInfo
		resource := client.Resource(schema.GroupVersionResource{
			Group: kind.Group, Version: version, Resource: kind.Plural,
		})
		err = Each(ctx, resource.Namespace(namespace).List, metav1.ListOptions{},
			func(object *metav1.PartialObjectMetadata) {
				if info := objectInfoOf(kind.WithVersion(version), object); keep(info) {
					objects = append(objects, info)
				}
			})
		if !isUnlistable(kind, err) {
			return objects, IgnoreNotFound(err) // NotFound means that its CRD has just been deleted.
		}
	}
	return nil, err
}

func nameOfUnlisted(kind schema.GroupKind) string {
	if kind.Kind == "" {
		return "API group " + kind.Group
	}
	return kind.String()
}
