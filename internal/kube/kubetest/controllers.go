package kubetest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

const (
	claimKind     = "PersistentVolumeClaim"
	crdKind       = "CustomResourceDefinition"
	jobKind       = "Job"
	namespaceKind = "Namespace"
)

// SetJobResult sets the condition that unfinished and future Jobs of a name get, instead of Complete. Any condition
// but Complete and Failed leaves them running. It is for a server with controllers.
func (s *Server) SetJobResult(name, condition string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobResults[name] = condition
	for _, o := range s.objects {
		if o.GetKind() == jobKind && o.GetName() == name && !isFinished(o) {
			s.store(setCondition(o.DeepCopy(), condition, ""))
		}
	}
}

// initialize gives a new object a unique UID, and the status that its controller would.
func (s *Server) initialize(created *object) {
	created.SetUID(types.UID(fmt.Sprint("uid-", s.version)))
	switch created.GetKind() {
	case crdKind:
		setCondition(created, "Established", "")
	case jobKind:
		setCondition(created, cmp.Or(s.jobResults[created.GetName()], "Complete"), "BackoffLimitExceeded")
	case claimKind:
		created.Object["status"] = map[string]any{"phase": "Bound"}
	}
}

// reconcile removes finished Jobs whose TTL is zero, and deleted objects that nothing holds.
func (s *Server) reconcile() {
	for name, o := range s.objects {
		ttl, hasTTL, _ := unstructured.NestedInt64(o.Object, "spec", "ttlSecondsAfterFinished")
		switch {
		case o.GetKind() == namespaceKind && o.GetDeletionTimestamp() != nil:
			s.emptyNamespace(o)
		case isFinalized(o), hasTTL && ttl == 0 && isFinished(o):
			delete(s.objects, name)
		}
	}
}

// emptyNamespace deletes a terminating Namespace's contents, and then the Namespace unless a finalizer holds it.
func (s *Server) emptyNamespace(namespace *object) {
	var finalizers []string
	for name, content := range s.objects {
		switch {
		case content.GetNamespace() != namespace.GetName():
			continue
		case len(content.GetFinalizers()) == 0:
			delete(s.objects, name)
		case content.GetDeletionTimestamp() == nil:
			s.store(markDeleted(content))
		}
		finalizers = append(finalizers, content.GetFinalizers()...)
	}
	slices.Sort(finalizers)
	switch {
	case len(finalizers) > 0:
		s.store(setCondition(namespace.DeepCopy(), "NamespaceFinalizersRemaining",
			"Some content has finalizers remaining: "+strings.Join(finalizers, ", ")))
	case isFinalized(namespace):
		delete(s.objects, nameOf(namespace))
	}
}

// setCondition replaces an object's status with one true condition, and returns the object.
func setCondition(o *object, conditionType, message string) *object {
	condition := map[string]any{"type": conditionType, "status": "True", "message": message}
	o.Object["status"] = map[string]any{"conditions": []any{condition}}
	return o
}

func isFinished(job *object) bool {
	conditions, _, _ := unstructured.NestedSlice(job.Object, "status", "conditions")
	return slices.ContainsFunc(conditions, func(member any) bool {
		condition, _ := member.(map[string]any)
		return condition["type"] == "Complete" || condition["type"] == "Failed"
	})
}
