package deploy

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

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/deploy/source"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/workflows/api"
)

// patchManager is the field manager of patches. It differs from that of manifests, so that a field set by both is
// reported as a conflict.
const patchManager = kube.FieldManager + "-patch"

var patchTypes = map[api.PatchType]types.PatchType{
	api.MergePatch: types.MergePatchType, api.StrategicPatch: types.StrategicMergePatchType,
	api.JSONPatch: types.JSONPatchType,
}

// appliedAnnotation returns the annotation that marks a JSON patch as applied to its target. A JSON patch is not
// idempotent, since it may append or remove by index. So the same request sets this annotation, and the restore
// removes it.
func appliedAnnotation(name string) string { return "patch.eksflow.io/" + name }

// jsonPatchOp is one operation of a JSON patch.
type jsonPatchOp struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	From  string `json:"from,omitempty"`
	Value any    `json:"value"`
}

type patchItem struct {
	Deployer
	api.Patch
	// digest is of the patch as it is written.
	digest string
}

func (d Deployer) loadPatch(ctx context.Context, patch api.Patch) (deployable, error) {
	patch.Type = cmp.Or(patch.Type, api.MergePatch)
	digest := patchItem{Patch: patch}.computeDigest()
	patch, err := d.expandPatch(patch)
	if err != nil {
		return nil, err
	}
	resolved, err := d.resolvePatch(ctx, patch.Target, patch.Apply)
	d.Secrets.RememberIn(resolved)
	return patchItem{d, patch, digest}, err
}

func (p patchItem) contentDigest() string { return p.digest }

func (p patchItem) computeDigest() string {
	body := p.Patch.Apply
	if p.Target.IsSecret() && secrets.HasLiteralInPatch(body) {
		body = p.bodyWithoutValues()
	}
	return source.Digest(fmt.Appendf(nil, "%s %s %s %s %t", p.Target.Key(), p.Type, body, p.Restore,
		shouldWait(p.Wait)))
}

// bodyWithoutValues returns a Secret's patch without its literal values. Validation has checked that the body is a
// list for a JSON patch and an object otherwise, so the decoding errors are ignored.
func (p patchItem) bodyWithoutValues() json.RawMessage {
	if p.Type != api.JSONPatch {
		var merge kube.Object
		_ = utiljson.Unmarshal(p.Patch.Apply, &merge.Object)
		body, _ := json.Marshal(withoutValues(&merge))
		return body
	}
	var operations []jsonPatchOp
	_ = json.Unmarshal(p.Patch.Apply, &operations)
	for i := range operations {
		operations[i].Value = nil
	}
	body, _ := json.Marshal(operations)
	return body
}

// appliedDigest returns the value of the annotation that marks this JSON patch as applied.
func (p patchItem) appliedDigest() string {
	return strings.TrimPrefix(source.Digest(p.Patch.Apply), "sha256:")[:16]
}

// resolvePatch decodes a patch and resolves its secret references.
func (d Deployer) resolvePatch(ctx context.Context, target api.ObjectRef, body json.RawMessage) (any, error) {
	var patch any
	if err := utiljson.Unmarshal(body, &patch); err != nil {
		return nil, err
	}
	if !target.IsSecret() {
		return d.Secrets.ResolveTree(ctx, patch)
	}
	if merge, ok := patch.(map[string]any); ok {
		return merge, d.resolveSecret(ctx, merge)
	}
	operations, _ := patch.([]any)
	for _, member := range operations {
		op, _ := member.(map[string]any)
		path, _ := op["path"].(string)
		var err error
		switch value, isText := op["value"].(string); {
		case path == "/data":
			err = d.resolveSecret(ctx, map[string]any{"data": op["value"]})
		case isText && strings.HasPrefix(path, "/data/"):
			op["value"], err = d.Secrets.ResolveSecretData(ctx, value)
		default:
			_, err = d.Secrets.ResolveTree(ctx, member)
		}
		if err != nil {
			return nil, err
		}
	}
	return patch, nil
}

// getTarget returns a patch's target with its namespace filled in, and the live object, or nil if there is none.
func (d Deployer) getTarget(ctx context.Context, ref api.ObjectRef) (api.ObjectRef, *kube.Object, error) {
	located, err := d.Kube.ResolveNamespace(ref, "")
	if errors.Is(err, kube.ErrUnknownKind) {
		d.Kube.ResetDiscovery()
		located.Namespace = cmp.Or(ref.Namespace, "default") // Get may still find it under a later version.
	} else if err != nil {
		return ref, nil, err
	}
	live, err := d.Kube.Get(ctx, located)
	if live != nil {
		d.Secrets.RememberIn(live.Object)
	}
	return located, live, err
}

