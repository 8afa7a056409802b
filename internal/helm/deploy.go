package helm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"helm.sh/helm/v3/pkg/action"
	helmkube "helm.sh/helm/v3/pkg/kube"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// Digest is short enough for a label.
func (c Chart) Digest() string {
	sum := sha256.Sum256(c)
	return fmt.Sprintf("%x", sum[:16])
}

// Deployment is what to install or upgrade to.
type Deployment struct {
	Chart  Chart
	Values Values
	// Timeout is for each hook.
	Timeout time.Duration
	// Await, if set, stands in for Helm's own wait, which cannot be cancelled and does not say what it is waiting for.
	Await func([]spec.ObjectRef) error
}

// Deploy installs or upgrades. It never rolls back or uninstalls.
func (r *Release) Deploy(ctx context.Context, state State, d Deployment) error {
	loaded, err := d.Chart.load()
	if err != nil {
		return err
	}
	marks := map[string]string{revisionLabel: strconv.Itoa(state.Revision + 1), chartLabel: d.Chart.Digest()}
	if plain, ok := r.config.KubeClient.(*helmkube.Client); ok {
		r.config.KubeClient = awaiting{plain, d.Await}
	}
	return r.run(ctx, func() error {
		// A release that was never deployed still needs its install hooks.
		if !state.everDeployed || !state.Present() {
			install := action.NewInstall(r.config)
			install.ReleaseName, install.Namespace, install.Labels, install.Replace = r.name, r.namespace, marks, state.Revision > 0
			install.SkipCRDs, install.PostRenderer, install.Wait, install.Timeout = true, keepCRDs{}, d.Await != nil, d.Timeout
			_, err := install.Run(loaded, d.Values)
			return err
		}
		upgrade := action.NewUpgrade(r.config)
		upgrade.Namespace, upgrade.Labels, upgrade.ResetValues, upgrade.MaxHistory = r.namespace, marks, true, maxHistory
		upgrade.PostRenderer, upgrade.Wait, upgrade.Timeout = keepCRDs{}, d.Await != nil, d.Timeout
		_, err := upgrade.Run(r.name, loaded, d.Values)
		return err
	})
}

// Uninstall runs the release's hooks and deletes its objects. It does not wait for them to go.
func (r *Release) Uninstall(ctx context.Context, timeout time.Duration) error {
	return r.run(ctx, func() error {
		uninstall := action.NewUninstall(r.config)
		uninstall.Timeout, uninstall.DeletionPropagation = timeout, "background"
		_, err := uninstall.Run(r.name)
		return err
	})
}

// run gives a meaning to Helm's errors, which are mostly text. Helm cannot be
// cancelled: it is left to run on, against a transport that has closed with ctx.
func (r *Release) run(ctx context.Context, operation func() error) error {
	_ = r.client.Trouble() // Forget what came before.
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("panic: %v", cause)
			}
		}()
		done <- operation()
	}()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if _, classed := errors.AsType[*problem.Error](err); err == nil || classed {
		return err
	}
	if own, ok := errors.AsType[awaitError](err); ok {
		return own.error
	}
	trouble := r.client.Trouble()
	if !kube.PolicyDenied(err) && (trouble != nil || passing.MatchString(err.Error())) {
		return fmt.Errorf("release %s was interrupted, and will be taken up again: %s", r.name, err.Error())
	}
	return problem.New(problem.Failed, "Helm failed on release %s/%s: %v. Nothing was rolled back; mend that and run again", r.namespace, r.name, err)
}

// passing is a race with another writer.
var passing = regexp.MustCompile(`the object has been modified|release: already exists|another operation .* is in progress|object is being deleted`)

type awaiting struct {
	*helmkube.Client
	await func([]spec.ObjectRef) error
}

func (a awaiting) Wait(resources helmkube.ResourceList, _ time.Duration) error {
	var refs []spec.ObjectRef
	for _, info := range resources {
		apiVersion, kind := info.Mapping.GroupVersionKind.ToAPIVersionAndKind()
		// Helm does not wait for Jobs either, and one may need a later hook.
		if kind != "Job" {
			refs = append(refs, spec.ObjectRef{APIVersion: apiVersion, Kind: kind, Namespace: info.Namespace, Name: info.Name})
		}
	}
	if err := a.await(refs); err != nil {
		return awaitError{err}
	}
	return nil
}

// awaitError carries our own error through Helm.
type awaitError struct{ error }

// keepCRDs marks the CRDs among a chart's templates, which Helm would
// otherwise delete, and every object of their kinds with them.
type keepCRDs struct{}

var separator = regexp.MustCompile(`(?m)^---[ \t]*\n`)

func (keepCRDs) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	var out bytes.Buffer
	for _, document := range separator.Split(rendered.String(), -1) {
		var object kube.Object
		data := []byte(document)
		if bytes.Contains(data, []byte("CustomResourceDefinition")) && yaml.Unmarshal(data, &object) == nil && object.GetKind() == "CustomResourceDefinition" {
			annotations, _, err := unstructured.NestedNullCoercingStringMap(object.Object, "metadata", "annotations")
			if err != nil {
				return nil, err
			}
			object.SetAnnotations(labels.Merge(annotations, labels.Set{helmkube.ResourcePolicyAnno: helmkube.KeepPolicy}))
			if data, err = yaml.Marshal(&object); err != nil {
				return nil, err
			}
		}
		if len(data) > 0 {
			out.WriteString("---\n")
			out.Write(data)
		}
	}
	return &out, nil
}
