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
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// Deletions returns an object's own deletion, and then all that Kubernetes would delete with it.
// Stateless things that churn, such as a Deployment's pods, are left out.
func (c *Client) Deletions(ctx context.Context, live *Object) ([]guard.Deletion, error) {
	return c.DeletionsOfAll(ctx, []*Object{live})
}

// DeletionsOfAll joins the Deletions of objects that go together, and adds what goes only with the last of its owners.
// Each object's list is whole, so a thing may be in several.
func (c *Client) DeletionsOfAll(ctx context.Context, objects []*Object) ([]guard.Deletion, error) {
	walk := c.newCascade()
	for _, object := range objects {
		root := memberOf(object.GroupVersionKind(), object)
		walk.read[root.uid] = object
		walk.root = len(walk.deletions)
		walk.listed = sets.New[types.UID]()
		if err := walk.add(ctx, root, ""); err != nil {
			return nil, err
		}
	}
	return walk.deletions, nil
}

// cascade is one walk from some objects to all that goes with them.
type cascade struct {
	client    *Client
	deletions []guard.Deletion
	// root is the place in deletions of the delete that is being followed.
	root int
	// listed is what that delete reaches, and going is what any of them does.
	listed, going sets.Set[types.UID]
	read          map[types.UID]*Object
	indexes       map[string]ownerIndex
}

func (c *Client) newCascade() *cascade {
	return &cascade{
		client: c, listed: sets.New[types.UID](), going: sets.New[types.UID](),
		read: map[types.UID]*Object{}, indexes: map[string]ownerIndex{},
	}
}

func (w *cascade) via() string { return w.deletions[w.root].String() }

func (w *cascade) list(m member, via string) {
	w.listed.Insert(m.uid)
	w.going.Insert(m.uid)
	w.deletions = append(w.deletions, guard.Deletion{Ref: m.guardRef(), Via: via, Data: dataIn(m)})
}

// add lists a deletion, and follows it.
func (w *cascade) add(ctx context.Context, m member, via string) error {
	place := len(w.deletions)
	w.list(m, via)
	index, err := w.indexFor(ctx, m.Namespace)
	if err != nil {
		return err
	}
	if err := w.followKind(ctx, m, place); err != nil {
		return err
	}
	for _, dependent := range index.dependents[m.uid] {
		if KindOf(dependent.ObjectRef) == nodeClaimKind {
			w.holdsData(place, "its nodes are terminated with it") // They churn, so their pool stands for them.
		}
		if err := w.collect(ctx, dependent, index); err != nil {
			return err
		}
	}
	// An add-on's API that is down says nothing of a ConfigMap, but may hide what an operator made for its resource.
	unlisted := slices.DeleteFunc(slices.Clone(index.unlisted), func(kind schema.GroupKind) bool {
		return !IsCustom(m.ObjectRef) && IsCustomGroup(kind.Group) && !snapshotKinds.Has(kind)
	})
	w.noteUnlisted(w.root, unlisted)
	return nil
}

// takeAlong adds something that the root's delete reaches.
func (w *cascade) takeAlong(ctx context.Context, m member) error {
	if w.listed.Has(m.uid) || m.churns() {
		return nil
	}
	return w.add(ctx, m, w.via())
}

// collect does as the garbage collector does: a dependent stays for as long as any of its owners does.
func (w *cascade) collect(ctx context.Context, dependent member, index ownerIndex) error {
	if w.listed.Has(dependent.uid) {
		return nil
	}
	for _, reference := range dependent.owners {
		if w.going.Has(reference.UID) {
			continue
		}
		owner, err := w.client.Get(ctx, spec.ObjectRef{
			APIVersion: reference.APIVersion, Kind: reference.Kind, Namespace: dependent.Namespace, Name: reference.Name,
		})
		if err != nil || owner != nil && owner.GetUID() == reference.UID && owner.GetDeletionTimestamp() == nil {
			return err
		}
	}
	if !dependent.churns() {
		return w.takeAlong(ctx, dependent)
	}
	// What it owns churns with it, but for a claim, such as one of a CronJob's Job.
	w.listed.Insert(dependent.uid)
	w.going.Insert(dependent.uid)
	for _, owned := range index.dependents[dependent.uid] {
		if KindOf(owned.ObjectRef) != claimKind {
			continue
		}
		if err := w.collect(ctx, owned, index); err != nil {
			return err
		}
	}
	return nil
}

func (w *cascade) indexFor(ctx context.Context, namespace string) (ownerIndex, error) {
	for _, scope := range []string{namespace, ""} {
		if index, ok := w.indexes[scope]; ok {
			return index, nil
		}
	}
	index, err := w.client.ownerIndex(ctx, namespace)
	w.indexes[namespace] = index
	return index, err
}

