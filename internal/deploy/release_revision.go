package deploy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// renderError is the error of a chart that does not render.
type renderError struct {
	error
	// dependsOnCluster is set if a change to the cluster could fix the error.
	dependsOnCluster bool
}

// mergeStoredValues merges the file's values over the stored ones if the release has storedValues: keep.
func (r *releaseItem) mergeStoredValues() (err error) {
	stored := r.history.Values()
	r.Secrets.RememberIn(stored)
	if r.move != nil && r.move.ValuesOf != 0 {
		if stored, err = r.history.ValuesOf(r.move.ValuesOf); err != nil {
			return err
		}
		r.Secrets.RememberIn(stored)
	}
	if r.StoredValues == api.KeepStoredValues {
		given := r.values
		r.values = helm.MergeValues(stored, given)
		if r.move != nil {
			r.values = r.chart.RemoveNulled(r.values, given)
		}
		r.chartInfo, err = r.chart.Inspect(r.values)
	}
	return err
}

const storedValuesFix = "add them to the file (see helm get values), or set storedValues: keep or drop on the release"

// checkLostValues returns an error if adopting the release would drop stored values, and storedValues is not set.
func (r *releaseItem) checkLostValues(old inventory.Record) error {
	last := r.history.Last()
	if old.Release != nil || last == nil || r.history.InstalledByEksflow() || r.StoredValues != "" {
		return nil
	}
	lost := helm.MissingValues(r.history.Values(), r.values)
	if len(lost) == 0 {
		return nil
	}
	return fmt.Errorf("another client installed it with values that the file lacks: %s", text.JoinFirst(lost, 10))
}

// diffChartAndValues returns how the chart and the values differ from the last revision's.
func (r *releaseItem) diffChartAndValues() []api.FieldChange {
	chart := api.FieldChange{Path: "chart", To: fmt.Sprintf("%s (%.8s)", r.chartInfo.NameAndVersion, r.chart.Digest())}
	last := r.history.Last()
	if last == nil {
		return append([]api.FieldChange{chart}, r.diffValues(nil, r.values, r.unresolvedValues())...)
	}
	r.Secrets.RememberIn(last.Values())
	fields := r.diffValues(last.Values(), r.values, r.unresolvedValues())
	if len(fields) == 0 && !helm.EqualValues(last.Values(), r.values) {
		fields = []api.FieldChange{{Path: "values", From: "as stored", To: "with different nulls or empty maps"}}
	}
	// Another client's revision has no chart digest, so desiredRevision compares what its chart renders.
	chart.From = last.Chart()
	if chart.From != r.chartInfo.NameAndVersion || last.WrittenByEksflow() && !last.RenderedFrom(r.chart) {
		fields = slices.Insert(fields, 0, chart)
	}
	return fields
}

// desiredRevision returns the revision that the cluster should have. It reuses the last one where possible, so that
// random values are not generated again, no hook runs twice, and a retry adds nothing to the history.
func (r *releaseItem) desiredRevision() (*helm.Revision, error) {
	last := r.history.Last()
	same := last != nil && len(r.diffChartAndValues()) == 0
	if same && last.WrittenByEksflow() &&
		(last.InProgress() || last.HasRunningHook() || last.IsDeployed() && r.servesAllAPIs(last)) {
		return last, nil
	}
	cluster, err := r.readCapabilities()
	if err != nil {
		return nil, err
	}
	in := helm.RenderInput{ID: r.id, Values: r.values, Cluster: cluster}
	if same && (last.WrittenByEksflow() || last.IsDeployed()) {
		in.Revision = last.Number()
		in.Install = last.Number() == 1 || r.history.NeedsInstall()
		same, err = r.chart.RendersSameAs(last, in)
		if err == nil && same {
			return last, nil
		}
		if connErr := r.Kube.TakeTransportError(); err != nil && connErr != nil {
			return nil, fmt.Errorf("a lookup of %s was interrupted: %w", r, connErr)
		}
	}
	in.Revision = r.history.NextNumber()
	in.Install = r.history.NeedsInstall()
	revision, err := r.chart.Render(in)
	if err != nil {
		return nil, r.explainRenderError(in, err)
	}
	return revision, nil
}

// servesAllAPIs reports whether the cluster still serves every API that a revision uses. If not, rendering again may
// pick newer ones.
func (r *releaseItem) servesAllAPIs(revision *helm.Revision) bool {
	objects, err := r.loadObjects(revision)
	return err != nil || !slices.ContainsFunc(objects, func(o releaseObject) bool {
		return !o.served && !r.definesKindOf(o.ref)
	})
}

// readCapabilities returns the cluster as the chart's templates will see it when the release is deployed.
func (r *releaseItem) readCapabilities() (helm.Cluster, error) {
	if r.Kube == nil {
		return helm.OfflineCluster(r.kubeVersion).WithCRDs(r.definedKinds), nil
	}
	cluster, err := helm.ReadCluster(r.Kube)
	if err != nil {
		return cluster, err
	}
	_ = r.Kube.TakeTransportError() // Clear earlier connection errors, so that any later one belongs to the rendering.
	if r.move != nil && r.move.IsRollback() && r.kubeVersion != 0 {
		cluster = cluster.WithVersion(r.kubeVersion)
	} else if !r.BeforeUpgrade {
		cluster = cluster.AtVersion(r.kubeVersion)
	}
	return cluster.WithCRDs(r.definedKinds), nil
}

// explainRenderError returns why the chart does not render, in a message with no secret. A template can put a value
// into its error in any encoding, so if the values may hold secrets, it renders again with those masked.
func (r *releaseItem) explainRenderError(in helm.RenderInput, renderErr error) error {
	if r.Kube != nil {
		if connErr := r.Kube.TakeTransportError(); connErr != nil {
			return fmt.Errorf("a lookup of %s was interrupted: %w", r, connErr)
		}
	}
	if kube.IsAccessDenied(renderErr) {
		return renderErr
	}
	if errors.Is(renderErr, helm.ErrKubeVersion) || errors.Is(renderErr, strict.ErrAnchors) {
		return renderError{error: renderErr}
	}
	if secrets.HasReference(string(r.Values)) || r.StoredValues == api.KeepStoredValues {
		in.Values = helm.MergeValues(helm.MaskValues(r.values), r.unresolvedValues())
		_, masked := r.chart.Render(in)
		renderErr = commonLines(renderErr, masked)
	}
	return renderError{error: renderErr, dependsOnCluster: r.chart.DependsOnCluster()}
}

// commonLines returns the lines of an error that the error with masked values has too, and so quote no secret.
func commonLines(actual, masked error) error {
	const withheld = "the rest of its message is withheld, as it may quote secret values"
	if masked == nil {
		return errors.New("the chart does not render with the release's values; its message is withheld, " +
			"as it may quote secrets")
	}
	lines := strings.Split(actual.Error(), "\n")
	safe := slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		return !slices.Contains(strings.Split(masked.Error(), "\n"), line)
	})
	switch {
	case len(safe) == 0:
		return masked
	case len(safe) < len(lines):
		safe = append(safe, withheld)
	}
	return errors.New(strings.Join(safe, "\n"))
}

// hookEvents returns the hook events before and after the next revision's objects are written.
func (r *releaseItem) hookEvents() (before, after helm.Event) {
	if r.history.NeedsInstall() {
		return helm.PreInstall, helm.PostInstall
	}
	return helm.PreUpgrade, helm.PostUpgrade
}
