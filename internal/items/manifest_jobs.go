package items

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/source"
	"github.com/eksflow/eksflow/internal/text"
)

// A Job with ttlSecondsAfterFinished takes its result with it. So it is created with heldSeconds, which outlasts a
// worker's absence, and gets its own time to live once the result is in the inventory.
const heldSeconds = 24 * 60 * 60

var ttlPath = []string{"spec", "ttlSecondsAfterFinished"}

func ttlOf(job *kube.Object) (seconds int64, given bool) {
	seconds, given, _ = unstructured.NestedInt64(job.Object, ttlPath...)
	return seconds, given
}

// runDigest tells one run of a Job with a time to live from the next. It is empty for any other object.
func runDigest(object *kube.Object) string {
	if _, given := ttlOf(object); !given || object.GroupVersionKind().GroupKind() != kube.JobKind {
		return ""
	}
	data, _ := object.MarshalJSON() // It was decoded from JSON.
	return source.Digest(data)
}

func held(job *kube.Object) *kube.Object {
	job = job.DeepCopy()
	if seconds, _ := ttlOf(job); seconds >= 0 {
		_ = unstructured.SetNestedField(job.Object, max(seconds, heldSeconds), ttlPath...) // The field exists.
	}
	return job
}

// jobsThatRan returns the digests of the manifest's Jobs that have succeeded as they are now, in any manifest.
func (m *manifestItem) jobsThatRan(ctx context.Context, old inventory.Record) (ran map[string]string, err error) {
	records := []inventory.Record{old}
	isNew := func(o *manifestObject) bool { return o.run != "" && old.Ran[o.ref.Key()] == "" }
	if m.Kube != nil && slices.ContainsFunc(m.objects, isNew) {
		if records, err = inventory.In(m.Kube).All(ctx); err != nil {
			return nil, err
		}
	}
	ran = map[string]string{}
	for _, o := range m.objects {
		if o.run != "" && slices.ContainsFunc(records, func(record inventory.Record) bool { return record.Ran[o.ref.Key()] == o.run }) {
			ran[o.ref.Key()] = o.run
		}
	}
	return ran, nil
}

// stillHeld is true of a live Job that has yet to get its own time to live.
func stillHeld(live, wanted *kube.Object) bool {
	if live == nil || live.GetDeletionTimestamp() != nil {
		return false
	}
	has, _ := ttlOf(live)
	wants, _ := ttlOf(wanted)
	return has == heldSeconds && wants != heldSeconds
}

func (m *manifestItem) surveyRanJob(ctx context.Context, r *report, o *manifestObject) error {
	live, err := m.Kube.Get(ctx, o.ref)
	if stillHeld(live, o.wanted) {
		seconds, _ := ttlOf(o.wanted)
		path := o.ref.String() + " spec.ttlSecondsAfterFinished"
		r.fields = append(r.fields, plan.Field{Path: path, From: fmt.Sprint(heldSeconds), To: fmt.Sprint(seconds)})
	}
	return err
}

// awaitJobs records each Job that succeeds, and fails with the first that does not. Either way the Job may then go.
func (m *manifestItem) awaitJobs(ctx context.Context, jobs []*manifestObject, record inventory.Record, register func(inventory.Record) error) error {
	return m.Await(func() error {
		var running []string
		for _, o := range jobs {
			live, err := m.Kube.Get(ctx, o.ref)
			if err != nil {
				return err
			}
			var reason string
			var failure error
			if record.Ran[o.ref.Key()] == "" && waits(m.Wait) {
				reason, failure = kube.JobState(o.ref, live)
			}
			if reason != "" {
				running = append(running, o.ref.String())
				continue
			}
			if failure == nil {
				record.Ran = maps.Clone(record.Ran)
				record.Ran[o.ref.Key()] = o.run
				if err := register(record); err != nil {
					return err
				}
			}
			if err := cmp.Or(m.releaseJob(ctx, o, live), failure); err != nil {
				return err
			}
		}
		if len(running) > 0 {
			return problem.Await("%s to finish", text.Some(running, 5))
		}
		return nil
	})
}

// releaseJob gives a held Job its own time to live.
func (m *manifestItem) releaseJob(ctx context.Context, o *manifestObject, live *kube.Object) error {
	if !stillHeld(live, o.wanted) {
		return nil
	}
	job := m.mark(o.ref, o.wanted, live.GetAnnotations()[createdMark] != "")
	job.SetUID(live.GetUID()) // If it has gone since, this is a conflict and not a second run.
	if _, err := m.Kube.Apply(ctx, o.ref, job, kube.WriteOptions{Force: true}); !apierrors.IsConflict(err) {
		return explain(o.ref, err)
	}
	return nil
}
