package helm

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	"helm.sh/helm/v3/pkg/storage"
	"helm.sh/helm/v3/pkg/storage/driver"
	helmtime "helm.sh/helm/v3/pkg/time"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/eksflow/eksflow/internal/kube"
)

// maxHistory is the helm CLI's default.
const maxHistory = 10

// History is a release's revisions, in the Secrets where the helm CLI keeps them.
type History struct {
	store *storage.Storage
	// revisions are sorted oldest first.
	revisions []*Revision
}

// ReadHistory reads every revision of a release. A failed read is an error, never an empty history.
func ReadHistory(client *kube.Client, namespace, name string) (*History, error) {
	secrets := &recentSecrets{SecretInterface: client.Typed().CoreV1().Secrets(namespace)}
	h := &History{store: storage.Init(driver.NewSecrets(secrets))}
	stored, err := h.store.History(name)
	if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, err
	}
	stored = append(stored, secrets.older...)
	releaseutil.SortByRevision(stored)
	for _, record := range stored {
		h.revisions = append(h.revisions, &Revision{record})
	}
	return h, nil
}

// recentSecrets hides the revisions before the deployed one from Helm's driver, which would decode a whole chart for
// each.
type recentSecrets struct {
	typedcorev1.SecretInterface
	// older has the hidden revisions, built from their labels alone. They may be deleted, but not updated.
	older []*release.Release
}

func (s *recentSecrets) List(ctx context.Context, options metav1.ListOptions) (*corev1.SecretList, error) {
	list, err := s.SecretInterface.List(ctx, options)
	if err != nil {
		return nil, err
	}
	fromLabels := func(secret corev1.Secret) *release.Release {
		version, _ := strconv.Atoi(secret.Labels["version"]) // Helm always writes a number.
		info := &release.Info{Status: release.Status(secret.Labels["status"])}
		return &release.Release{Name: secret.Labels["name"], Version: version, Info: info, Labels: secret.Labels}
	}
	deployed := 0
	for _, secret := range list.Items {
		if r := fromLabels(secret); r.Info.Status == release.StatusDeployed {
			deployed = max(deployed, r.Version)
		}
	}
	list.Items = slices.DeleteFunc(list.Items, func(secret corev1.Secret) bool {
		r := fromLabels(secret)
		if r.Version >= deployed || r.Info.Status == release.StatusDeployed {
			return false
		}
		s.older = append(s.older, r)
		return true
	})
	return list, nil
}

// IsInstalledAnywhere reports whether any namespace stores a release of that name. Flux can store a release in another
// namespace than its objects.
func IsInstalledAnywhere(ctx context.Context, client *kube.Client, name string) (found bool, err error) {
	selector := labels.Set{"owner": "helm", "name": name}.String() + ",status notin (superseded,uninstalled)"
	for _, kind := range []Storage{InSecrets, InConfigMaps} {
		resource := corev1.SchemeGroupVersion.WithResource(string(kind))
		err := client.EachMetadata(ctx, resource, selector, func(*metav1.PartialObjectMetadata) { found = true })
		if err != nil {
			return false, err
		}
	}
	return found, nil
}

// Last returns the newest revision, or nil if the release is not installed.
func (h *History) Last() *Revision {
	if len(h.revisions) == 0 || h.revisions[len(h.revisions)-1].hasStatus(release.StatusUninstalled) {
		return nil
	}
	return h.revisions[len(h.revisions)-1]
}

// Values returns the values of the last revision that succeeded or, if none has, of the last revision.
func (h *History) Values() Values {
	switch applied := h.Applied(); {
	case len(applied) == 0:
		return nil
	case h.NeedsInstall():
		return h.Last().Values()
	default:
		return applied[0].Values()
	}
}

// ValuesOf returns the values of a revision, or the present ones if it is no longer stored.
func (h *History) ValuesOf(number int) (Values, error) {
	record, err := h.store.Get(h.Last().record.Name, number)
	if errors.Is(err, driver.ErrReleaseNotFound) {
		return h.Values(), nil
	}
	if err != nil {
		return nil, err
	}
	return record.Config, nil
}

// NextNumber returns the number of the next revision.
func (h *History) NextNumber() int {
	if len(h.revisions) == 0 {
		return 1
	}
	return h.revisions[len(h.revisions)-1].Number() + 1
}

// InstalledByEksflow reports whether the first revision is still stored and eksflow wrote it.
func (h *History) InstalledByEksflow() bool {
	return len(h.revisions) > 0 && h.revisions[0].Number() == 1 && h.revisions[0].WrittenByEksflow()
}

