package items

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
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
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err) && missingAccount.MatchString(err.Error()):
		return problem.Await("what %s needs: %v", ref, err)
	case kube.Invalid(err):
		return problem.New(problem.Rejected, "the Kubernetes API refused %s: %v. Mend that, then run again", ref, err)
	}
	return fmt.Errorf("%s: %w", ref, err)
}

var missingAccount = regexp.MustCompile(`serviceaccount ".*" not found`)

// removeObjects deletes what a manifest created, in reverse, and waits for each
// stage to be gone: a custom resource may need a controller of the same manifest.
func (w Work) removeObjects(ctx context.Context, manifest string, refs []spec.ObjectRef) (kept []string, err error) {
	stages := make([][]spec.ObjectRef, 3)
	for _, ref := range slices.Backward(refs) {
		stage := 1
		if ref.Kind == "Namespace" {
			stage = 2
		} else if !builtIn.MatchString(ref.APIVersion) {
			stage = 0
		}
		stages[stage] = append(stages[stage], ref)
	}
	for _, stage := range stages {
		var going []spec.ObjectRef
		for _, ref := range stage {
			live, err := w.Kube.Get(ctx, ref)
			switch {
			case err != nil:
				return nil, err
			case live == nil, live.GetAnnotations()[manifestMark] != manifest: // Another manifest has taken it over.
			case live.GetAnnotations()[createdMark] == "":
				kept = append(kept, ref.String()+", which eksflow did not create")
			case ref.Kind == crdKind:
				kept = append(kept, ref.String()+", since eksflow never deletes a CRD")
			default:
				if err := w.Kube.Delete(ctx, ref, live); err != nil {
					return nil, explain(ref, err)
				}
				going = append(going, ref)
			}
		}
		if err := w.awaitGone(ctx, going); err != nil {
			return nil, err
		}
	}
	return kept, nil
}

var builtIn = regexp.MustCompile(`^(v1|[a-z]+/.*|(rbac\.authorization|networking|storage|scheduling|admissionregistration|apiextensions|apiregistration)\.k8s\.io/.*)$`)

func (w Work) awaitGone(ctx context.Context, refs []spec.ObjectRef) error {
	return w.Await(func() error {
		var lingering []string
		for i := 0; i < len(refs) && len(lingering) < 5; {
			live, err := w.Kube.Get(ctx, refs[i])
			if err != nil {
				return err
			}
			// One that is not being deleted is somebody's new object of the same name.
			if live == nil || live.GetDeletionTimestamp() == nil {
				refs = slices.Delete(refs, i, i+1)
				continue
			}
			if err := w.Kube.StripFinalizers(ctx, refs[i], live, w.StripAfter); err != nil {
				return err
			}
			lingering = append(lingering, kube.Lingering(refs[i], live))
			i++
		}
		if len(lingering) > 0 {
			return problem.Await("%s to be gone", text.Some(lingering, 5))
		}
		return nil
	})
}
