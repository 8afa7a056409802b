package kubetest

import (
	"cmp"
	"errors"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
)

func applyPatch(r request, live *object) ([]byte, error) {
	before, err := live.MarshalJSON()
	if err != nil {
		return nil, err
	}
	switch r.contentType {
	case string(types.JSONPatchType):
		patch, err := jsonpatch.DecodePatch(r.body)
		if err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
		patched, err := patch.Apply(before)
		if err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
		return patched, nil
	case string(types.StrategicMergePatchType):
		typed, err := scheme.Scheme.New(r.GroupVersionKind)
		if err != nil {
			return nil, err
		}
		return strategicpatch.StrategicMergePatch(before, r.body, typed)
	}
	return jsonpatch.MergePatch(before, r.body)
}

// write validates and stores a new version of live, which is nil for a create.
func (s *Server) write(verb string, r request, live *object, body []byte) (any, error) {
	written := &object{}
	if err := written.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	written.SetNamespace(r.namespace)
	if live != nil && isStale(written, live) {
		return nil, apierrors.NewConflict(r.groupResource(), r.name, errors.New("the object has been modified"))
	}
	if s.hasControllers {
		var err error
		written, err = trackFields(r, live, written)
		if err != nil {
			return nil, err
		}
	}
	if err := s.runAdmission(live, written); err != nil {
		return nil, err
	}
	switch {
	case live != nil:
		written.SetUID(live.GetUID())
	case s.objects[nameOf(written)] != nil: // As on a real server, the name is checked last.
		return nil, apierrors.NewAlreadyExists(r.groupResource(), written.GetName())
	default:
		written.SetUID(types.UID(written.GetName()))
	}
	if !r.query.Has("dryRun") {
		s.commit(verb, written)
	}
	return written, nil
}

// isStale reports whether a write names another UID or resource version than the live object's.
func isStale(written, live *object) bool {
	return cmp.Or(written.GetUID(), live.GetUID()) != live.GetUID() ||
		cmp.Or(written.GetResourceVersion(), live.GetResourceVersion()) != live.GetResourceVersion()
}

// trackFields returns the result of a write, with its managedFields. For a server-side apply, written is the request.
func trackFields(r request, live, written *object) (*object, error) {
	manager := cmp.Or(r.query.Get("fieldManager"), "unknown")
	if !r.isApply() {
		return trackUpdate(live, written, manager)
	}
	force := r.query.Get("force") == "true"
	result, err := fieldManagerFor(written).Apply(copyOrEmpty(live, written), written, manager, force)
	if err != nil {
		return nil, err
	}
	return result.(*object), nil
}

// trackUpdate returns written with the fields that differ from live's, which may be nil, owned by a manager.
func trackUpdate(live, written *object, manager string) (*object, error) {
	result, err := fieldManagerFor(written).Update(copyOrEmpty(live, written), written, manager)
	if err != nil {
		return nil, err
	}
	return result.(*object), nil
}

func fieldManagerFor(o *object) *managedfields.FieldManager {
	return managedfieldstest.NewFakeFieldManager(managedfields.NewDeducedTypeConverter(), o.GroupVersionKind())
}

// copyOrEmpty returns a copy of live or, if that is nil, an empty object of the same kind as written.
func copyOrEmpty(live, written *object) *object {
	if live != nil {
		return live.DeepCopy()
	}
	empty := &object{}
	empty.SetGroupVersionKind(written.GroupVersionKind())
	return empty
}

func (s *Server) delete(verb string, r request, live *object, options *metav1.DeleteOptions) (any, error) {
	if options != nil && options.Preconditions != nil && options.Preconditions.UID != nil &&
		*options.Preconditions.UID != live.GetUID() {
		return nil, apierrors.NewConflict(r.groupResource(), r.name,
			errors.New("the UID in the precondition does not match"))
	}
	deleted := markDeleted(live)
	s.commit(verb, deleted)
	return deleted, nil
}

// commit logs and stores a client's write.
func (s *Server) commit(verb string, written *object) {
	s.writes = append(s.writes, verb+" "+nameOf(written))
	s.save(written)
}
