package hooks

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const checkName = "hook"

// Check returns what is known to keep a hook from working, without running it.
func Check(ctx context.Context, attempt *step.Attempt, request Request) ([]api.Finding, error) {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return nil, err
	}
	switch hook := request.Hook; {
	case hook.WaitFor != nil:
		return checkWait(ctx, attempt, client, request)
	case spec.IsGiven(hook.Job):
		return checkJob(ctx, attempt, client, request)
	case attempt.DryRun:
		return nil, nil // A role that only plans need not read secrets.
	}
	_, _, err = resolveCall(ctx, attempt, request.Hook)
	if failed, ok := errors.AsType[*problem.Error](err); ok {
		return request.finding(api.SeverityBlocker, "correct its secret reference", "%s", failed.Message), nil
	}
	return nil, err
}

func (r Request) finding(severity api.Severity, fix, format string, args ...any) []api.Finding {
	return []api.Finding{{
		Check: checkName, Severity: severity, Object: "hook " + r.Hook.Name, Fix: fix,
		Message: text.Truncate(text.OneLine(fmt.Sprintf(format, args...)), 600),
	}}
}

func checkJob(ctx context.Context, attempt *step.Attempt, client *kube.Client, request Request) ([]api.Finding, error) {
	job, err := newJob(request, attempt.Ref, "dry run")
	if err != nil {
		return nil, err
	}
	_, err = client.Typed().BatchV1().Jobs(job.Namespace).
		Create(ctx, job, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: kube.FieldManager})
	switch {
	case kube.IsAccessDenied(err), kube.IsWebhookDown(err):
		return nil, nil // The permissions and webhook checks report these.
	case apierrors.IsNotFound(err), kube.IsRejected(err):
		return request.finding(api.SeverityBlocker, "correct the Job", "the API server refuses its Job: %v", err), nil
	}
	return nil, err
}

func checkWait(ctx context.Context, attempt *step.Attempt, client *kube.Client, r Request) ([]api.Finding, error) {
	wait := spec.ExpandWait(*r.Hook.WaitFor, attempt.Ref.Name, r.Hop, r.Hook.When)
	object, err := readAwaited(ctx, client, wait.ObjectRef)
	switch {
	case kube.IsReadDenied(err):
		findings := r.finding(api.SeverityCouldNotCheck,
			"check its apiVersion and kind, and allow the worker to get it",
			"the worker may not read %s", wait.ObjectRef)
		findings[0].Deferred = attempt.DryRun
		return findings, nil
	case object == nil && err == nil:
		return r.finding(api.SeverityWarning, "correct waitFor, unless the awaited change creates the object",
			"there is no %s in %s", wait.ObjectRef, wait.APIVersion), nil
	}
	return nil, err
}
