package kube

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/problem"
)

// RunJob creates the Job unless it exists, and is a problem.NotYet until it has ended.
func (c *Client) RunJob(ctx context.Context, want *batchv1.Job) error {
	jobs := c.typed.BatchV1().Jobs(want.Namespace)
	job, err := jobs.Get(ctx, want.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		job, err = jobs.Create(ctx, want, metav1.CreateOptions{FieldManager: FieldManager})
	}
	if apierrors.IsNotFound(err) {
		return problem.New(problem.Failed, "Job %s/%s cannot be made: %v", want.Namespace, want.Name, err)
	}
	if err != nil {
		return err
	}
	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			return nil
		case condition.Type == batchv1.JobFailed:
			return problem.New(problem.Failed, "Job %s/%s failed: %s. Its pods' logs say why", job.Namespace, job.Name, condition.Message)
		}
	}
	return problem.Await("Job %s/%s to complete", job.Namespace, job.Name)
}
