package helm

import (
	"cmp"
	"fmt"
	"slices"

	"helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"

	"github.com/eksflow/eksflow/internal/kube"
)

// Event is a point at which hooks run.
type Event string

// The events of the operations that eksflow runs.
const (
	PreInstall  = Event(release.HookPreInstall)
	PostInstall = Event(release.HookPostInstall)
	PreUpgrade  = Event(release.HookPreUpgrade)
	PostUpgrade = Event(release.HookPostUpgrade)
	PreDelete   = Event(release.HookPreDelete)
	PostDelete  = Event(release.HookPostDelete)
)

// Phase is the state of a hook's run.
type Phase string

// The phases of a hook that has been started.
const (
	Running   = Phase(release.HookPhaseRunning)
	Succeeded = Phase(release.HookPhaseSucceeded)
	Failed    = Phase(release.HookPhaseFailed)
)

// DeletePolicy says when a hook's objects are deleted.
type DeletePolicy string

// The optional delete policies. eksflow always deletes a hook's old objects before it creates new ones.
const (
	AfterSuccess = DeletePolicy(release.HookSucceeded)
	AfterFailure = DeletePolicy(release.HookFailed)
)

// Hook is one hook of a revision. Its phase is stored with the revision.
type Hook struct {
	Objects []*kube.Object
	record  *release.Hook
}

// Phase returns the hook's phase, which is empty until it has been started.
func (h Hook) Phase() Phase { return Phase(h.record.LastRun.Phase) }

// SetPhase sets the hook's phase, and its start or completion time.
func (h Hook) SetPhase(phase Phase) {
	run := &h.record.LastRun
	run.Phase = release.HookPhase(phase)
	if phase == Running {
		run.StartedAt = helmtime.Now()
	} else {
		run.CompletedAt = helmtime.Now()
	}
}

// HasDeletePolicy reports whether the hook has the given delete policy.
func (h Hook) HasDeletePolicy(policy DeletePolicy) bool {
	return slices.Contains(h.record.DeletePolicies, release.HookDeletePolicy(policy))
}

// IsHook reports whether a hook of any release created the object.
func IsHook(object *kube.Object) bool { return object.GetAnnotations()[release.HookAnnotation] != "" }

// PendingHooks returns an event's hooks in Helm's order, or none if that event is done.
func (r *Revision) PendingHooks(event Event) ([]Hook, error) {
	if r.hooksDone(event) {
		return nil, nil
	}
	var hooks []Hook
	for _, record := range r.record.Hooks {
		if !slices.Contains(record.Events, release.HookEvent(event)) {
			continue
		}
		objects, err := decodeManifest(record.Manifest)
		if err != nil {
			return nil, fmt.Errorf("hook %s: %w", record.Path, err)
		}
		for _, object := range objects {
			if object.GetName() == "" {
				// Replace generateName with a fixed name, so that the object can be found again after a crash.
				object.SetName(fmt.Sprintf("%s%s-%d", object.GetGenerateName(), event, r.Number()))
			}
		}
		hooks = append(hooks, Hook{Objects: objects, record: record})
	}
	slices.SortStableFunc(hooks, func(a, b Hook) int {
		return cmp.Or(cmp.Compare(a.record.Weight, b.record.Weight), cmp.Compare(a.record.Name, b.record.Name))
	})
	return hooks, nil
}

// HasRunningHook reports whether the revision stopped while a hook was running.
func (r *Revision) HasRunningHook() bool {
	return !r.IsDeployed() && slices.ContainsFunc(r.record.Hooks, func(h *release.Hook) bool {
		return h.LastRun.Phase == release.HookPhaseRunning
	})
}

// postEvent maps each pre event to the post event of the same operation.
var postEvent = map[Event]Event{PreInstall: PostInstall, PreUpgrade: PostUpgrade, PreDelete: PostDelete}

func (r *Revision) hooksDone(event Event) bool {
	done := Event(r.record.Labels[hooksDoneLabel])
	return r.WrittenByEksflow() && done != "" && (done == event || done == postEvent[event])
}

// MarkHooksDone records that an event's hooks are done. Helm stores one phase for each hook, so it resets the hooks
// that run again at the post event.
func (r *Revision) MarkHooksDone(event Event) {
	r.record.Labels[hooksDoneLabel] = string(event)
	for _, hook := range r.record.Hooks {
		if slices.Contains(hook.Events, release.HookEvent(postEvent[event])) {
			hook.LastRun = release.HookExecution{}
		}
	}
}
