package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/deploy/source"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// extendedTTLSeconds is the TTL with which a Job that has ttlSecondsAfterFinished is created. A collected Job's result
// is lost, so this is long enough to outlast a worker outage. The Job gets its own TTL once the result is in the
// inventory.
const extendedTTLSeconds = 24 * 60 * 60

var ttlPath = []string{"spec", "ttlSecondsAfterFinished"}

func ttlOf(job *kube.Object) (seconds int64, given bool) {
	seconds, given, _ = unstructured.NestedInt64(job.Object, ttlPath...)
	return seconds, given
}

// jobDigestOf returns a digest of a Job that has a TTL, so that it runs again only when it changes. It returns "" for
// any other object.
func jobDigestOf(object *kube.Object) string {
	if _, given := ttlOf(object); !given || object.GroupVersionKind().GroupKind() != kube.JobKind {
		return ""
	}
	data, _ := object.MarshalJSON() // It was decoded from JSON.
	return source.Digest(data)
}

func withExtendedTTL(job *kube.Object) *kube.Object {
	job = job.DeepCopy()
	if seconds, _ := ttlOf(job); seconds >= 0 {
		_ = unstructured.SetNestedField(job.Object, max(seconds, extendedTTLSeconds), ttlPath...) // The field exists.
	}
	return job
}

// listSucceededJobs returns the digests of the manifest's Jobs that have already succeeded in their current form,
// under this manifest or another.
func (m *manifestItem) listSucceededJobs(
	ctx context.Context, old inventory.Record,
) (succeeded map[string]string, err error) {
	records := []inventory.Record{old}
	isNew := func(o *manifestObject) bool { return o.jobDigest != "" && old.SucceededJobs[o.ref.Key()] == "" }
	if m.Kube != nil && slices.ContainsFunc(m.objects, isNew) {
		records, err = inventory.NewStore(m.Kube).List(ctx)
		if err != nil {
			return nil, err
		}
	}
	succeeded = map[string]string{}
	for _, o := range m.objects {
		if o.jobDigest != "" && slices.ContainsFunc(records, func(record inventory.Record) bool {
			return record.SucceededJobs[o.ref.Key()] == o.jobDigest
		}) {
			succeeded[o.ref.Key()] = o.jobDigest
		}
	}
	return succeeded, nil
}

// hasExtendedTTL reports whether a live Job has yet to get its own TTL.
func hasExtendedTTL(live, desired *kube.Object) bool {
	if live == nil || live.GetDeletionTimestamp() != nil {
		return false
	}
	has, _ := ttlOf(live)
	wants, _ := ttlOf(desired)
	return has == extendedTTLSeconds && wants != extendedTTLSeconds
}

func (m *manifestItem) planSucceededJob(ctx context.Context, b *planBuilder, o *manifestObject) error {
	live, err := m.Kube.Get(ctx, o.ref)
	if hasExtendedTTL(live, o.desired) {
		seconds, _ := ttlOf(o.desired)
		path := o.ref.String() + " spec.ttlSecondsAfterFinished"
		b.fields = append(b.fields, api.FieldChange{
			Path: path, From: fmt.Sprint(extendedTTLSeconds), To: fmt.Sprint(seconds),
		})
	}
	return err
}

// waitForJobs waits for the Jobs that have a TTL, records each success, and returns the first failure. In both cases
// it restores the Job's own TTL.
func (m *manifestItem) waitForJobs(
	ctx context.Context, jobs []*manifestObject, record inventory.Record, saveRecord saveRecordFunc,
) error {
	return m.Poll(func() error {
		var running []string
		for _, o := range jobs {
			live, err := m.Kube.Get(ctx, o.ref)
			if err != nil {
				return err
			}
			var reason string
			var failure error
			if record.SucceededJobs[o.ref.Key()] == "" && shouldWait(m.Wait) {
				reason, failure = m.Kube.CheckJob(ctx, o.ref, live)
			}
			if _, jobFailed := errors.AsType[*problem.Error](failure); failure != nil && !jobFailed {
				return failure // The Job may still be running, so it keeps its extended TTL.
			}
			if reason != "" {
				running = append(running, fmt.Sprintf("%s to finish (%s)", o.ref, reason))
				continue
			}
			if failure == nil {
				record.SucceededJobs = maps.Clone(record.SucceededJobs)
				record.SucceededJobs[o.ref.Key()] = o.jobDigest
				if err := saveRecord(record); err != nil {
					return err
				}
			}
			if err := cmp.Or(m.restoreJobTTL(ctx, o, live), failure); err != nil {
				return err
			}
		}
		if len(running) > 0 {
			return problem.Await("%s", text.JoinFirst(running, 5))
		}
		return nil
	})
}

// restoreJobTTL replaces a Job's extended TTL with its own.
func (m *manifestItem) restoreJobTTL(ctx context.Context, o *manifestObject, live *kube.Object) error {
	if !hasExtendedTTL(live, o.desired) {
		return nil
	}
	job := m.prepareForApply(o.ref, o.desired, live.GetAnnotations()[createdAnnotation] != "")
	job.SetUID(live.GetUID()) // If the Job is gone by now, this is a conflict and not a second run.
	if _, err := m.Kube.Apply(ctx, o.ref, job, kube.WriteOptions{Force: true}); !apierrors.IsConflict(err) {
		return kube.ClassifyWrite(o.ref, err)
	}
	return nil
}
