// Package items plans, applies and removes manifests, patches and releases.
package items

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/source"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// Work is one activity attempt on one item.
type Work struct {
	// Kube is nil for a plan that is made before there is a way into the cluster.
	Kube    *kube.Client
	AWS     *cloud.Session
	Secrets *secrets.Resolver
	// Await repeats a check while it says "not yet", until the attempt's bound.
	Await func(check func() error) error
	// Deadline is that bound.
	Deadline time.Time
	// StripAfter is zero without consent to strip finalizers.
	StripAfter time.Duration
}

// Request is an item, and what its run knows.
type Request struct {
	spec.AnyItem
	// Encrypted says that the request's literal secrets, if any, are safe.
	Encrypted bool `json:"encrypted,omitempty"`
	// Version is the Kubernetes minor that a chart is checked against.
	Version spec.Version `json:"version,omitempty"`
	// MaxFields is this item's share of the plan's size.
	MaxFields int `json:"maxFields,omitempty"`
	// Content is what the plan was made from. Anything else is refused.
	Content string `json:"content,omitempty"`
	// Keep are objects that the item gives up, and another item of the file has.
	Keep []guard.Ref `json:"keep,omitempty"`
	// Take are objects that the item takes from an adopted release of the file.
	Take []guard.Ref `json:"take,omitempty"`
}

// kind is what manifests, patches and releases each do their own way.
type kind interface {
	// content pins the item's input. It never depends on a secret's value.
	content() string
	// survey adds to the report what differs, and returns the record that the item should have.
	survey(ctx context.Context, r *report, old inventory.Record) (inventory.Record, error)
	// apply calls register before its first write, and returns when the item is ready.
	apply(ctx context.Context, old inventory.Record, register func(inventory.Record) error) error
}

func (w Work) open(ctx context.Context, request Request) (kind, error) {
	switch {
	case request.Manifest != nil:
		return w.openManifest(ctx, request)
	case request.Patch != nil:
		return w.openPatch(ctx, *request.Patch)
	}
	return w.openRelease(ctx, request)
}

func (w Work) fetcher(remote spec.Remote) source.Fetcher {
	return source.Fetcher{AWS: w.AWS, Secrets: w.Secrets, Remote: remote}
}

// report is an ItemPlan in the making.
type report struct {
	plan.ItemPlan
	change plan.Change
	fields []plan.Field
	// objects are all that the item has, and deletes is what applying it deletes.
	objects []spec.ObjectRef
	deletes []guard.Deletion
	redact  func(string) string
}

// maxFindings of one severity for one item. More are nearly always the same mistake again.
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

func (r *report) doubt(check, object, fix string, cause any) {
	r.add(&r.Doubts, plan.Blocker, check, object, fix, cause)
}

func (r *report) versionDoubt(check, object, fix string, cause any) {
	r.add(&r.VersionDoubts, plan.Blocker, check, object, fix, cause)
}

// Plan reads and dry-runs. It writes nothing.
func (w Work) Plan(ctx context.Context, request Request) (plan.ItemPlan, error) {
	item, err := w.open(ctx, request)
	if err != nil {
		return plan.ItemPlan{}, err
	}
	r := &report{ItemPlan: plan.ItemPlan{Item: request.Item(), ID: inventory.IDOf(request.AnyItem), Content: item.content()}, redact: w.Secrets.Redact}
	old := inventory.Record{ID: r.ID}
	if w.Kube != nil {
		if old, err = inventory.In(w.Kube).Get(ctx, r.ID); err != nil {
			return r.ItemPlan, err
		}
	}
	record, err := item.survey(ctx, r, old)
	if err != nil {
		return r.ItemPlan, err
	}
	record = filed(record, request, true)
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

// listObjects tells the planner what the item has and needs, so that nothing else in the plan deletes that.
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

// changes is true of an object whose fields the plan shows.
func (r *report) changes(ref spec.ObjectRef) bool {
	prefix := ref.String()
	return slices.ContainsFunc(r.Change.Fields, func(field plan.Field) bool { return strings.HasPrefix(field.Path, prefix) })
}

func filed(record inventory.Record, request Request, ready bool) inventory.Record {
	item := request.Item()
	record.ID, record.Name, record.DependsOn, record.Ready = inventory.IDOf(request.AnyItem), item.Name, item.DependsOn, ready
	return record
}

// Apply brings the cluster to the item, and returns when it is ready.
func (w Work) Apply(ctx context.Context, request Request) error {
	item, err := w.open(ctx, request)
	if err != nil {
		return err
	}
	if item.content() != request.Content {
		return problem.New(problem.Refused, "what %s downloads has changed since the plan was made; pin it with a digest, and run again", request.Item().Name)
	}
	store := inventory.In(w.Kube)
	stored, err := store.Get(ctx, inventory.IDOf(request.AnyItem))
	if err != nil {
		return err
	}
	put := func(record inventory.Record) error {
		if inventory.Same(stored, record) {
			return nil
		}
		stored = record
		stored.Format = inventory.Format
		return store.Put(ctx, record)
	}
	if err := item.apply(ctx, stored, func(record inventory.Record) error { return put(filed(record, request, false)) }); err != nil {
		return err
	}
	return put(filed(stored, request, true))
}

// waits reads an item's wait field.
func waits(wait *bool) bool { return wait == nil || *wait }

func (w Work) awaitReady(ctx context.Context, wait *bool, refs []spec.ObjectRef) error {
	if !waits(wait) {
		return nil
	}
	readiness := w.Kube.Follow(refs).Within(w.Deadline)
	return w.Await(func() error { return readiness.Check(ctx) })
}
