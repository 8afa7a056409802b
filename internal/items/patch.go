package items

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/source"
	"github.com/eksflow/eksflow/internal/spec"
)

// patchManager differs from the manifests' manager, so that a clash between the two shows.
const patchManager = kube.FieldManager + "-patch"

var patchTypes = map[spec.PatchType]types.PatchType{
	spec.MergePatch: types.MergePatchType, spec.StrategicPatch: types.StrategicMergePatchType, spec.JSONPatch: types.JSONPatchType,
}

// A JSON patch is not safe to repeat: it may append, or remove by index. So it
// leaves a mark on its target in the same request, and its restore takes the mark off.
func markOf(name string) string { return "patch.eksflow.io/" + name }

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	From  string `json:"from,omitempty"`
	Value any    `json:"value"`
}

type patchItem struct {
	Work
	spec.Patch
}

func (w Work) openPatch(ctx context.Context, patch spec.Patch) (kind, error) {
	patch.Type = cmp.Or(patch.Type, spec.MergePatch)
	resolved, err := w.resolvePatch(ctx, patch.Target, patch.Apply)
	w.Secrets.RememberIn(resolved)
	return patchItem{w, patch}, err
}

func (p patchItem) content() string {
	body := p.Patch.Apply
	if p.Target.IsSecret() && secrets.InPatch(body) {
		body = shapeOf(body)
	}
	return source.Digest(fmt.Appendf(nil, "%s %s %s %s %t", p.Target.Key(), p.Type, body, p.Restore, waits(p.Wait)))
}

// shapeOf is a patch for a Secret without its literal values.
func shapeOf(body json.RawMessage) json.RawMessage {
	var merge kube.Object
	if utiljson.Unmarshal(body, &merge.Object) == nil {
		shape, _ := json.Marshal(withoutValues(&merge)) // It was decoded from JSON.
		return shape
	}
	var operations []operation
	_ = json.Unmarshal(body, &operations) // The API server refuses what is no list of operations.
	for i := range operations {
		operations[i].Value = nil
	}
	shape, _ := json.Marshal(operations)
	return shape
}

func (p patchItem) mark() string { return source.Digest(p.Patch.Apply)[7:23] }

// resolvePatch decodes a patch and fills in its secret references.
func (w Work) resolvePatch(ctx context.Context, target spec.ObjectRef, body json.RawMessage) (any, error) {
	var patch any
	if err := utiljson.Unmarshal(body, &patch); err != nil {
		return nil, err
	}
	if !target.IsSecret() {
		return w.Secrets.Tree(ctx, patch)
	}
	if merge, ok := patch.(map[string]any); ok {
		return merge, w.resolveSecret(ctx, merge)
	}
	operations, _ := patch.([]any)
	for _, member := range operations {
		op, _ := member.(map[string]any)
		path, _ := op["path"].(string)
		var err error
		switch value, isText := op["value"].(string); {
		case path == "/data":
			err = w.resolveSecret(ctx, map[string]any{"data": op["value"]})
		case isText && strings.HasPrefix(path, "/data/"):
			op["value"], err = w.Secrets.Data(ctx, value)
		default:
			_, err = w.Secrets.Tree(ctx, member)
		}
		if err != nil {
			return nil, err
		}
	}
	return patch, nil
}

// target returns a nil object if there is none.
func (w Work) target(ctx context.Context, ref spec.ObjectRef) (spec.ObjectRef, *kube.Object, error) {
	located, err := w.Kube.Locate(ref, "")
	if errors.Is(err, kube.ErrUnknownKind) {
		w.Kube.Rediscover()
		located.Namespace = cmp.Or(ref.Namespace, "default") // Get may still find it under a later version.
	} else if err != nil {
		return ref, nil, err
	}
	live, err := w.Kube.Get(ctx, located)
	if live != nil {
		w.Secrets.RememberIn(live.Object)
	}
	return located, live, err
}

// request is the body to send, or nil for a JSON patch that the target has had.
func (p patchItem) request(ctx context.Context, live *kube.Object, old inventory.Record) ([]byte, error) {
	patch, err := p.resolvePatch(ctx, p.Target, p.Patch.Apply)
	if err != nil || p.Type != spec.JSONPatch {
		return marshal(patch, err)
	}
	had := live.GetAnnotations()[markOf(p.Name)]
	if had == p.mark() {
		return nil, nil
	}
	operations := []any{unchangedSince(live)}
	if had != "" && old.Patch != nil && old.Patch.Type == spec.JSONPatch && spec.Given(old.Patch.Restore) {
		// An earlier form of this patch is undone first.
		undo, err := p.resolvePatch(ctx, p.Target, old.Patch.Restore)
		if err != nil {
			return nil, err
		}
		operations = append(operations, undo.([]any)...)
	}
	if live.GetAnnotations() == nil {
		operations = append(operations, operation{Op: "add", Path: "/metadata/annotations", Value: struct{}{}})
	}
	return marshal(slices.Concat(operations, patch.([]any), []any{operation{Op: "add", Path: markPath(p.Name), Value: p.mark()}}), nil)
}

