package deploy

import (
	"context"
	"encoding/json"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/workflows/api"
)

// buildRestoreBody returns the patch that restores the target, or nil if there is nothing to restore.
func (d Deployer) buildRestoreBody(
	ctx context.Context, name string, patch inventory.Patch, live *kube.Object,
) ([]byte, error) {
	if live == nil || !spec.IsGiven(patch.Restore) {
		return nil, nil
	}
	undo, err := d.resolvePatch(ctx, patch.Target, patch.Restore)
	if err != nil {
		return nil, err
	}
	if operations, isJSON := undo.([]any); isJSON {
		if live.GetAnnotations()[appliedAnnotation(name)] == "" {
			return nil, nil
		}
		undo = append([]any{requireResourceVersion(live), jsonPatchOp{Op: "remove", Path: appliedAnnotationPath(name)}},
			operations...)
	}
	return json.Marshal(undo)
}

// planRestore returns what restoring a patch's target would delete.
func (d Deployer) planRestore(ctx context.Context, name string, patch inventory.Patch) ([]api.Deletion, error) {
	if !kube.UpdateMayDelete(patch.Target) {
		return nil, nil
	}
	ref, live, err := d.getTarget(ctx, patch.Target)
	if err != nil {
		return nil, err
	}
	body, err := d.buildRestoreBody(ctx, name, patch, live)
	if err != nil || body == nil {
		return nil, err
	}
	after, err := d.dryRunPatch(ctx, ref, live, patch.Type, body)
	if kube.IsRejected(err) || kube.IsWebhookDown(err) {
		return nil, nil // The step reports this error, and the guard withholds any unplanned delete.
	}
	if err != nil {
		return nil, err
	}
	return d.Kube.UpdateDeletions(ctx, live, after)
}

func (d Deployer) restore(ctx context.Context, name string, patch inventory.Patch) error {
	ref, live, err := d.getTarget(ctx, patch.Target)
	if err != nil {
		return err
	}
	body, err := d.buildRestoreBody(ctx, name, patch, live)
	if err == nil && body != nil {
		_, err = d.patchIfChanged(ctx, ref, live, patch.Type, body)
	}
	return err
}
