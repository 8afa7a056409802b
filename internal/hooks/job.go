package hooks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// minJobTTL keeps a finished Job until a worker that was down has seen its result.
const minJobTTL = int32(24 * time.Hour / time.Second)

// RunJob creates a hook's Job once, and waits until it has finished.
func RunJob(ctx context.Context, attempt *step.Attempt, request Request) error {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return err
	}
	return run(ctx, attempt, request, func(t *try) error {
		want, err := newJob(request, attempt.Ref, t.key)
		if err != nil {
			return err
		}
		return attempt.Wait(ctx, func() error { return t.pollJob(ctx, client, want) })
	})
}

func (t *try) pollJob(ctx context.Context, client *kube.Client, want *batchv1.Job) error {
	jobs := client.Typed().BatchV1().Jobs(want.Namespace)
	job, err := jobs.Get(ctx, want.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && t.record.Job == want.Name {
		return verdict("Job %s/%s was deleted before its result was seen; find out whether it did its work",
			want.Namespace, want.Name)
	}
	if apierrors.IsNotFound(err) {
		job, err = jobs.Create(ctx, want, metav1.CreateOptions{FieldManager: kube.FieldManager})
		if apierrors.IsNotFound(err) || kube.IsRejected(err) {
			return verdict("its Job cannot be created: %v", err)
		}
	}
	if err != nil {
		return err
	}
	if t.record.Job != want.Name {
		t.record.Job = want.Name
		if err := t.save(ctx); err != nil {
			t.record.Job = ""
			return err
		}
	}
	return client.JobResult(ctx, job)
}

// newJob returns a hook's Job. Its name depends on the try and on the manifest, so that a corrected one is created.
func newJob(request Request, cluster api.ClusterRef, key string) (*batchv1.Job, error) {
	hook := request.Hook
	job, err := validate.ParseJob(hook.Job)
	if err != nil {
		return nil, problem.New(problem.BadInput, "hook %s: %v", hook.Name, err)
	}
	job.Name = fmt.Sprintf("eksflow-%s-%.10s", hook.Name, plan.Digest(key, string(hook.Job)))
	job.GenerateName = ""
	job.Namespace = cmp.Or(job.Namespace, metav1.NamespaceDefault)
	job.Spec.TTLSecondsAfterFinished = new(max(ptr.Deref(job.Spec.TTLSecondsAfterFinished, 0), minJobTTL))
	metav1.SetMetaDataLabel(&job.ObjectMeta, "eksflow.io/hook", hook.Name)
	metav1.SetMetaDataLabel(&job.ObjectMeta, "eksflow.io/hop", request.Hop.String())

	// These come first, so that the Job's own variables can refer to them.
	told := []corev1.EnvVar{
		{Name: "EKSFLOW_CLUSTER", Value: cluster.Name},
		{Name: "EKSFLOW_REGION", Value: cluster.Region},
		{Name: "EKSFLOW_HOP", Value: request.Hop.String()},
		{Name: "EKSFLOW_POINT", Value: string(hook.When)},
	}
	pod := &job.Spec.Template.Spec
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			containers[i].Env = slices.Concat(told, containers[i].Env)
		}
	}
	return job, nil
}
