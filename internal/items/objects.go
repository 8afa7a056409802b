package items

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/spec"
)

// These are written with the object itself, so they are true of it whatever happens to a run.
const (
	// manifestMark names the manifest that has the object now.
	manifestMark = "eksflow.io/manifest"
	// createdMark is on an object that eksflow created, and so may delete.
	createdMark = "eksflow.io/created"
)

const crdKind = "CustomResourceDefinition"

// resolveSecret fills in the references of a Secret, or of a merge patch for one.
// It moves stringData into data, where server-side apply can see a key go.
func (w Work) resolveSecret(ctx context.Context, secret map[string]any) (err error) {
	data, _ := secret["data"].(map[string]any)
	for key, value := range data {
		if s, isText := value.(string); isText {
			if data[key], err = w.Secrets.Data(ctx, s); err != nil {
				return err
			}
		}
	}
	plain, _ := secret["stringData"].(map[string]any)
	for key, value := range plain {
		s, isText := value.(string)
		if !isText {
			return problem.New(problem.BadInput, "stringData.%s of a Secret is not text; put it in quotes", key)
		}
		if s, err = w.Secrets.Text(ctx, s); err != nil {
			return err
		}
		if !secrets.Mentioned(value.(string)) {
			w.Secrets.Remember(s)
		}
		if data == nil {
			data = map[string]any{}
		}
		data[key], secret["data"] = base64.StdEncoding.EncodeToString([]byte(s)), data
	}
	delete(secret, "stringData")
	return nil
}

var immutable = regexp.MustCompile(`immutable|may not change|cannot change|updates to statefulset spec|pod updates may not`)

func isImmutable(err error) bool {
	return apierrors.IsInvalid(err) && immutable.MatchString(err.Error())
}

// explain says which object a write's error is about, and which errors are only a matter of time.
func explain(ref spec.ObjectRef, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kube.ErrUnknownKind):
		return problem.Await("the cluster to serve %s in %s, for %s", ref.Kind, ref.APIVersion, ref)
	case lacksSomething(err):
		return problem.Await("what %s needs: %v", ref, err)
	case kube.Invalid(err):
		return problem.New(problem.Rejected, "the Kubernetes API refused %s: %v. Fix that, then run again", ref, err)
	}
	return fmt.Errorf("%s: %w", ref, err)
}

var missingReference = regexp.MustCompile(
	`(serviceaccount|RuntimeClass) ".*" not found|no PriorityClass with name|status unknown for quota`)

// lacksSomething is true of a refusal that ends once another object has been created.
func lacksSomething(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && missingReference.MatchString(err.Error())
}

// surveyUpdate adds what updating an object would delete, such as the claims of a StatefulSet that shrinks.
func (w Work) surveyUpdate(ctx context.Context, r *report, live, after *kube.Object) error {
	deletions, err := w.Kube.UpdateDeletions(ctx, live, after)
	if len(deletions) > 0 {
		r.Replaces = append(r.Replaces, deletions...)
		r.change.Disruptive, r.change.OneWay = true, true
	}
	return err
}

// checkUpdate withholds an update that would delete what was not approved, which no transport can see. live may be nil.
func (w Work) checkUpdate(ctx context.Context, live, after *kube.Object) error {
	if live == nil {
		return nil
	}
	deletions, err := w.Kube.UpdateDeletions(ctx, live, after)
	if err != nil || len(deletions) == 0 {
		return err
	}
	return guard.Check(ctx, guard.Request{Deletions: deletions})
}