// Applied returns the revisions whose objects may be in the cluster: the last that succeeded, and all later ones.
func (h *History) Applied() []*Revision {
	installed := h.revisions[h.lastIndex(release.StatusUninstalled)+1:]
	from := h.lastIndex(release.StatusDeployed)
	if from < 0 {
		// Helm supersedes the old revision before it marks the new one, and may be killed in between.
		from = h.lastIndex(release.StatusSuperseded)
	}
	if from < len(h.revisions)-len(installed) {
		return installed
	}
	return h.revisions[from:]
}

func (h *History) lastIndex(status release.Status) int {
	for i, revision := range slices.Backward(h.revisions) {
		if revision.hasStatus(status) {
			return i
		}
	}
	return -1
}

// NeedsInstall reports whether no revision has succeeded yet, so that the install hooks still have to run.
func (h *History) NeedsInstall() bool {
	return !slices.ContainsFunc(h.Applied(), func(r *Revision) bool {
		return r.hasStatus(release.StatusDeployed, release.StatusSuperseded, release.StatusPendingUpgrade,
			release.StatusUninstalling)
	})
}

// Begin stores a revision as pending. It is either a new revision or the last one, resumed.
func (h *History) Begin(r *Revision) error {
	status := release.StatusPendingUpgrade
	description := "Preparing upgrade"
	if h.NeedsInstall() {
		status = release.StatusPendingInstall
		description = "Initial install underway"
	}
	r.record.SetStatus(status, description)
	last := h.Last()
	if r == last {
		return h.Save(r)
	}
	r.record.Info.LastDeployed = helmtime.Now()
	r.record.Info.FirstDeployed = r.record.Info.LastDeployed
	if last != nil {
		r.inherit(last)
		if err := h.closeInterrupted(last); err != nil {
			return err
		}
	}
	if err := h.store.Create(r.record); err != nil {
		return err
	}
	h.revisions = append(h.revisions, r)
	return nil
}

// closeInterrupted gives a final status to a revision that was left in progress.
func (h *History) closeInterrupted(r *Revision) error {
	if !r.InProgress() {
		return nil
	}
	status := release.StatusFailed
	if r.hasStatus(release.StatusUninstalling) {
		status = release.StatusSuperseded
	}
	r.record.SetStatus(status, "eksflow was interrupted during "+r.Status())
	return h.Save(r)
}

// Save stores a revision's progress.
func (h *History) Save(r *Revision) error { return h.store.Update(r.record) }

// MarkFailed stores a revision as failed.
func (h *History) MarkFailed(r *Revision, why string) error {
	r.record.SetStatus(release.StatusFailed, why)
	return h.Save(r)
}

// MarkDeployed stores a revision as deployed.
func (h *History) MarkDeployed(r *Revision) error {
	description := "Upgrade complete"
	if r.hasStatus(release.StatusPendingInstall) {
		description = "Install complete"
	}
	r.record.SetStatus(release.StatusDeployed, description)
	return h.Save(r)
}

// SupersedeAndPrune marks earlier deployed revisions as superseded, and deletes those over the history limit. Failed
// revisions go first, since a rollback needs a good one. Call it after MarkDeployed, so that some revision is deployed
// at every moment.
func (h *History) SupersedeAndPrune() error {
	earlier := slices.Clone(h.revisions[:len(h.revisions)-1])
	for _, r := range earlier {
		if r.IsDeployed() {
			r.record.Info.Status = release.StatusSuperseded
			if err := h.Save(r); err != nil {
				return err
			}
		}
	}
	keepPriority := func(r *Revision) int {
		if r.hasStatus(release.StatusFailed) {
			return 0
		}
		return r.Number()
	}
	slices.SortStableFunc(earlier, func(a, b *Revision) int { return cmp.Compare(keepPriority(a), keepPriority(b)) })
	return h.delete(earlier[:max(len(h.revisions)-maxHistory, 0)])
}

// BeginUninstall marks the last revision as being uninstalled by eksflow, unless it is already.
func (h *History) BeginUninstall() error {
	r := h.Last()
	if r.hasStatus(release.StatusUninstalling) && r.WrittenByEksflow() {
		return nil
	}
	r.record.SetStatus(release.StatusUninstalling, "Deletion in progress")
	r.record.Info.Deleted = helmtime.Now()
	r.record.Labels[revisionLabel] = strconv.Itoa(r.Number())
	delete(r.record.Labels, chartLabel)
	for _, hook := range r.record.Hooks {
		hook.LastRun = release.HookExecution{}
	}
	delete(r.record.Labels, hooksDoneLabel)
	return h.Save(r)
}

// Purge deletes every revision, oldest first.
func (h *History) Purge() error { return h.delete(h.revisions) }

func (h *History) delete(revisions []*Revision) error {
	for _, r := range revisions {
		_, err := h.store.Delete(r.record.Name, r.Number())
		if !errors.Is(err, driver.ErrReleaseNotFound) && kube.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
