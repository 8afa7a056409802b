// Package inventory records, inside the cluster, what eksflow has put there, so
// that it can be removed with neither the file nor an old history. Each record
// is its own ConfigMap in kube-system, so items that run side by side never conflict.
package inventory

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

const (
	// Format changes only with a migration in decode.
	Format  = 1
	label   = "eksflow.io/inventory"
	dataKey = "record.json"

	// AwsAuthID is the record of the mappings that eksflow added.
	AwsAuthID = "aws-auth"
)

// Record is written before the change that it describes, so that a change that
// lands without its reply is still known.
type Record struct {
	Format    int      `json:"format"`
	ID        string   `json:"id"`
	Name      string   `json:"name,omitempty"`
	DependsOn []string `json:"dependsOn,omitempty"`
	// Ready is set once the item has been applied in full and seen to be ready.
	Ready bool `json:"ready,omitempty"`

	Objects []spec.ObjectRef `json:"objects,omitempty"`
	// Dropped are objects that a manifest once had, until they are pruned.
	Dropped []spec.ObjectRef `json:"dropped,omitempty"`
	// Ran has a digest of each Job with a time to live that has succeeded, since the Job itself does not stay to show it.
	Ran      map[string]string `json:"ran,omitempty"`
	Patch    *Patch            `json:"patch,omitempty"`
	Release  *Release          `json:"release,omitempty"`
	Mappings []string          `json:"mappings,omitempty"`
}

// Summary is what a planner needs of a record.
func (r Record) Summary() plan.Recorded {
	onlyForgets := r.Patch != nil && !spec.Given(r.Patch.Restore) || r.Release != nil && r.Release.Adopted
	return plan.Recorded{ID: r.ID, Name: r.Name, DependsOn: r.DependsOn, Removal: r.removal(), OnlyForgets: onlyForgets}
}

// removal is the title of the step that takes the item away.
func (r Record) removal() string {
	switch {
	case r.Patch != nil && spec.Given(r.Patch.Restore):
		return fmt.Sprintf("Restore %s from patch %s", r.Patch.Target, r.Name)
	case r.Patch != nil:
		return fmt.Sprintf("Forget patch %s on %s, which has no restore", r.Name, r.Patch.Target)
	case r.Release != nil && r.Release.Adopted:
		return fmt.Sprintf("Forget release %s/%s, which eksflow did not install", r.Release.Namespace, r.Release.Name)
	case r.Release != nil:
		return fmt.Sprintf("Uninstall release %s/%s", r.Release.Namespace, r.Release.Name)
	}
	return "Delete the objects that manifest " + r.Name + " created"
}

// Patch is how to undo a patch. Secret references in it stay references.
type Patch struct {
	Target  spec.ObjectRef  `json:"target"`
	Type    spec.PatchType  `json:"type,omitempty"`
	Restore json.RawMessage `json:"restore,omitempty"`
}

// Release is a Helm release.
type Release struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Adopted is set if the release was there first. eksflow never uninstalls it.
	Adopted bool `json:"adopted,omitempty"`
}

// IDOf changes when an item comes to mean another release or another target, so that the old one shows as dropped.
func IDOf(item spec.AnyItem) string {
	switch {
	case item.Manifest != nil:
		return "manifest." + item.Manifest.Name
	case item.Patch != nil:
		sum := sha256.Sum256([]byte(item.Patch.Target.Key()))
		return fmt.Sprintf("patch.%s.%x", item.Patch.Name, sum[:4])
	}
	return ReleaseID(item.Release.Namespace, item.Release.HelmName())
}

// ReleaseID is the ID of a Helm release's record.
func ReleaseID(namespace, name string) string { return "release." + namespace + "." + name }

// Store reads and writes one cluster's records.
type Store struct {
	configMaps typedcorev1.ConfigMapInterface
}

// In opens a cluster's inventory.
func In(client *kube.Client) Store {
	return Store{client.Typed().CoreV1().ConfigMaps(metav1.NamespaceSystem)}
}

func nameOf(id string) string { return "eksflow." + id }

func decode(object *corev1.ConfigMap) (Record, error) {
	var record Record
	if err := json.Unmarshal([]byte(object.Data[dataKey]), &record); err != nil || record.Format < 1 {
		return record, problem.New(problem.Refused, "inventory record kube-system/%s is damaged; restore it, or delete it to have eksflow forget that item", object.Name)
	}
	if record.Format > Format {
		return record, problem.New(problem.Refused, "inventory record kube-system/%s was written by a newer eksflow; upgrade this worker", object.Name)
	}
	return record, nil
}

// Get returns a record whose Format is zero if there is none.
func (s Store) Get(ctx context.Context, id string) (Record, error) {
	object, err := s.configMaps.Get(ctx, nameOf(id), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return Record{ID: id}, nil
	}
	if err != nil {
		return Record{}, err
	}
	return decode(object)
}

// All returns every record, by ID.
func (s Store) All(ctx context.Context) ([]Record, error) {
	var records []Record
	var damage error
	err := kube.Each(ctx, s.configMaps.List, metav1.ListOptions{LabelSelector: label}, func(object *corev1.ConfigMap) {
		record, err := decode(object)
		records, damage = append(records, record), errors.Join(damage, err)
	})
	return records, errors.Join(err, damage)
}

// Same is true if Put would change nothing but the order of the objects.
func Same(a, b Record) bool {
	byKey := func(x, y spec.ObjectRef) int { return cmp.Compare(x.Key(), y.Key()) }
	a.Objects, b.Objects = slices.SortedFunc(slices.Values(a.Objects), byKey), slices.SortedFunc(slices.Values(b.Objects), byKey)
	return a.Format != 0 && encode(a) == encode(b)
}

func encode(record Record) string {
	record.Format = Format
	data, _ := json.Marshal(record) // Its one raw field came from valid JSON.
	return string(data)
}

// Put writes a record.
func (s Store) Put(ctx context.Context, record Record) error {
	object := applycorev1.ConfigMap(nameOf(record.ID), metav1.NamespaceSystem).
		WithLabels(map[string]string{label: "true"}).WithData(map[string]string{dataKey: encode(record)})
	_, err := s.configMaps.Apply(ctx, object, metav1.ApplyOptions{FieldManager: kube.FieldManager, Force: true})
	return err
}

// Delete forgets a record.
func (s Store) Delete(ctx context.Context, id string) error {
	return kube.UnlessAbsent(s.configMaps.Delete(ctx, nameOf(id), metav1.DeleteOptions{}))
}
