package items

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// Plan returns what applying an item would change. It only reads and dry-runs.
func (d Work) Plan(ctx context.Context, request Request) (plan.ItemPlan, error) {
	item, err := d.open(ctx, request)
	if err != nil {
		return plan.ItemPlan{}, err
	}
	r := &report{ItemPlan: plan.ItemPlan{Item: request.Item(), ID: inventory.IDOf(request.AnyItem), Content: item.content()}, redact: d.Secrets.Redact}
	old := inventory.Record{ID: r.ID}
	if d.Kube != nil {
		old, err = inventory.In(d.Kube).Get(ctx, r.ID)
		if err != nil {
			return r.ItemPlan, err
		}
	}
	record, err := item.survey(ctx, r, old)
	if err != nil {
		return r.ItemPlan, err
	}
	record = filed(record, request.AnyItem, true)
	if len(r.fields) == 0 && !inventory.Same(old, record) {
		r.fields = []plan.Field{{Path: "inventory record", To: "up to date, once the item is seen to be ready"}}
	}
	if len(r.fields) > 0 {
		r.Change = new(fold(r.change, r.fields, r.objects, request.MaxFields))
		r.Changed = plan.ChangedObjects(r.fields)
	}
	r.listObjects(old, request)
	r.Deletes = r.deletes
	return r.ItemPlan, nil
}

// planBuilder collects the parts of an ItemPlan.
type report struct {
	plan.ItemPlan
	change plan.Change
	fields []plan.Field
	// objects are all of the item's objects, and deletes is what applying the item deletes.
	objects []spec.ObjectRef
	deletes []guard.Deletion
	redact  func(string) string
}

// maxFindings limits an item's findings of one severity. Further ones nearly always repeat the same mistake.
const maxFindings = 3

func (r *report) add(to *[]plan.Finding, severity plan.Severity, check, object, fix string, cause any) {
	others := slices.DeleteFunc(slices.Clone(*to), func(f plan.Finding) bool { return f.Severity != severity })
	if len(others) < maxFindings {
		*to = append(*to, plan.Finding{Check: check, Severity: severity, Object: object, Fix: fix, Message: text.Clip(r.redact(fmt.Sprint(cause)), 600)})
	}
}

func (r *report) block(check, object, fix string, cause any) {
	r.add(&r.Findings, plan.Blocker, check, object, fix, cause)
}

func (r *report) warn(check, object, fix string, cause any) {
	r.add(&r.Findings, plan.Warning, check, object, fix, cause)
}

// addConditionalBlocker adds a blocker that is lifted if an item that this one depends on changes first.
func (r *report) doubt(check, object, fix string, cause any) {
	r.add(&r.Doubts, plan.Blocker, check, object, fix, cause)
}

// addVersionBlocker adds a blocker that is lifted if the cluster is upgraded before the item is applied.
func (r *report) versionDoubt(check, object, fix string, cause any) {
	r.add(&r.VersionDoubts, plan.Blocker, check, object, fix, cause)
}

// setObjects records the objects that the item has and the Namespaces that it needs, so that the planner lets no other
// action delete them.
func (r *report) listObjects(old inventory.Record, request Request) {
	namespaces := sets.New[string]()
	if request.Release != nil {
		namespaces.Insert(request.Release.Namespace)
	}
	had := sets.New(old.Objects...)
	r.Names = map[string]string{}
	for _, ref := range r.objects {
		key := plan.RefOf(ref).Key()
		r.Objects = append(r.Objects, key)
		namespaces.Insert(ref.Namespace)
		if r.Change != nil && (!had.Has(ref) || r.changes(ref)) && len(r.Names) < objectsPerField*request.MaxFields {
			r.Names[key] = ref.String()
		}
	}
	for _, name := range sets.List(namespaces.Delete("")) {
		r.Needs = append(r.Needs, plan.NamespaceKey(name))
	}
}

// showsChangeTo reports whether the plan shows a changed field of the object.
func (r *report) changes(ref spec.ObjectRef) bool {
	prefix := ref.String()
	return slices.ContainsFunc(r.Change.Fields, func(field plan.Field) bool { return strings.HasPrefix(field.Path, prefix) })
}
