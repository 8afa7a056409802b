package items

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/helm"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/source"
	"github.com/eksflow/eksflow/internal/spec"
)

type releaseItem struct {
	Work
	spec.Release
	kubernetes spec.Version
	chart      helm.Chart
	facts      helm.Facts
	values     helm.Values
}

func (w Work) openRelease(ctx context.Context, request Request) (_ kind, err error) {
	r := &releaseItem{Work: w, Release: *request.Release, kubernetes: request.Version}
	if r.chart, err = r.download(ctx); err != nil {
		return nil, err
	}
	r.values = r.asWritten()
	if _, err := w.Secrets.Tree(ctx, r.values); err != nil {
		return nil, err
	}
	r.facts, err = r.chart.Read(r.values)
	return r, err
}

// asWritten is the values with their references unresolved.
func (r *releaseItem) asWritten() helm.Values {
	values := helm.Values{}
	if spec.Given(r.Values) {
		_ = utiljson.Unmarshal(r.Values, &values) // Validation has seen that it is an object.
	}
	return values
}

func (r *releaseItem) download(ctx context.Context) ([]byte, error) {
	from, address := r.fetcher(r.Remote), r.Chart
	switch {
	case r.IsLocal():
		data, err := r.Content.Bytes()
		if err != nil {
			return nil, problem.New(problem.BadInput, "release %s: its content is not base64", r.Name)
		}
		return data, nil
	case r.Repo != "":
		index, err := from.Index(ctx, r.Repo)
		if err != nil {
			return nil, err
		}
		var listed string
		if address, listed, err = helm.Find(index, r.Repo, r.Chart, r.Version); err != nil {
			return nil, err
		}
		from.Digest = cmp.Or(from.Digest, listed)
		if origin(address) != origin(r.Repo) {
			from.Username, from.Password = "", "" // They were given for the repository alone.
		}
		if !strings.HasPrefix(address, "http") && !strings.HasPrefix(address, "oci://") {
			return nil, problem.New(problem.BadInput, "%s lists chart %s at %s, which is not a web address", r.Repo, r.Chart, address)
		}
		if strings.HasPrefix(address, "oci://") {
			from.Digest = "" // The index has the archive's digest, not the artifact's.
		}
	case strings.HasPrefix(address, "oci://") && r.Version != "":
		address += ":" + strings.ReplaceAll(r.Version, "+", "_") // A tag cannot hold a plus.
	}
	return from.Get(ctx, address)
}

func origin(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.Scheme + "://" + parsed.Host
}

func (r *releaseItem) content() string {
	return source.Digest(fmt.Appendf(nil, "%s %s %s", r.chart.Digest(), r.CRDs, r.Values))
}

func (r *releaseItem) String() string { return "release " + r.Namespace + "/" + r.HelmName() }

func (r *releaseItem) record(old inventory.Record, state helm.State) inventory.Record {
	adopted := state.Present() && (old.Release == nil && !state.Ours || old.Release != nil && old.Release.Adopted)
	return inventory.Record{Release: &inventory.Release{Namespace: r.Namespace, Name: r.HelmName(), Adopted: adopted}}
}

// differences never shows a stored value, or a resolved one: either may be a secret.
func (r *releaseItem) differences(ctx context.Context, state helm.State) ([]plan.Field, error) {
	var fields []plan.Field
	if !state.Present() {
		state = helm.State{}
	}
	if state.ChartDigest != r.chart.Digest() {
		fields = append(fields, plan.Field{Path: "chart", From: state.Chart, To: fmt.Sprintf("%s (%.8s)", r.facts.Label, r.chart.Digest())})
	}
	if state.Present() && !state.Deployed() {
		fields = append(fields, plan.Field{Path: "status", From: state.Status, To: "deployed"})
	}
	written := map[string]string{}
	for _, f := range plan.Compare("values", nil, r.asWritten()) {
		written[f.Path] = f.To
	}
	stored, wanted := spec.Reshape[any](helm.MergeValues(nil, state.Values)), spec.Reshape[any](r.values)
	for _, f := range plan.Compare("values", stored, wanted) {
		fields = append(fields, plan.Field{Path: f.Path, From: hidden(f.From), To: cmp.Or(written[f.Path], hidden(f.To))})
	}
	if len(fields) > 0 {
		return fields, nil
	}
	refs, err := r.objectsIn(state.Manifest, r.Namespace)
	for i := 0; i < len(refs) && err == nil; i++ {
		var live *kube.Object
		if live, err = r.Kube.Get(ctx, refs[i]); live == nil && err == nil && refs[i].Kind != "Job" {
			fields = append(fields, plan.Field{Path: refs[i].String(), To: "created again"})
		}
	}
	return fields, err
}

// objectsIn names what a release's stored manifest holds.
func (w Work) objectsIn(stored, namespace string) ([]spec.ObjectRef, error) {
	documents, err := manifest.Split([]byte(stored))
	var refs []spec.ObjectRef
	for _, document := range documents {
		var object kube.Object
		if json.Unmarshal(document, &object) == nil && object.GetName() != "" {
			ref := manifest.RefOf(&object)
			ref.Namespace = cmp.Or(ref.Namespace, namespace)
			if located, err := w.Kube.Locate(ref, ""); err == nil {
				ref = located
			}
			refs = append(refs, ref)
		}
	}
	return refs, err
}

