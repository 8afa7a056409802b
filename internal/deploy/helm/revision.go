package helm

import (
	"maps"
	"slices"
	"strconv"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/storage/driver"

	"github.com/eksflow/eksflow/internal/kube"
)

// Labels on a revision's Secret.
const (
	// revisionLabel is the revision that eksflow's labels were written for, since Helm copies labels to later
	// revisions.
	revisionLabel = "eksflow.io/revision"
	chartLabel    = "eksflow.io/chart"
	// hooksDoneLabel is the last event whose hooks are done.
	hooksDoneLabel = "eksflow.io/hooks-done"
)

// Revision is one revision of a release, stored or freshly rendered.
type Revision struct{ record *release.Release }

// Number returns the revision's number. The first is 1.
func (r *Revision) Number() int { return r.record.Version }

// Status returns the revision's Helm status, such as "deployed".
func (r *Revision) Status() string { return r.record.Info.Status.String() }

func (r *Revision) hasStatus(statuses ...release.Status) bool {
	return slices.Contains(statuses, r.record.Info.Status)
}

// IsDeployed reports whether the revision's status is deployed.
func (r *Revision) IsDeployed() bool { return r.hasStatus(release.StatusDeployed) }

// InProgress reports whether the revision is pending or uninstalling. It stays so if its client was killed.
func (r *Revision) InProgress() bool {
	return r.record.Info.Status.IsPending() || r.hasStatus(release.StatusUninstalling)
}

// WrittenByEksflow reports whether eksflow wrote the revision.
func (r *Revision) WrittenByEksflow() bool {
	return r.record.Labels[revisionLabel] == strconv.Itoa(r.Number())
}

// Chart returns the chart's name and version, as helm list shows them.
func (r *Revision) Chart() string {
	if r.record.Chart == nil || r.record.Chart.Metadata == nil {
		return ""
	}
	return nameAndVersion(r.record.Chart)
}

// ChartNameAndVersion returns the chart's name and its version.
func (r *Revision) ChartNameAndVersion() (name, version string) {
	if r.Chart() == "" {
		return "", ""
	}
	return r.record.Chart.Name(), r.record.Chart.Metadata.Version
}

// RenderedFrom reports whether eksflow rendered the revision from exactly this archive.
func (r *Revision) RenderedFrom(c Chart) bool {
	return r.WrittenByEksflow() && r.record.Labels[chartLabel] == c.Digest()
}

// Values returns the user-supplied values, without the chart's defaults.
func (r *Revision) Values() Values { return r.record.Config }

// Objects returns the revision's objects in install order, without its hooks.
func (r *Revision) Objects() ([]*kube.Object, error) { return decodeManifest(r.record.Manifest) }

// inherit copies the first deployment time and the custom labels from the previous revision, as Helm does.
func (r *Revision) inherit(previous *Revision) {
	r.record.Info.FirstDeployed = previous.record.Info.FirstDeployed
	labels := maps.Clone(previous.record.Labels)
	for _, key := range append(driver.GetSystemLabels(), hooksDoneLabel) {
		delete(labels, key)
	}
	maps.Copy(labels, r.record.Labels)
	r.record.Labels = labels
}