func marshal(value any, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// unchangedSince makes the patch fail with a conflict if the object has changed since it was read.
func unchangedSince(live *kube.Object) operation {
	return operation{Op: "replace", Path: "/metadata/resourceVersion", Value: live.GetResourceVersion()}
}

func markPath(name string) string {
	return "/metadata/annotations/" + strings.ReplaceAll(markOf(name), "/", "~1")
}

// tryPatch dry-runs a patch, and returns what it would give.
func (w Work) tryPatch(ctx context.Context, ref spec.ObjectRef, live *kube.Object, kind spec.PatchType, body []byte) (*kube.Object, error) {
	if body == nil {
		return live, nil
	}
	return w.Kube.Patch(ctx, ref, patchTypes[kind], body, kube.WriteOptions{DryRun: true, Manager: patchManager})
}

func (p patchItem) record() inventory.Record {
	return inventory.Record{Patch: &inventory.Patch{Target: p.Target, Type: p.Type, Restore: p.Restore}}
}

func (p patchItem) survey(ctx context.Context, r *report, old inventory.Record) (inventory.Record, error) {
	r.change.Title, r.Recheck = fmt.Sprintf("Apply patch %s to %s", p.Name, p.Target), fmt.Sprintf("Check that patch %s still holds", p.Name)
	r.Kind = plan.ApplyPatch
	r.fields = []plan.Field{{Path: p.Target.String(), To: "patched"}}
	if p.Kube == nil {
		return p.record(), nil
	}
	name := fmt.Sprintf("%s in patch %s", p.Target, p.Name)
	ref, live, err := p.target(ctx, p.Target)
	if err != nil || live == nil {
		r.doubt("patch-target", name, "correct the target, or add the item that makes it to dependsOn", "there is no such object")
		return p.record(), err
	}
	r.Needs = []string{plan.RefOf(ref).Key()}
	body, err := p.request(ctx, live, old)
	if err != nil {
		return old, err
	}
	switch after, err := p.tryPatch(ctx, ref, live, p.Type, body); {
	case err == nil:
		r.fields = changes(ref, live, after)
		return p.record(), p.surveyUpdate(ctx, r, live, after)
	case kube.WebhookDown(err):
		r.warn("server-dry-run", name, "bring the webhook's backend up; the run will wait for it", err)
	case kube.Invalid(err):
		r.doubt("server-dry-run", name, "correct the patch", err)
	default:
		return old, err
	}
	return p.record(), nil
}

func (p patchItem) apply(ctx context.Context, old inventory.Record, register func(inventory.Record) error) error {
	ref, live, err := p.target(ctx, p.Target)
	if err != nil {
		return err
	}
	if live == nil {
		return problem.Await("%s to exist", ref)
	}
	body, err := p.request(ctx, live, old)
	if err != nil {
		return err
	}
	// An old record stands until the patch has landed, since a retry needs its restore.
	if old.Format == 0 {
		if err := register(p.record()); err != nil {
			return err
		}
	}
	wrote, err := p.send(ctx, ref, live, p.Type, body)
	if err != nil || !wrote && old.Ready && inventory.Same(old, filed(p.record(), Request{AnyItem: spec.AnyItem{Patch: &p.Patch}}, true)) {
		return err
	}
	if err := register(p.record()); err != nil {
		return err
	}
	return p.awaitReady(ctx, p.Wait, []spec.ObjectRef{ref})
}

// send writes a patch unless it would change nothing.
func (w Work) send(ctx context.Context, ref spec.ObjectRef, live *kube.Object, kind spec.PatchType, body []byte) (bool, error) {
	after, err := w.tryPatch(ctx, ref, live, kind, body)
	if err != nil || len(changes(ref, live, after)) == 0 {
		return false, explain(ref, err)
	}
	if err := w.checkUpdate(ctx, live, after); err != nil {
		return false, err
	}
	_, err = w.Kube.Patch(ctx, ref, patchTypes[kind], body, kube.WriteOptions{Manager: patchManager})
	return true, explain(ref, err)
}

// undoing is the body that restores a patch's target, or nil if there is nothing to restore.
func (w Work) undoing(ctx context.Context, name string, patch inventory.Patch, live *kube.Object) ([]byte, error) {
	if live == nil || !spec.Given(patch.Restore) {
		return nil, nil
	}
	undo, err := w.resolvePatch(ctx, patch.Target, patch.Restore)
	if operations, isJSON := undo.([]any); isJSON {
		if live.GetAnnotations()[markOf(name)] == "" {
			return nil, nil
		}
		undo = append([]any{unchangedSince(live), operation{Op: "remove", Path: markPath(name)}}, operations...)
	}
	return marshal(undo, err)
}

// planRestore lists what restoring a patch's target deletes.
func (w Work) planRestore(ctx context.Context, name string, patch inventory.Patch) ([]guard.Deletion, error) {
	if !kube.UpdateMayDelete(patch.Target) {
		return nil, nil
	}
	ref, live, err := w.target(ctx, patch.Target)
	if err != nil {
		return nil, err
	}
	body, err := w.undoing(ctx, name, patch, live)
	if err != nil || body == nil {
		return nil, err
	}
	after, err := w.tryPatch(ctx, ref, live, patch.Type, body)
	if kube.Invalid(err) || kube.WebhookDown(err) {
		return nil, nil // The step reports that, and deletes nothing that the plan lacks.
	}
	if err != nil {
		return nil, err
	}
	return w.Kube.UpdateDeletions(ctx, live, after)
}

func (w Work) restore(ctx context.Context, name string, patch inventory.Patch) error {
	ref, live, err := w.target(ctx, patch.Target)
	if err != nil {
		return err
	}
	body, err := w.undoing(ctx, name, patch, live)
	if err == nil && body != nil {
		_, err = w.send(ctx, ref, live, patch.Type, body)
	}
	return err
}
