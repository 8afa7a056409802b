package kube

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// stringAt returns the string at a path. It is empty if the field is absent or is not a string.
func stringAt(object *Object, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}

// condition is one of an object's status.conditions.
type condition struct {
	kind, status, message string
}

func conditionsOf(object *Object) (conditions []condition) {
	listed, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, item := range listed {
		fields, _ := item.(map[string]any)
		var c condition
		c.kind, _ = fields["type"].(string)
		c.status, _ = fields["status"].(string)
		c.message, _ = fields["message"].(string)
		conditions = append(conditions, c)
	}
	return conditions
}

func isConditionTrue(object *Object, kind string) bool {
	return slices.ContainsFunc(conditionsOf(object), func(c condition) bool {
		return c.kind == kind && c.status == "True"
	})
}
