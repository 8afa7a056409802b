package hooks

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/client-go/util/jsonpath"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets/redact"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Await waits until a hook's object is in the given state.
func Await(ctx context.Context, attempt *step.Attempt, request Request) error {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return err
	}
	wait := spec.ExpandWait(*request.Hook.WaitFor, attempt.Ref.Name, request.Hop, request.Hook.When)
	return run(ctx, attempt, request, func(*try) error {
		return attempt.Wait(ctx, func() error {
			object, err := readAwaited(ctx, client, wait.ObjectRef)
			if err != nil {
				return err
			}
			return checkState(wait, object)
		})
	})
}

// readAwaited returns the object of a wait, or nil if it or its kind does not exist yet.
func readAwaited(ctx context.Context, client *kube.Client, ref api.ObjectRef) (*kube.Object, error) {
	if resolved, err := client.ResolveNamespace(ref, "default"); err == nil {
		ref = resolved
	}
	return client.Get(ctx, ref)
}

// checkState returns a problem.NotYet unless the object has the field and the condition. A workload must also have
// finished its rollout, since its new image is in its spec long before it runs.
func checkState(wait api.WaitFor, object *kube.Object) error {
	if object == nil {
		return problem.Await("%s to exist", wait.ObjectRef)
	}
	if wait.Field != "" {
		if value := fieldOf(object, wait.Field); value != wait.Value {
			return problem.Await("%s to have %q in %s, not %s", wait.ObjectRef, wait.Value, wait.Field,
				describeValue(wait.Field, value))
		}
	}
	if wait.Condition != "" {
		if why := kube.WhyConditionIsNotMet(object, wait.Condition); why != "" {
			return problem.Await("%s to have the condition %s (%s)", wait.ObjectRef, wait.Condition,
				text.Truncate(text.OneLine(why), 300))
		}
	}
	if why := kube.WhyNotRolledOut(object); why != "" {
		return problem.Await("%s to roll out (%s)", wait.ObjectRef, why)
	}
	return nil
}

// fieldOf returns a field as kubectl's JSONPath output prints it. It is empty if the object lacks the field.
func fieldOf(object *kube.Object, field string) string {
	path := jsonpath.New("field").AllowMissingKeys(true)
	var value strings.Builder
	// Validation has parsed the path, and an index beyond a list's end is a missing field too.
	if path.Parse(spec.FieldTemplate(field)) != nil || path.Execute(&value, object.Object) != nil {
		return ""
	}
	return value.String()
}

// describeValue quotes a field's value, unless it may be a secret or is a whole list or object.
func describeValue(field, value string) string {
	switch {
	case value == "":
		return "nothing"
	case strings.ContainsAny(value[:1], "[{") || strings.Contains(field, "env") ||
		len(redact.Credentials(map[string]any{field: value})) > 0:
		return "another value"
	}
	return fmt.Sprintf("%.200q", redact.URLs(value))
}