// renderFailure is why the chart does not render, in words that hold no secret.
// A template can put a value into its error in any form, so where the values
// have secrets, the words come from a run with the references in their place.
func (r *releaseItem) renderFailure(actual error) error {
	if actual == nil || !secrets.Mentioned(string(r.Values)) {
		return actual
	}
	if err := r.chart.Render(r.Namespace, r.HelmName(), r.asWritten(), r.kubernetes); err != nil {
		return err
	}
	return errors.New("the chart does not render with the secrets' values; its message is withheld, as it may quote them")
}

func (r *releaseItem) survey(ctx context.Context, report *report, old inventory.Record) (inventory.Record, error) {
	report.Kind, report.Rules = plan.DeployRelease, []guard.Rule{guard.Records, guard.Hooks}
	var state helm.State
	if r.Kube != nil {
		release, err := helm.Open(r.Kube, r.Namespace, r.HelmName())
		if err != nil {
			return old, err
		}
		if state, err = release.State(); err != nil {
			return old, err
		}
	}
	report.change.Title = "Install " + r.String()
	if state.Present() {
		report.change = plan.Change{Title: "Upgrade " + r.String(), Disruptive: true}
	}
	var err error
	if report.fields, err = r.differences(ctx, state); err != nil {
		return old, err
	}
	if len(report.fields) > 0 {
		if failure := r.renderFailure(r.chart.Render(r.Namespace, r.HelmName(), r.values, r.kubernetes)); failure != nil && r.chart.LooksAtCluster() {
			report.warn("chart", r.String(), "correct the values, unless the chart fails only because this check has no cluster to look at", failure)
		} else if failure != nil {
			report.block("chart", r.String(), "correct the chart or its values", failure)
		}
	}
	return r.record(old, state), r.surveyCRDs(ctx, report)
}

func (r *releaseItem) apply(ctx context.Context, old inventory.Record, register func(inventory.Record) error) error {
	release, err := helm.Open(r.Kube, r.Namespace, r.HelmName())
	if err != nil {
		return err
	}
	state, err := r.settled(ctx, release)
	if err != nil {
		return err
	}
	if err := register(r.record(old, state)); err != nil {
		return err
	}
	if err := r.applyCRDs(ctx); err != nil {
		return err
	}
	fields, err := r.differences(ctx, state)
	if err != nil || len(fields) == 0 {
		return err // Helm calls a release deployed only after the wait.
	}
	if err := r.ensureNamespace(ctx); err != nil {
		return err
	}

	deployment := helm.Deployment{Chart: r.chart, Values: r.values, Timeout: r.hookTimeout()}
	if r.Wait == nil || *r.Wait {
		deployment.Await = func(refs []spec.ObjectRef) error { return r.awaitReady(ctx, nil, refs) }
	}
	if err := release.Deploy(ctx, state, deployment); helm.FromTemplate(err) && secrets.Mentioned(string(r.Values)) {
		return problem.New(problem.Failed, "%s: %v", r, r.renderFailure(err))
	} else if err != nil {
		return err
	}
	// Helm only logs a failure to record its success.
	if state, err = release.State(); err == nil && !state.Deployed() {
		return fmt.Errorf("%s was applied, but is recorded as %s", r, state.Status)
	}
	return err
}

func (w Work) hookTimeout() time.Duration { return max(time.Until(w.Deadline), time.Minute) }

// settled clears what a dead attempt left. This run holds the cluster's lock,
// so an unfinished revision of eksflow's cannot be a live one.
func (w Work) settled(ctx context.Context, release *helm.Release) (state helm.State, err error) {
	err = w.Await(func() (err error) {
		switch state, err = release.State(); {
		case err != nil, !state.Pending() && !state.Uninstalling():
			return err
		case !state.Ours:
			return problem.Await("another Helm client to finish with %s, whose revision %d is %s (if that client has died, run helm rollback or helm uninstall)",
				release, state.Revision, state.Status)
		case state.Pending():
			err = release.Unlock(state)
		default:
			err = release.Uninstall(ctx, w.hookTimeout())
		}
		return cmp.Or(err, problem.Await("%s to read as unlocked", release))
	})
	return state, err
}

func (r *releaseItem) ensureNamespace(ctx context.Context) error {
	namespaces := r.Kube.Typed().CoreV1().Namespaces()
	_, err := namespaces.Get(ctx, r.Namespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.Namespace}}, metav1.CreateOptions{FieldManager: kube.FieldManager})
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// planUninstall lists what uninstall deletes.
func (w Work) planUninstall(ctx context.Context, record inventory.Record) ([]guard.Deletion, error) {
	if record.Release.Adopted {
		return nil, nil
	}
	refs, err := w.objectsOf(record)
	if err != nil {
		return nil, err
	}
	return w.deletionsOf(ctx, refs, func(live *kube.Object) bool { return live.GetAnnotations()["helm.sh/resource-policy"] != "keep" })
}

func (w Work) uninstall(ctx context.Context, record inventory.Record, _ []guard.Ref) error {
	if record.Release.Adopted {
		return nil
	}
	release, err := helm.Open(w.Kube, record.Release.Namespace, record.Release.Name)
	if err != nil {
		return err
	}
	state, err := w.settled(ctx, release)
	if err != nil {
		return err
	}
	if state.Revision > 0 {
		// Helm forgets the release before its objects are gone, so a retry needs them on record.
		refs, err := w.objectsIn(state.Manifest, record.Release.Namespace)
		record.Objects = refs
		if err := errors.Join(err, inventory.In(w.Kube).Put(ctx, record)); err != nil {
			return err
		}
		if err := release.Uninstall(ctx, w.hookTimeout()); err != nil {
			return err
		}
	}
	return w.awaitGone(ctx, record.Objects)
}
