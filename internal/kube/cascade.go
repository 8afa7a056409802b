package kube

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Deletions returns an object's own deletion, followed by everything that Kubernetes would delete with it. Stateless
// objects that churn, such as a Deployment's pods, are left out.
func (c *Client) Deletions(ctx context.Context, live *Object) ([]api.Deletion, error) {
	return c.DeletionsOfAll(ctx, []*Object{live})
}

// DeletionsOfAll concatenates the Deletions of objects that are deleted together, and adds the dependents that are
// deleted only with the last of their owners. Each object's list is complete, so an object may appear twice.
func (c *Client) DeletionsOfAll(ctx context.Context, objects []*Object) ([]api.Deletion, error) {
	walk := c.newCascade()
	for _, object := range objects {
		root := objectInfoOf(object.GroupVersionKind(), object)
		walk.fetched[root.uid] = object
		walk.root = len(walk.deletions)
		walk.visited = sets.New[types.UID]()
		if err := walk.add(ctx, root, ""); err != nil {
			return nil, err
		}
	}
	return walk.deletions, nil
}

// cascade walks from some root objects to everything that is deleted with them.
type cascade struct {
	client    *Client
	deletions []api.Deletion
	// root is the index in deletions of the root that is being walked.
	root int
	// visited has the objects reached from the current root, and toDelete those reached from any root.
	visited, toDelete sets.Set[types.UID]
	fetched           map[types.UID]*Object
	indexes           map[string]ownerIndex
}

func (c *Client) newCascade() *cascade {
	return &cascade{
		client: c, visited: sets.New[types.UID](), toDelete: sets.New[types.UID](),
		fetched: map[types.UID]*Object{}, indexes: map[string]ownerIndex{},
	}
}

func (w *cascade) rootName() string { return w.deletions[w.root].String() }

func (w *cascade) record(info objectInfo, via string) {
	w.visited.Insert(info.uid)
	w.toDelete.Insert(info.uid)
	w.deletions = append(w.deletions, api.Deletion{ResourceRef: info.guardRef(), Via: via, Data: dataReason(info)})
}

// add records an object's deletion, and then those that it causes.
func (w *cascade) add(ctx context.Context, info objectInfo, via string) error {
	position := len(w.deletions)
	w.record(info, via)
	index, err := w.loadOwnerIndex(ctx, info.Namespace)
	if err != nil {
		return err
	}
	if err := w.followKind(ctx, info, position); err != nil {
		return err
	}
	for _, dependent := range index.dependents[info.uid] {
		if KindOf(dependent.ObjectRef) == nodeClaimKind {
			// NodeClaims churn, so their NodePool is marked instead.
			w.markData(position, "its nodes are terminated with it")
		}
		if err := w.addDependent(ctx, dependent, index); err != nil {
			return err
		}
	}
	// An aggregated API that is down does not matter to a built-in object such as a ConfigMap, but may hide what an
	// operator created for a custom resource.
	unlisted := slices.DeleteFunc(slices.Clone(index.unlisted), func(kind schema.GroupKind) bool {
		return !IsCustom(info.ObjectRef) && isCustomGroup(kind.Group) && !snapshotKinds.Has(kind)
	})
	w.markUnlisted(w.root, unlisted)
	return nil
}

// addCascaded adds an object that is deleted with the root, unless it churns or has been visited.
func (w *cascade) addCascaded(ctx context.Context, info objectInfo) error {
	if w.visited.Has(info.uid) || info.churns() {
		return nil
	}
	return w.add(ctx, info, w.rootName())
}

// addDependent adds a dependent if the garbage collector would delete it, which is once all of its owners are gone.
func (w *cascade) addDependent(ctx context.Context, dependent objectInfo, index ownerIndex) error {
	if w.visited.Has(dependent.uid) {
		return nil
	}
	for _, reference := range dependent.owners {
		if w.toDelete.Has(reference.UID) {
			continue
		}
		owner, err := w.client.Get(ctx, api.ObjectRef{
			APIVersion: reference.APIVersion, Kind: reference.Kind, Namespace: dependent.Namespace,
			Name: reference.Name,
		})
		if err != nil || owner != nil && owner.GetUID() == reference.UID && owner.GetDeletionTimestamp() == nil {
			return err
		}
	}
	if !dependent.churns() {
		return w.addCascaded(ctx, dependent)
	}
	// Its dependents churn with it, except for claims, such as one owned by a CronJob's Job.
	w.visited.Insert(dependent.uid)
	w.toDelete.Insert(dependent.uid)
	for _, owned := range index.dependents[dependent.uid] {
		if KindOf(owned.ObjectRef) != claimKind {
			continue
		}
		if err := w.addDependent(ctx, owned, index); err != nil {
			return err
		}
	}
	return nil
}

func (w *cascade) loadOwnerIndex(ctx context.Context, namespace string) (ownerIndex, error) {
	for _, scope := range []string{namespace, ""} {
		if index, ok := w.indexes[scope]; ok {
			return index, nil
		}
	}
	index, err := w.client.getOwnerIndex(ctx, namespace)
	w.indexes[namespace] = index
	return index, err
}

// followKind adds what is deleted by a rule of the object's kind, and not through owner references.
func (w *cascade) followKind(ctx context.Context, info objectInfo, position int) error {
	var follow func(context.Context, *Object, int) error
	switch kind := KindOf(info.ObjectRef); {
	case kind == namespaceKind:
		follow = w.followNamespace
	case kind == crdKind, kind == xrdKind:
		follow = w.followDefinition
	case kind == statefulSetKind:
		follow = w.followStatefulSet
	case kind == claimKind:
		follow = w.followClaim
	case snapshotKinds.Has(kind):
		follow = w.followSnapshot
	default:
		return nil
	}
	if object := w.fetched[info.uid]; object != nil {
		return follow(ctx, object, position)
	}
	object, err := w.client.Get(ctx, info.ObjectRef)
	if err != nil || object == nil {
		return err
	}
	return follow(ctx, object, position)
}

