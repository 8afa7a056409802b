// Package inventory records in the cluster what eksflow has applied there, so that it can be removed without the
// cluster file or a workflow history. Each record is its own ConfigMap in kube-system, so items that are applied in
// parallel never conflict.
package inventory

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	// Format is the version of the stored JSON. Change it only with a migration in decode.
	Format      = 1
	recordLabel = "eksflow.io/inventory"
	dataKey     = "record.json"

	// AWSAuthID is the ID of the record of the aws-auth mappings that eksflow added.
	AWSAuthID = "aws-auth"
)

// Record is what the inventory stores about one item. It is written before the change that it describes, so that a
// write whose reply is lost is still recorded.
type Record struct {
	Format    int      `json:"format"`
	ID        string   `json:"id"`
	Name      string   `json:"name,omitempty"`
	DependsOn []string `json:"dependsOn,omitempty"`
	// Ready is set once the item has been applied in full and seen to be ready.
	Ready bool `json:"ready,omitempty"`

	Objects []api.ObjectRef `json:"objects,omitempty"`
	// Dropped are objects that were removed from a manifest and have not been pruned yet.
	Dropped []api.ObjectRef `json:"dropped,omitempty"`
	// SucceededJobs has a digest of each Job with a TTL that has succeeded, since the Job itself is collected.
	SucceededJobs map[string]string `json:"ran,omitempty"`
	Patch         *Patch            `json:"patch,omitempty"`
	Release       *Release          `json:"release,omitempty"`
	Mappings      []string          `json:"mappings,omitempty"`
}

// Summary returns the part of a record that the planner needs.
func (r Record) Summary() plan.InventoryItem {
	inventoryOnly := r.Patch != nil && !spec.IsGiven(r.Patch.Restore) || r.Release != nil && r.Release.Adopted
	return plan.InventoryItem{
		ID: r.ID, Name: r.Name, DependsOn: r.DependsOn, RemovalTitle: r.removalTitle(), InventoryOnly: inventoryOnly,
	}
}

// removalTitle returns the title of the step that removes the item.
func (r Record) removalTitle() string {
	switch {
	case r.Patch != nil && spec.IsGiven(r.Patch.Restore):
		return fmt.Sprintf("Restore %s from patch %s", r.Patch.Target, r.Name)
	case r.Patch != nil:
		return fmt.Sprintf("Drop patch %s from the inventory only; it has no restore, so %s stays patched", r.Name,
			r.Patch.Target)
	case r.Release != nil && r.Release.Adopted:
		return fmt.Sprintf("Drop release %s/%s from the inventory only; it was adopted, so it stays installed",
			r.Release.Namespace, r.Release.Name)
	case r.Release != nil:
		return fmt.Sprintf("Uninstall release %s/%s", r.Release.Namespace, r.Release.Name)
	}
	return "Delete the objects that manifest " + r.Name + " created"
}

// Patch records how to undo a patch. Its secret references are stored unresolved.
type Patch struct {
	Target  api.ObjectRef   `json:"target"`
	Type    api.PatchType   `json:"type,omitempty"`
	Restore json.RawMessage `json:"restore,omitempty"`
}

// Release identifies a Helm release.
type Release struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Adopted is set if another client installed the release. eksflow then never uninstalls it.
	Adopted bool `json:"adopted,omitempty"`
}

// IDOf returns the ID of an item's record. The ID changes with a release's name or a patch's target, so that the old
// one shows as dropped.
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

// ReleaseID returns the ID of a Helm release's record.
func ReleaseID(namespace, name string) string { return "release." + namespace + "." + name }

func decode(object *corev1.ConfigMap) (Record, error) {
	var record Record
	if err := json.Unmarshal([]byte(object.Data[dataKey]), &record); err != nil || record.Format < 1 {
		return record, problem.New(problem.Refused,
			"inventory record kube-system/%s is damaged; restore it, or delete it to have eksflow forget that item",
			object.Name)
	}
	if record.Format > Format {
		return record, problem.New(problem.Refused,
			"inventory record kube-system/%s was written by a newer eksflow; upgrade this worker", object.Name)
	}
	return record, nil
}

// IsUpToDate reports whether stored exists and equals desired, ignoring the order of Objects.
func IsUpToDate(stored, desired Record) bool {
	byKey := func(x, y api.ObjectRef) int { return cmp.Compare(x.Key(), y.Key()) }
	stored.Objects = slices.SortedFunc(slices.Values(stored.Objects), byKey)
	desired.Objects = slices.SortedFunc(slices.Values(desired.Objects), byKey)
	return stored.Format != 0 && encode(stored) == encode(desired)
}

func encode(record Record) string {
	record.Format = Format
	data, _ := json.Marshal(record) // The only raw field came from valid JSON.
	return string(data)
}
