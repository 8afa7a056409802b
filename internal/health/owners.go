package health

import (
	"context"
	"time"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	appsVersion = "apps/v1"
	// maxOwners bounds the walk up a chain of owners, which could be a cycle.
	maxOwners = 10
	// rereadAfter is how often an owner that is missing pods is read again, to see whether it was scaled down.
	rereadAfter = 2 * time.Second
)

// isController reports whether the object is a built-in controller, which a View lists.
func isController(ref api.ObjectRef) bool { return ref.APIVersion == appsVersion }

func isPod(ref api.ObjectRef) bool { return ref.APIVersion == "v1" && ref.Kind == "Pod" }

// workloadName returns the name that findings, waivers and the baseline use for a workload.
func workloadName(ref api.ObjectRef) string { return ref.Kind + " " + ref.Namespace + "/" + ref.Name }

// OperatorOwner is a custom resource whose operator creates pods directly, with no built-in controller to give their
// number.
type OperatorOwner struct {
	Ref  api.ObjectRef `json:"ref"`
	Pods int           `json:"pods"`
	// Replicas and Generation are the object's at the time it had those pods, as far as the worker may read them.
	Replicas   *int64 `json:"replicas,omitempty"`
	Generation int64  `json:"generation,omitempty"`
}

// isUnreadable reports whether nothing is known that would distinguish a lost pod from a scale-down.
func (o OperatorOwner) isUnreadable() bool { return o.Replicas == nil && o.Generation == 0 }

// desiredPods returns how many pods it should have now, given its record in the baseline.
func (o OperatorOwner) desiredPods(before OperatorOwner) int {
	switch {
	case o.Replicas != nil && before.Replicas != nil && *before.Replicas > 0:
		return max(o.Pods, before.Pods*int(*o.Replicas)/int(*before.Replicas))
	case o.isUnreadable():
		return max(o.Pods, min(before.Pods, 1))
	case o.Generation == before.Generation:
		return max(o.Pods, before.Pods)
	}
	return o.Pods
}

// OwnerReader fetches a pod owner that is not a built-in controller, such as an operator's custom resource.
type OwnerReader func(context.Context, api.ObjectRef) (kube.PodOwner, error)

// ownerCache has the pod owners that are not built-in controllers. Each is read individually, and again only when it
// may have changed.
type ownerCache struct {
	read  OwnerReader
	known map[api.ObjectRef]*cachedOwner
}

type cachedOwner struct {
	kube.PodOwner
	readAt time.Time
	// pods is how many it had when it was read.
	pods int
}

func newOwnerCache(read OwnerReader) *ownerCache {
	return &ownerCache{read: read, known: map[api.ObjectRef]*cachedOwner{}}
}

func (o *ownerCache) get(
	ctx context.Context, ref api.ObjectRef, now time.Time, stale func(*cachedOwner) bool,
) (*cachedOwner, error) {
	if known := o.known[ref]; known != nil && !stale(known) {
		return known, nil
	}
	read, err := o.read(ctx, ref)
	if err != nil {
		return nil, err
	}
	o.known[ref] = &cachedOwner{PodOwner: read, readAt: now}
	return o.known[ref], nil
}

// operatorOwner reads an owner that currently has the given number of pods. It returns nil if the owner is gone.
func (o *ownerCache) operatorOwner(
	ctx context.Context, ref api.ObjectRef, pods int, before OperatorOwner, now time.Time,
) (*OperatorOwner, error) {
	known, err := o.get(ctx, ref, now, func(known *cachedOwner) bool {
		return known.pods != pods || pods < before.Pods && now.Sub(known.readAt) >= rereadAfter
	})
	if err != nil {
		return nil, err
	}
	known.pods = pods
	if known.Gone {
		return nil, nil
	}
	return &OperatorOwner{Ref: ref, Pods: pods, Replicas: known.Replicas, Generation: known.Generation}, nil
}

// topOwner follows controller references to the top. It returns the zero value if a controller on the way has been
// deleted.
func (o *ownerCache) topOwner(
	ctx context.Context, ref api.ObjectRef, controllers map[api.ObjectRef]controller, now time.Time,
) (api.ObjectRef, error) {
	for range maxOwners {
		var next api.ObjectRef
		switch c, exists := controllers[ref]; {
		case exists:
			next = c.owner
		case isController(ref):
			return api.ObjectRef{}, nil
		case !isPod(ref):
			known, err := o.get(ctx, ref, now, func(*cachedOwner) bool { return false })
			if err != nil {
				return ref, err
			}
			next = refOf(ref.Namespace, known.Controller)
		}
		if next.Name == "" {
			break
		}
		ref = next
	}
	return ref, nil
}
