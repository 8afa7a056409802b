package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// RunJob creates a Job unless it exists, and returns a problem.NotYet until it has finished.
func (c *Client) RunJob(ctx context.Context, want *batchv1.Job) error {
	jobs := c.typed.BatchV1().Jobs(want.Namespace)
	job, err := jobs.Get(ctx, want.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		job, err = jobs.Create(ctx, want, metav1.CreateOptions{FieldManager: FieldManager})
	}
	if apierrors.IsNotFound(err) {
		return problem.New(problem.Failed, "Job %s/%s cannot be created: %v", want.Namespace, want.Name, err)
	}
	if err != nil {
		return err
	}
	return c.JobResult(ctx, job)
}

// JobResult returns nil for a Job that has completed, a permanent error for one that has failed, and otherwise a
// problem.NotYet.
func (c *Client) JobResult(ctx context.Context, job *batchv1.Job) error {
	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			return nil
		case condition.Type == batchv1.JobFailed:
			return problem.New(problem.Failed,
				"Job %s/%s failed: %s. Its pods' logs say why", job.Namespace, job.Name, condition.Message)
		}
	}
	// The Job's events are not read, since an upgrade's RBAC role does not allow that.
	pods, err := c.listJobPods(ctx, job)
	if err != nil {
		return err
	}
	cause := describeNewestPod(pods)
	if cause == "" {
		cause = describeMissingPod(ptr.Deref(job.Spec.Suspend, false), "")
	}
	return problem.Await("Job %s/%s to complete (%s)", job.Namespace, job.Name, cause)
}

// FinalPhase returns PodSucceeded or PodFailed for a Job or pod that has finished. It is empty until then.
func FinalPhase(object *Object) corev1.PodPhase {
	switch phase := corev1.PodPhase(stringAt(object, "status", "phase")); {
	case phase == corev1.PodSucceeded, isConditionTrue(object, string(batchv1.JobComplete)):
		return corev1.PodSucceeded
	case phase == corev1.PodFailed, isConditionTrue(object, string(batchv1.JobFailed)):
		return corev1.PodFailed
	}
	return ""
}

// WhyUnfinished says what holds up a Job or a pod: the state of its newest pod, or why it has none.
func (c *Client) WhyUnfinished(ctx context.Context, object *Object) (string, error) {
	if object.GetKind() != JobKind.Kind {
		var pod corev1.Pod
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pod); err != nil {
			return "", err
		}
		return describePod(&pod), nil
	}
	pods, err := c.listJobPods(ctx, object)
	if err != nil || len(pods) > 0 {
		return describeNewestPod(pods), err
	}
	suspended, _, _ := unstructured.NestedBool(object.Object, "spec", "suspend")
	return describeMissingPod(suspended, c.lastWarning(ctx, object)), nil
}

func (c *Client) listJobPods(ctx context.Context, job metav1.Object) ([]corev1.Pod, error) {
	ofJob := metav1.ListOptions{LabelSelector: batchv1.ControllerUidLabel + "=" + string(job.GetUID())}
	pods, err := c.typed.CoreV1().Pods(job.GetNamespace()).List(ctx, ofJob)
	if err != nil {
		return nil, err
	}
	return pods.Items, nil
}

// lastWarning returns an object's newest warning event, such as a quota's refusal of a Job's pod. It is empty if there
// is none or events cannot be read, since it only adds detail to a wait.
func (c *Client) lastWarning(ctx context.Context, object *Object) string {
	selector := fields.Set{"involvedObject.uid": string(object.GetUID()), "type": corev1.EventTypeWarning}
	events, err := c.typed.CoreV1().Events(object.GetNamespace()).
		List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil || len(events.Items) == 0 {
		return ""
	}
	newest := slices.MaxFunc(events.Items, func(a, b corev1.Event) int {
		return a.LastTimestamp.Compare(b.LastTimestamp.Time)
	})
	return withMessage(newest.Reason, newest.Message)
}

func describeMissingPod(suspended bool, warning string) string {
	switch {
	case suspended:
		return "it has no pod, since it is suspended"
	case warning != "":
		return "it has no pod: " + warning
	}
	return "it has no pod; see its events"
}

// describeNewestPod describes the state of the newest pod. It is empty if there are none.
func describeNewestPod(pods []corev1.Pod) string {
	if len(pods) == 0 {
		return ""
	}
	newest := slices.MaxFunc(pods, func(a, b corev1.Pod) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	return describePod(&newest)
}

func describePod(pod *corev1.Pod) string {
	if failure := SchedulingFailure(pod); failure != "" {
		return fmt.Sprintf("pod %s has no node: %s", pod.Name, failure)
	}
	if failure := podFailure(pod); failure != "" {
		return fmt.Sprintf("pod %s: %s", pod.Name, failure)
	}
	for _, status := range containerStatuses(pod) {
		if waiting := status.State.Waiting; waiting != nil {
			return fmt.Sprintf("pod %s: %s", pod.Name, waiting.Reason)
		}
	}
	return withMessage(fmt.Sprintf("pod %s is %s", pod.Name, cmp.Or(pod.Status.Phase, corev1.PodPending)),
		pod.Status.Message)
}

// CheckJob returns what holds up a Job, which is empty once it has succeeded or if it is suspended. It returns a
// permanent error if the Job has failed or is nil, meaning deleted.
func (c *Client) CheckJob(ctx context.Context, ref api.ObjectRef, job *Object) (string, error) {
	if job == nil {
		return "", problem.New(problem.Failed,
			"%s was deleted before its result was seen. Find out whether it did its work before you run again", ref)
	}
	for _, condition := range conditionsOf(job) {
		if condition.kind == string(batchv1.JobFailed) && condition.status == string(corev1.ConditionTrue) {
			return "", problem.New(problem.Failed,
				"%s failed: %s. Read its pods' logs, delete it if it is still there, and run again",
				ref, condition.message)
		}
	}
	suspended, _, _ := unstructured.NestedBool(job.Object, "spec", "suspend")
	if suspended || isConditionTrue(job, string(batchv1.JobComplete)) {
		return "", nil
	}
	return c.WhyUnfinished(ctx, job)
}
