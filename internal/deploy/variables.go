package deploy

import (
	"cmp"
	"encoding/json"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/variables"
	"github.com/eksflow/eksflow/workflows/api"
)

// expandObject returns an object with its variables expanded. That is a copy if it has any.
func (d Deployer) expandObject(object *kube.Object) (*kube.Object, error) {
	data, err := json.Marshal(object.Object)
	if err != nil || !variables.In(string(data)) {
		return object, err
	}
	if data, err = variables.Expand(data, d.Variables); err != nil {
		return nil, err
	}
	expanded := &kube.Object{}
	return expanded, utiljson.Unmarshal(data, &expanded.Object)
}

// expandPatch returns a patch with its variables expanded. The inventory then stores a restore that needs no file.
func (d Deployer) expandPatch(patch api.Patch) (api.Patch, error) {
	var nameErr, applyErr, restoreErr error
	patch.Target.Name, nameErr = variables.ExpandText(patch.Target.Name, d.Variables)
	patch.Apply, applyErr = variables.Expand(patch.Apply, d.Variables)
	patch.Restore, restoreErr = variables.Expand(patch.Restore, d.Variables)
	return patch, cmp.Or(nameErr, applyErr, restoreErr)
}

// ShowUnknownVPC puts words in place of the stand-in for a VPC's ID in a plan's fields.
func ShowUnknownVPC(fields []api.FieldChange) {
	words := strings.NewReplacer(variables.UnknownVPC, "(the new cluster's VPC)")
	for i, field := range fields {
		fields[i].Path = words.Replace(field.Path)
		fields[i].To = words.Replace(field.To)
	}
}
