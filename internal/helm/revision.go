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
	// revisionLabel says which revision the others were written for, since Helm copies labels to later ones.
	revisionLabel = "eksflow.io/revision"
	chartLabel    = "eksflow.io/chart"
	// hooksLabel is the last event whose hooks are done.
	hooksLabel = "eksflow.io/hooks-done"
)

// Revision is one revision of a release, stored or freshly rendered.
type Revision struct{ record *release.Release }

// Number counts from one.
func (r *Revision) Number() int { return r.record.Version }

// Status is Helm's word for the revision's state.
func (r *Revision) Status() string { return r.record.Info.Status.String() }

func (r *Revision) is(statuses ...release.Status) bool {
	return slices.Contains(statuses, r.record.Info.Status)
}

// Deployed is true of the revision that succeeded last.
func (r *Revision) Deployed() bool { return r.is(release.StatusDeployed) }

// UnderWay is true during an operation, and for good if that was killed.
func (r *Revision) UnderWay() bool {
	return r.record.Info.Status.IsPending() || r.is(release.StatusUninstalling)
}

// Ours is true if eksflow wrote the revision.
func (r *Revision) Ours() bool { return r.record.Labels[revisionLabel] == strconv.Itoa(r.Number()) }

// Chart is the chart's name and version, as helm list shows them.
func (r *Revision) Chart() string {
	if r.record.Chart == nil || r.record.Chart.Metadata == nil {
		return ""
	}
	return labelOf(r.record.Chart)
}

// MadeFrom is true if eksflow rendered the revision from that very chart.
func (r *Revision) MadeFrom(c Chart) bool {
	return r.Ours() && r.record.Labels[chartLabel] == c.Digest()
}

// Values are those that the revision was given, without the chart's own.
func (r *Revision) Values() Values { return r.record.Config }

// Objects are the revision's objects in the order of installation, without its hooks.
func (r *Revision) Objects() ([]*kube.Object, error) { return decode(r.record.Manifest) }

// inherit takes from the previous revision what Helm carries over.
func (r *Revision) inherit(previous *Revision) {
	r.record.Info.FirstDeployed = previous.record.Info.FirstDeployed
	labels := maps.Clone(previous.record.Labels)
	for _, key := range append(driver.GetSystemLabels(), hooksLabel) {
		delete(labels, key)
	}
	maps.Copy(labels, r.record.Labels)
	r.record.Labels = labels
}
