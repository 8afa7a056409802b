// Package cleanup is the Kubernetes side of a teardown: it has controllers
// remove what they made in AWS, while they still run.
package cleanup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// Cleaner serves one activity attempt. Each method makes one pass, and is a problem.NotYet until its work is seen to be done.
type Cleaner struct {
	kube *kube.Client
	// stripAfter is zero without consent to strip finalizers.
	stripAfter time.Duration
	// deleted has the UIDs that each name has been deleted under.
	deleted map[string][]types.UID
	// releasing has the ephemeral volumes whose pods have been deleted.
	releasing sets.Set[string]
	// denying is set once the admission policy has been written.
	denying bool
}

// New returns a Cleaner that strips finalizers that have held for stripAfter, unless that is zero.
func New(client *kube.Client, stripAfter time.Duration) *Cleaner {
	return &Cleaner{kube: client, stripAfter: stripAfter, deleted: map[string][]types.UID{}, releasing: sets.New[string]()}
}

func field(object *kube.Object, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...) // Another shape is the same as none.
	return value
}

func jsonOf(value any) string {
	data, _ := json.Marshal(value) // The values are text, or came from JSON.
	return string(data)
}

// succeededOrWaits is true of a pass that is done or under way, and false of one that failed.
func succeededOrWaits(err error) bool {
	_, waiting := errors.AsType[*problem.NotYet](err)
	return err == nil || waiting
}

func (c *Cleaner) list(ctx context.Context, keep func(*kube.Object) bool, kinds ...schema.GroupKind) ([]*kube.Object, error) {
	var objects []*kube.Object
	for _, kind := range kinds {
		err := c.kube.EachOfKind(ctx, kind, func(object *kube.Object) {
			if keep == nil || keep(object) {
				objects = append(objects, object)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// maxReturns allows for one reconciliation that was already under way when its owner was suspended.
const maxReturns = 1

// remove deletes objects. It is nil only if it is given none.
func (c *Cleaner) remove(ctx context.Context, objects []*kube.Object) error {
	var lingering []string
	for _, object := range objects {
		ref := manifest.RefOf(object)
		if seen := c.deleted[ref.Key()]; !slices.Contains(seen, object.GetUID()) {
			if len(seen) > maxReturns {
				return cameBack(object)
			}
			c.deleted[ref.Key()] = append(seen, object.GetUID())
		}
		if err := c.kube.Delete(ctx, ref, object); err != nil {
			return fmt.Errorf("delete %s: %w", ref, err)
		}
		if err := c.kube.StripFinalizers(ctx, ref, object, c.stripAfter); err != nil {
			return err
		}
		lingering = append(lingering, kube.Lingering(ref, object))
	}
	if len(lingering) == 0 {
		return nil
	}
	return problem.Await("%s to be gone", text.Some(lingering, 5))
}

// cameBack halts a teardown that something is working against.
func cameBack(object *kube.Object) error {
	return problem.New(problem.Failed, "%s comes back after it is deleted. It is recreated by %s. Stop that, then run again",
		manifest.RefOf(object), ownerOf(object))
}

func ownerOf(object *kube.Object) string {
	labels := object.GetLabels()
	application, _, _ := strings.Cut(object.GetAnnotations()["argocd.argoproj.io/tracking-id"], ":")
	application = cmp.Or(application, labels["argocd.argoproj.io/instance"])
	if application != "" {
		return "Argo CD application " + application
	}
	for _, flux := range []string{"kustomize.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io"} {
		if name := labels[flux+"/name"]; name != "" {
			return fmt.Sprintf("Flux's %s/%s (%s)", labels[flux+"/namespace"], name, flux)
		}
	}
	if owner := metav1.GetControllerOf(object); owner != nil {
		return owner.Kind + " " + owner.Name
	}
	var managers []string
	for _, entry := range object.GetManagedFields() {
		managers = append(managers, entry.Manager)
	}
	return "one of its field managers: " + text.Some(managers, 5)
}

// podObject has as much of a pod as a delete needs.
func podObject(pod *corev1.Pod) *kube.Object {
	object := &kube.Object{}
	object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
	object.SetNamespace(pod.Namespace)
	object.SetName(pod.Name)
	object.SetUID(pod.UID)
	object.SetDeletionTimestamp(pod.DeletionTimestamp)
	return object
}
