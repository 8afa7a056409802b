package helm

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/eksflow/eksflow/internal/kube"
)

// threeWayMerge merges as Helm does: a built-in kind strategically, with lists merged by key, and any other kind as
// JSON, with lists replaced. A built-in object that the strategic merge rejects, such as one with a field newer than
// client-go, is merged as JSON too.
func threeWayMerge(original, target *kube.Object, live jsonObject) (jsonObject, error) {
	if typed, err := scheme.Scheme.New(target.GroupVersionKind()); err == nil {
		if merged, err := strategicMerge(original.Object, target.Object, live, typed); err == nil {
			replaceAmbiguousLists(merged, original.Object, target.Object)
			dropRollingUpdate(merged, target.Object)
			return merged, nil
		}
	}
	return jsonMerge(original.Object, target.Object, live)
}

func jsonMerge(original, target, live jsonObject) (merged jsonObject, err error) {
	documents, err := marshalAll(original, target, live)
	if err != nil {
		return nil, err
	}
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(documents[0], documents[1], documents[2])
	if err != nil {
		return nil, err
	}
	result, err := jsonpatch.MergePatch(documents[2], patch)
	if err != nil {
		return nil, err
	}
	err = utiljson.Unmarshal(result, &merged)
	return merged, err
}

func strategicMerge(original, target, live jsonObject, typed runtime.Object) (merged jsonObject, err error) {
	schema, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return nil, err
	}
	documents, err := marshalAll(original, target, live)
	if err != nil {
		return nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(documents[0], documents[1], documents[2], schema, true)
	if err != nil {
		return nil, err
	}
	result, err := strategicpatch.StrategicMergePatchUsingLookupPatchMeta(documents[2], patch, schema)
	if err != nil {
		return nil, err
	}
	err = utiljson.Unmarshal(result, &merged)
	return merged, err
}

func mergePatch(original, target, live jsonObject) ([]byte, error) {
	documents, err := marshalAll(original, target, live)
	if err != nil {
		return nil, err
	}
	return jsonmergepatch.CreateThreeWayJSONMergePatch(documents[0], documents[1], documents[2])
}

func marshalAll(trees ...jsonObject) (documents [][]byte, err error) {
	for _, t := range trees {
		document, failure := json.Marshal(t)
		documents = append(documents, document)
		err = errors.Join(err, failure)
	}
	return documents, err
}

// ambiguousMergeKeys has the merge keys of lists whose elements may share one, as a port for both TCP and UDP does.
var ambiguousMergeKeys = map[string][]string{"ports": {"port", "containerPort"}, "env": {"name"}, "hostAliases": {"ip"}}

// replaceAmbiguousLists copies lists with a repeated merge key whole from target, since a strategic merge corrupts
// them.
func replaceAmbiguousLists(merged, original, target jsonObject) {
	for key, value := range target {
		switch value := value.(type) {
		case jsonObject:
			inMerged, _ := merged[key].(jsonObject)
			inOriginal, _ := original[key].(jsonObject)
			replaceAmbiguousLists(inMerged, inOriginal, value)
		case []any:
			if merged != nil &&
				(repeatsKey(value, ambiguousMergeKeys[key]) || repeatsKey(original[key], ambiguousMergeKeys[key])) {
				merged[key] = runtime.DeepCopyJSONValue(value)
			} else if key == "containers" || key == "initContainers" {
				for _, member := range value {
					container, _ := member.(jsonObject)
					replaceAmbiguousLists(findByName(merged[key], container["name"]),
						findByName(original[key], container["name"]), container)
				}
			}
		}
	}
}

func repeatsKey(list any, keys []string) bool {
	members, _ := list.([]any)
	for _, key := range keys {
		seen := map[string]bool{}
		for _, member := range members {
			if fields, _ := member.(jsonObject); fields[key] != nil {
				value := fmt.Sprint(fields[key])
				if seen[value] {
					return true
				}
				seen[value] = true
			}
		}
	}
	return false
}

func findByName(list, name any) jsonObject {
	members, _ := list.([]any)
	for _, member := range members {
		if fields, _ := member.(jsonObject); reflect.DeepEqual(fields["name"], name) {
			return fields
		}
	}
	return nil
}

// dropRollingUpdate removes the defaulted rollingUpdate of a workload that changes to another strategy, since the API
// server would reject it.
func dropRollingUpdate(merged, target jsonObject) {
	for _, field := range []string{"strategy", "updateStrategy"} {
		wanted, _, _ := unstructured.NestedMap(target, "spec", field)
		if kind, _ := wanted["type"].(string); kind != "" && kind != "RollingUpdate" && wanted["rollingUpdate"] == nil {
			unstructured.RemoveNestedField(merged, "spec", field, "rollingUpdate")
		}
	}
}
