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

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// member is what a cascade needs to know of an object that it may reach.
type member struct {
	spec.ObjectRef
	uid        types.UID
	owners     []metav1.OwnerReference
	finalizers []string
	deleted    bool
}

func (m member) guardRef() guard.Ref {
	return guard.Ref{Group: KindOf(m.ObjectRef).Group, Kind: m.Kind, Namespace: m.Namespace, Name: m.Name}
}

func memberOf(kind schema.GroupVersionKind, object metav1.Object) member {
	m := member{uid: object.GetUID(), owners: object.GetOwnerReferences(), finalizers: object.GetFinalizers()}
	m.APIVersion, m.Kind = kind.ToAPIVersionAndKind()
	m.Namespace = object.GetNamespace()
	m.Name = object.GetName()
	m.deleted = object.GetDeletionTimestamp() != nil
	// A token goes with its ServiceAccount, which it names only in annotations.
	if account := object.GetAnnotations()[corev1.ServiceAccountUIDKey]; account != "" && m.IsSecret() && len(m.owners) == 0 {
		name := object.GetAnnotations()[corev1.ServiceAccountNameKey]
		m.owners = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ServiceAccount", Name: name, UID: types.UID(account)}}
	}
	return m
}

var (
	// churningKinds come and go by themselves, and hold nothing that is not made again.
	churningKinds = sets.New("Event", "Event.events.k8s.io", "Endpoints", "EndpointSlice.discovery.k8s.io",
		"Lease.coordination.k8s.io", "ControllerRevision.apps", "CSIStorageCapacity.storage.k8s.io",
		"PolicyEndpoint.networking.k8s.aws", "Node")
	// reportGroups have a policy engine's or a scanner's report on each object.
	reportGroups = sets.New("wgpolicyk8s.io", "openreports.io", "reports.kyverno.io", "aquasecurity.github.io")
	// replicaKinds churn where a controller owns them.
	replicaKinds = sets.New("Pod", "ReplicaSet.apps", "Job.batch", nodeClaimKind.String(),
		"CertificateRequest.cert-manager.io", "Order.acme.cert-manager.io", "Challenge.acme.cert-manager.io",
		"EphemeralRunner.actions.github.com", "EphemeralRunnerSet.actions.github.com", "TaskRun.tekton.dev",
		"AnalysisRun.argoproj.io", "Experiment.argoproj.io", "Workflow.argoproj.io")
	// inEveryNamespace are put there by Kubernetes or a service mesh.
	inEveryNamespace = sets.New("ServiceAccount/default", "ConfigMap/kube-root-ca.crt", "ConfigMap/istio-ca-root-cert",
		"ConfigMap/istio-ca-crl")
)

func kindChurns(kind schema.GroupKind) bool {
	return churningKinds.Has(kind.String()) || reportGroups.Has(kind.Group)
}

// churns is true of what a cascade leaves out, so that the same cluster gives the same plan a minute later.
func (m member) churns() bool {
	kind := KindOf(m.ObjectRef)
	return kindChurns(kind) || inEveryNamespace.Has(kind.String()+"/"+m.Name) ||
		slices.ContainsFunc(m.owners, func(owner metav1.OwnerReference) bool {
			controlled := owner.Controller != nil && *owner.Controller || kind == nodeClaimKind
			ephemeral := owner.APIVersion == "v1" && owner.Kind == "Pod" && (controlled || kind != claimKind)
			return ephemeral || controlled && replicaKinds.Has(kind.String())
		})
}

// listing is the objects of some kinds.
type listing struct {
	members []member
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
	places := map[schema.GroupKind]int{}
	for _, group := range groups {
		for _, version := range group.Versions {
			for _, resource := range resources[version.GroupVersion] {
				if strings.Contains(resource.Name, "/") || !sets.New(resource.Verbs...).HasAll("list", "delete") {
					continue
				}
				kind := schema.GroupKind{Group: group.Name, Kind: resource.Kind}
				if _, seen := places[kind]; !seen {
					places[kind] = len(kinds)
					kinds = append(kinds, Definition{GroupKind: kind, Plural: resource.Name, Namespaced: resource.Namespaced})
				}
				kinds[places[kind]].Versions = append(kinds[places[kind]].Versions, version.Version)
			}
		}
	}
	return kinds, down, nil
}

// listStored lists the stored kinds, less those that churn or are skipped, in one namespace or the whole cluster.
func (c *Client) listStored(ctx context.Context, namespace string, keep func(member) bool, skip ...string) (listing, error) {
	kinds, down, err := c.storedKinds()
	if err != nil {
		return listing{}, err
	}
	kinds = slices.DeleteFunc(kinds, func(kind Definition) bool {
		return namespace != "" && !kind.Namespaced || kindChurns(kind.GroupKind) || slices.Contains(skip, kind.String())
	})
	found, err := c.list(ctx, kinds, namespace, keep)
	found.unlisted = append(found.unlisted, down...)
	return found, err
}

const parallelLists = 8

// list reads only metadata, a page at a time, and holds only what it keeps.
func (c *Client) list(ctx context.Context, kinds []Definition, namespace string, keep func(member) bool) (listing, error) {
	client, err := metadata.NewForConfig(c.config)
	if err != nil {
		return listing{}, err
	}
	var found listing
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLists)
	for _, kind := range kinds {
		group.Go(func() error {
			members, err := listKind(ctx, client, kind, namespace, keep)
			mu.Lock()
			defer mu.Unlock()
			found.members = append(found.members, members...)
			if cannotBeListed(kind, err) {
				found.unlisted = append(found.unlisted, kind.GroupKind)
				return nil
			}
			return err
		})
	}
	err = group.Wait()
	slices.SortFunc(found.members, func(a, b member) int { return cmp.Compare(a.Key(), b.Key()) })
	return found, err
}

// listKind tries each version, since one of them can be listed while the kind's conversion webhook is down.
func listKind(ctx context.Context, client metadata.Interface, kind Definition, namespace string, keep func(member) bool) ([]member, error) {
	err := errNotServed
	for _, version := range kind.Versions {
		var members []member
		resource := client.Resource(schema.GroupVersionResource{Group: kind.Group, Version: version, Resource: kind.Plural})
		err = Each(ctx, resource.Namespace(namespace).List, metav1.ListOptions{}, func(object *metav1.PartialObjectMetadata) {
			if m := memberOf(kind.WithVersion(version), object); keep(m) {
				members = append(members, m)
			}
		})
		if !cannotBeListed(kind, err) {
			return members, UnlessAbsent(err) // Its CRD has just been deleted.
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