// followKind adds what goes by a rule of the object's own kind.
func (w *cascade) followKind(ctx context.Context, m member, place int) error {
	var follow func(context.Context, *Object, int) error
	switch kind := KindOf(m.ObjectRef); {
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
	if object := w.read[m.uid]; object != nil {
		return follow(ctx, object, place)
	}
	object, err := w.client.Get(ctx, m.ObjectRef)
	if err != nil || object == nil {
		return err
	}
	return follow(ctx, object, place)
}

func (w *cascade) followNamespace(ctx context.Context, namespace *Object, place int) error {
	found, err := w.client.listStored(ctx, namespace.GetName(), func(m member) bool { return !m.churns() })
	if err != nil {
		return err
	}
	return w.addContents(ctx, found, place)
}

func (w *cascade) followDefinition(ctx context.Context, definition *Object, place int) error {
	found, err := w.client.list(ctx, DefinitionsIn(definition), "", func(member) bool { return true })
	if err != nil {
		return err
	}
	if slices.ContainsFunc(found.members, member.churns) {
		w.holdsData(place, "it still has objects")
	}
	return w.addContents(ctx, found, place)
}

// addContents takes along what a Namespace or definition holds, which is then data.
func (w *cascade) addContents(ctx context.Context, found listing, place int) error {
	w.noteUnlisted(place, found.unlisted)
	var held []guard.Ref
	for _, m := range found.members {
		if !m.churns() {
			held = append(held, m.guardRef())
		}
	}
	if len(held) > 0 {
		w.holdsData(place, guard.StillHolds(held))
	}
	for _, m := range found.members {
		if err := w.takeAlong(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

// followStatefulSet goes by the claims' names too, since their ownerReferences may lag a change of policy.
func (w *cascade) followStatefulSet(ctx context.Context, set *Object, _ int) error {
	if textAt(set, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") != "Delete" {
		return nil
	}
	return w.addClaims(ctx, set.GetNamespace(), claimNames(set))
}

func (w *cascade) addClaims(ctx context.Context, namespace string, names sets.Set[string]) error {
	for _, name := range sets.List(names) {
		claim, err := w.client.Get(ctx, spec.ObjectRef{APIVersion: "v1", Kind: claimKind.Kind, Namespace: namespace, Name: name})
		if err != nil {
			return err
		}
		if claim == nil {
			continue
		}
		w.read[claim.GetUID()] = claim
		if err := w.takeAlong(ctx, memberOf(claim.GroupVersionKind(), claim)); err != nil {
			return err
		}
	}
	return nil
}

func (w *cascade) followClaim(ctx context.Context, claim *Object, _ int) error {
	ref := spec.ObjectRef{APIVersion: "v1", Kind: volumeKind.Kind, Name: textAt(claim, "spec", "volumeName")}
	return w.addBound(ctx, ref, func(volume *Object) bool {
		return textAt(volume, "spec", "claimRef", "uid") == string(claim.GetUID()) && reclaimDestroys(volume)
	})
}

func reclaimDestroys(volume *Object) bool {
	return textAt(volume, "spec", "persistentVolumeReclaimPolicy") != string(corev1.PersistentVolumeReclaimRetain)
}

func (w *cascade) followSnapshot(ctx context.Context, snapshot *Object, _ int) error {
	ref := spec.ObjectRef{APIVersion: snapshot.GetAPIVersion(), Kind: snapshot.GetKind() + "Content"}
	ref.Name = textAt(snapshot, "status", "bound"+ref.Kind+"Name")
	return w.addBound(ctx, ref, func(content *Object) bool { return textAt(content, "spec", "deletionPolicy") == "Delete" })
}

// addBound adds the volume or snapshot content that is bound to something, if its policy is to go too.
func (w *cascade) addBound(ctx context.Context, ref spec.ObjectRef, goes func(*Object) bool) error {
	if ref.Name == "" {
		return nil
	}
	bound, err := w.client.Get(ctx, ref)
	if err != nil || bound == nil || w.listed.Has(bound.GetUID()) || !goes(bound) {
		return err
	}
	w.list(memberOf(bound.GroupVersionKind(), bound), w.via())
	return nil
}

// dataIn says why an object holds data, whatever its contents. It is empty if it does not.
func dataIn(m member) string {
	switch kind := KindOf(m.ObjectRef); {
	case kind == claimKind:
		return "it is a claim on a volume"
	case kind == volumeKind:
		return "it is a volume"
	case snapshotKinds.Has(kind), snapshotContentKinds.Has(kind):
		return "it is a snapshot of a volume"
	case kind == xrdKind, !IsCustomGroup(kind.Group):
		return "" // An XRD always has finalizers, and is data only by its contents.
	}
	for _, finalizer := range m.finalizers {
		if finalizer != metav1.FinalizerDeleteDependents && finalizer != metav1.FinalizerOrphanDependents {
			return "its controller will act on the delete (finalizer " + finalizer + ")"
		}
	}
	return ""
}

// holdsData gives a deletion a reason, unless it has one.
func (w *cascade) holdsData(place int, reason string) {
	w.deletions[place].Data = cmp.Or(w.deletions[place].Data, reason)
}

// noteUnlisted keeps what could not be listed from passing for empty.
func (w *cascade) noteUnlisted(place int, kinds []schema.GroupKind) {
	names := sets.New[string]()
	for _, kind := range kinds {
		names.Insert(nameOfUnlisted(kind))
	}
	if len(names) > 0 {
		w.holdsData(place, "what goes with it is not known in full, since "+text.Some(sets.List(names), 3)+" could not be listed")
	}
}