func (w *cascade) followNamespace(ctx context.Context, namespace *Object, position int) error {
	found, err := w.client.listStored(ctx, namespace.GetName(), func(info objectInfo) bool { return !info.churns() })
	if err != nil {
		return err
	}
	return w.addContents(ctx, found, position)
}

func (w *cascade) followDefinition(ctx context.Context, definition *Object, position int) error {
	found, err := w.client.listMetadata(ctx, DefinitionsIn(definition), "", func(objectInfo) bool { return true })
	if err != nil {
		return err
	}
	if slices.ContainsFunc(found.objects, objectInfo.churns) {
		w.markData(position, "it still has objects")
	}
	return w.addContents(ctx, found, position)
}

// addContents adds the contents of a Namespace, CRD or XRD, and marks it as holding data if it has any.
func (w *cascade) addContents(ctx context.Context, found listResult, position int) error {
	w.markUnlisted(position, found.unlisted)
	var contents []api.ResourceRef
	for _, info := range found.objects {
		if !info.churns() {
			contents = append(contents, info.guardRef())
		}
	}
	if len(contents) > 0 {
		w.markData(position, guard.DescribeContents(contents))
	}
	for _, info := range found.objects {
		if err := w.addCascaded(ctx, info); err != nil {
			return err
		}
	}
	return nil
}

// followStatefulSet adds the claims that its retention policy deletes. It finds them by name, since their
// ownerReferences may lag behind a change of policy.
func (w *cascade) followStatefulSet(ctx context.Context, set *Object, _ int) error {
	if stringAt(set, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") != "Delete" {
		return nil
	}
	return w.addClaims(ctx, set.GetNamespace(), claimNames(set))
}

func (w *cascade) addClaims(ctx context.Context, namespace string, names sets.Set[string]) error {
	for _, name := range sets.List(names) {
		claim, err := w.client.Get(ctx, api.ObjectRef{
			APIVersion: "v1", Kind: claimKind.Kind, Namespace: namespace, Name: name,
		})
		if err != nil {
			return err
		}
		if claim == nil {
			continue
		}
		w.fetched[claim.GetUID()] = claim
		if err := w.addCascaded(ctx, objectInfoOf(claim.GroupVersionKind(), claim)); err != nil {
			return err
		}
	}
	return nil
}

func (w *cascade) followClaim(ctx context.Context, claim *Object, _ int) error {
	ref := api.ObjectRef{APIVersion: "v1", Kind: volumeKind.Kind, Name: stringAt(claim, "spec", "volumeName")}
	return w.addBound(ctx, ref, func(volume *Object) bool {
		return stringAt(volume, "spec", "claimRef", "uid") == string(claim.GetUID()) && reclaimDeletesData(volume)
	})
}

func reclaimDeletesData(volume *Object) bool {
	return stringAt(volume, "spec", "persistentVolumeReclaimPolicy") != string(corev1.PersistentVolumeReclaimRetain)
}

func (w *cascade) followSnapshot(ctx context.Context, snapshot *Object, _ int) error {
	ref := api.ObjectRef{APIVersion: snapshot.GetAPIVersion(), Kind: snapshot.GetKind() + "Content"}
	ref.Name = stringAt(snapshot, "status", "bound"+ref.Kind+"Name")
	return w.addBound(ctx, ref, func(content *Object) bool {
		return stringAt(content, "spec", "deletionPolicy") == "Delete"
	})
}

// addBound adds the volume or snapshot content that is bound to a claim or snapshot, if its policy deletes it too.
func (w *cascade) addBound(ctx context.Context, ref api.ObjectRef, isDeleted func(*Object) bool) error {
	if ref.Name == "" {
		return nil
	}
	bound, err := w.client.Get(ctx, ref)
	if err != nil || bound == nil || w.visited.Has(bound.GetUID()) || !isDeleted(bound) {
		return err
	}
	w.record(objectInfoOf(bound.GroupVersionKind(), bound), w.rootName())
	return nil
}

// dataReason says why an object holds data, going by its kind and finalizers alone. It is empty if it holds none.
func dataReason(info objectInfo) string {
	switch kind := KindOf(info.ObjectRef); {
	case kind == claimKind:
		return "it is a claim on a volume"
	case kind == volumeKind:
		return "it is a volume"
	case snapshotKinds.Has(kind), snapshotContentKinds.Has(kind):
		return "it is a snapshot of a volume"
	case kind == xrdKind, !isCustomGroup(kind.Group):
		return "" // An XRD always has finalizers, and holds data only if it has contents.
	}
	for _, finalizer := range info.finalizers {
		if finalizer != metav1.FinalizerDeleteDependents && finalizer != metav1.FinalizerOrphanDependents {
			return "its controller will act on the delete (finalizer " + finalizer + ")"
		}
	}
	return ""
}

// markData marks a deletion as losing data. An earlier reason is kept.
func (w *cascade) markData(position int, reason string) {
	w.deletions[position].Data = cmp.Or(w.deletions[position].Data, reason)
}

// markUnlisted marks a deletion as losing data if some kinds could not be listed, so that they are not taken to be
// empty.
func (w *cascade) markUnlisted(position int, kinds []schema.GroupKind) {
	names := sets.New[string]()
	for _, kind := range kinds {
		names.Insert(nameOfUnlisted(kind))
	}
	if len(names) > 0 {
		w.markData(position,
			"its dependents are not fully known, since "+text.JoinFirst(sets.List(names), 3)+" could not be listed")
	}
}