// buildBody returns the patch to send, or nil for a JSON patch that is already applied.
func (p patchItem) buildBody(ctx context.Context, live *kube.Object, old inventory.Record) ([]byte, error) {
	patch, err := p.resolvePatch(ctx, p.Target, p.Patch.Apply)
	if err != nil {
		return nil, err
	}
	if p.Type != api.JSONPatch {
		return json.Marshal(patch)
	}
	applied := live.GetAnnotations()[appliedAnnotation(p.Name)]
	if applied == p.appliedDigest() {
		return nil, nil
	}
	operations := []any{requireResourceVersion(live)}
	if applied != "" && old.Patch != nil && old.Patch.Type == api.JSONPatch && spec.IsGiven(old.Patch.Restore) {
		// An earlier version of this patch is undone first.
		undo, err := p.resolvePatch(ctx, p.Target, old.Patch.Restore)
		if err != nil {
			return nil, err
		}
		operations = append(operations, undo.([]any)...)
	}
	if live.GetAnnotations() == nil {
		operations = append(operations, jsonPatchOp{Op: "add", Path: "/metadata/annotations", Value: struct{}{}})
	}
	markApplied := jsonPatchOp{Op: "add", Path: appliedAnnotationPath(p.Name), Value: p.appliedDigest()}
	return json.Marshal(slices.Concat(operations, patch.([]any), []any{markApplied}))
}

// requireResourceVersion returns an operation that makes a JSON patch fail with a conflict if the object has changed
// since it was read.
func requireResourceVersion(live *kube.Object) jsonPatchOp {
	return jsonPatchOp{Op: "replace", Path: "/metadata/resourceVersion", Value: live.GetResourceVersion()}
}

func appliedAnnotationPath(name string) string {
	return "/metadata/annotations/" + strings.ReplaceAll(appliedAnnotation(name), "/", "~1")
}

// dryRunPatch returns the object that a patch would produce. For a nil body that is the live object.
func (d Deployer) dryRunPatch(
	ctx context.Context, ref api.ObjectRef, live *kube.Object, kind api.PatchType, body []byte,
) (*kube.Object, error) {
	if body == nil {
		return live, nil
	}
	return d.Kube.Patch(ctx, ref, patchTypes[kind], body, kube.WriteOptions{DryRun: true, Manager: patchManager})
}

func (p patchItem) buildRecord() inventory.Record {
	return inventory.Record{Patch: &inventory.Patch{Target: p.Target, Type: p.Type, Restore: p.Restore}}
}

func (p patchItem) buildPlan(ctx context.Context, b *planBuilder, old inventory.Record) (inventory.Record, error) {
	b.change.Title = fmt.Sprintf("Apply patch %s to %s", p.Name, p.Target)
	b.Recheck = fmt.Sprintf("Check that patch %s is still applied", p.Name)
	b.Kind = plan.ApplyPatch
	b.fields = []api.FieldChange{{Path: p.Target.String(), To: "patched"}}
	if p.Kube == nil {
		return p.buildRecord(), nil
	}
	name := fmt.Sprintf("%s in patch %s", p.Target, p.Name)
	ref, live, err := p.getTarget(ctx, p.Target)
	if err != nil || live == nil {
		b.addConditionalBlocker("patch-target", name,
			"correct the target, or add the item that makes it to dependsOn", "there is no such object")
		return p.buildRecord(), err
	}
	b.Needs = []string{guard.Key(plan.RefOf(ref))}
	body, err := p.buildBody(ctx, live, old)
	if err != nil {
		return old, err
	}
	switch after, err := p.dryRunPatch(ctx, ref, live, p.Type, body); {
	case err == nil:
		b.fields = diffObject(ref, live, after)
		return p.buildRecord(), p.planUpdateDeletions(ctx, b, live, after)
	case kube.IsWebhookDown(err):
		b.addWarning("server-dry-run", name, "bring the webhook's backend up; the run will wait for it", err)
	case kube.IsRejected(err):
		b.addConditionalBlocker("server-dry-run", name, "correct the patch", err)
	default:
		return old, err
	}
	return p.buildRecord(), nil
}

func (p patchItem) apply(ctx context.Context, old inventory.Record, saveRecord saveRecordFunc) error {
	ref, live, err := p.getTarget(ctx, p.Target)
	if err != nil {
		return err
	}
	if live == nil {
		return problem.Await("%s to exist", ref)
	}
	body, err := p.buildBody(ctx, live, old)
	if err != nil {
		return err
	}
	// An existing record is kept until the patch is applied, because a retry needs the old restore.
	if old.Format == 0 {
		if err := saveRecord(p.buildRecord()); err != nil {
			return err
		}
	}
	wrote, err := p.patchIfChanged(ctx, ref, live, p.Type, body)
	if err != nil {
		return err
	}
	if !wrote && inventory.IsUpToDate(old, withItemFields(p.buildRecord(), spec.AnyItem{Patch: &p.Patch}, true)) {
		return nil
	}
	if err := saveRecord(p.buildRecord()); err != nil {
		return err
	}
	return p.waitForReady(ctx, p.Wait, []api.ObjectRef{ref})
}

// patchIfChanged sends a patch unless it would change nothing, and reports whether it sent it.
func (d Deployer) patchIfChanged(
	ctx context.Context, ref api.ObjectRef, live *kube.Object, kind api.PatchType, body []byte,
) (bool, error) {
	after, err := d.dryRunPatch(ctx, ref, live, kind, body)
	if err != nil || len(diffObject(ref, live, after)) == 0 {
		return false, kube.ClassifyWrite(ref, err)
	}
	if err := d.checkUpdateDeletions(ctx, live, after); err != nil {
		return false, err
	}
	_, err = d.Kube.Patch(ctx, ref, patchTypes[kind], body, kube.WriteOptions{Manager: patchManager})
	return true, kube.ClassifyWrite(ref, err)
}
