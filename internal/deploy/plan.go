package deploy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Plan returns what applying an item would change. It only reads and dry-runs.
func (d Deployer) Plan(ctx context.Context, request Request) (apply.ItemPlan, error) {
	item, err := d.load(ctx, request)
	if err != nil {
		return apply.ItemPlan{}, err
	}
	b := &planBuilder{
		ItemPlan: apply.ItemPlan{
			Item: request.Item(), ID: inventory.IDOf(request.AnyItem), Content: item.contentDigest(),
		}, redact: d.Secrets.Redact,
	}
	old := inventory.Record{ID: b.ID}
	if d.Kube != nil {
		old, err = inventory.NewStore(d.Kube).Get(ctx, b.ID)
		if err != nil {
			return b.ItemPlan, err
		}
	}
	record, err := item.buildPlan(ctx, b, old)
	if err != nil {
		return b.ItemPlan, err
	}
	record = withItemFields(record, request.AnyItem, true)
	if len(b.fields) == 0 && !inventory.IsUpToDate(old, record) {
		b.fields = []api.FieldChange{{Path: "inventory record", To: "updated once the item is ready"}}
	}
	if len(b.fields) > 0 {
		ShowUnknownVPC(b.fields)
		b.Change = new(summarize(b.change, b.fields, b.objects, request.MaxFields))
		b.Changed = apply.ChangedObjects(b.fields)
	}
	b.setObjects(old, request)
	b.Deletes = b.deletes
	return b.ItemPlan, nil
}

// planBuilder collects the parts of an ItemPlan.
type planBuilder struct {
	apply.ItemPlan
	change api.Change
	fields []api.FieldChange
	// objects are all of the item's objects, and deletes is what applying the item deletes.
	objects []api.ObjectRef
	deletes []api.Deletion
	redact  func(string) string
}

// maxFindings limits an item's findings of one severity. Further ones nearly always repeat the same mistake.
const maxFindings = 3

func (b *planBuilder) addFinding(to *[]api.Finding, severity api.Severity, check, object, fix string, cause any) {
	others := slices.DeleteFunc(slices.Clone(*to), func(f api.Finding) bool { return f.Severity != severity })
	if len(others) < maxFindings {
		*to = append(*to, api.Finding{
			Check: check, Severity: severity, Object: object, Fix: fix,
			Message: text.Truncate(b.redact(fmt.Sprint(cause)), 600),
		})
	}
}

func (b *planBuilder) addBlocker(check, object, fix string, cause any) {
	b.addFinding(&b.Findings, api.SeverityBlocker, check, object, fix, cause)
}

func (b *planBuilder) addWarning(check, object, fix string, cause any) {
	b.addFinding(&b.Findings, api.SeverityWarning, check, object, fix, cause)
}

// addConditionalBlocker adds a blocker that is lifted if an item that this one depends on changes first.
func (b *planBuilder) addConditionalBlocker(check, object, fix string, cause any) {
	b.addFinding(&b.ConditionalBlockers, api.SeverityBlocker, check, object, fix, cause)
}

// addVersionBlocker adds a blocker that is lifted if the cluster is upgraded before the item is applied.
func (b *planBuilder) addVersionBlocker(check, object, fix string, cause any) {
	b.addFinding(&b.VersionBlockers, api.SeverityBlocker, check, object, fix, cause)
}

// setObjects records the objects that the item has and the Namespaces that it needs, so that the planner lets no other
// action delete them.
func (b *planBuilder) setObjects(old inventory.Record, request Request) {
	namespaces := sets.New[string]()
	if request.Release != nil {
		namespaces.Insert(request.Release.Namespace)
	}
	had := sets.New(old.Objects...)
	b.Names = map[string]string{}
	for _, ref := range b.objects {
		key := guard.Key(plan.RefOf(ref))
		b.Objects = append(b.Objects, key)
		namespaces.Insert(ref.Namespace)
		if b.Change != nil && (!had.Has(ref) || b.showsChangeTo(ref)) &&
			len(b.Names) < objectsPerField*request.MaxFields {
			b.Names[key] = ref.String()
		}
	}
	for _, name := range sets.List(namespaces.Delete("")) {
		b.Needs = append(b.Needs, apply.NamespaceKey(name))
	}
}

// showsChangeTo reports whether the plan shows a changed field of the object.
func (b *planBuilder) showsChangeTo(ref api.ObjectRef) bool {
	prefix := ref.String()
	return slices.ContainsFunc(b.Change.Fields, func(field api.FieldChange) bool {
		return strings.HasPrefix(field.Path, prefix)
	})
}
