package helm

import (
	"errors"
	"fmt"
	"strconv"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	"helm.sh/helm/v3/pkg/storage/driver"

	"github.com/eksflow/eksflow/internal/kube"
)

const (
	maxHistory = 10
	// Helm copies labels to later revisions, so ours say which revision they were written for.
	revisionLabel = "eksflow.io/revision"
	chartLabel    = "eksflow.io/chart"
)

// Release is one release's storage, for one activity attempt.
type Release struct {
	client          *kube.Client
	config          *action.Configuration
	namespace, name string
}

// Open makes no request.
func Open(client *kube.Client, namespace, name string) (*Release, error) {
	r := &Release{client: client, config: &action.Configuration{}, namespace: namespace, name: name}
	if err := r.config.Init(client.Getter(namespace), namespace, "secret", func(string, ...any) {}); err != nil {
		return nil, err
	}
	r.config.Releases.MaxHistory = maxHistory
	return r, nil
}

func (r *Release) String() string { return "release " + r.namespace + "/" + r.name }

// State is what Helm's storage says of a release.
type State struct {
	// Revision is zero if there is no release.
	Revision int
	Status   string
	// Ours is set if eksflow wrote the last revision.
	Ours bool
	// Chart is the name and version. ChartDigest is known only if the revision is ours.
	Chart, ChartDigest string
	Values             Values
	Manifest           string

	last         *release.Release
	everDeployed bool
}

// Present is false if there is no release, or only its history.
func (s State) Present() bool {
	return s.last != nil && s.last.Info.Status != release.StatusUninstalled
}

// Deployed is true if the last operation succeeded.
func (s State) Deployed() bool { return s.last != nil && s.last.Info.Status == release.StatusDeployed }

// Pending is true while an operation is under way, and for good if it was killed.
func (s State) Pending() bool { return s.last != nil && s.last.Info.Status.IsPending() }

// Uninstalling is Pending's counterpart for an uninstall.
func (s State) Uninstalling() bool {
	return s.last != nil && s.last.Info.Status == release.StatusUninstalling
}

// State reads the release. A failed read is an error, never an absence.
func (r *Release) State() (State, error) {
	history, err := r.config.Releases.History(r.name)
	if errors.Is(err, driver.ErrReleaseNotFound) || err == nil && len(history) == 0 {
		return State{}, nil
	}
	if err != nil {
		return State{}, err
	}
	releaseutil.SortByRevision(history)
	last := history[len(history)-1]
	state := State{
		Revision: last.Version, Status: last.Info.Status.String(), Chart: labelOf(last.Chart), Values: last.Config, Manifest: last.Manifest,
		Ours: last.Labels[revisionLabel] == strconv.Itoa(last.Version), last: last,
	}
	if state.Ours {
		state.ChartDigest = last.Labels[chartLabel]
	}
	for _, revision := range history {
		state.everDeployed = state.everDeployed || revision.Info.Status == release.StatusDeployed
	}
	return state, nil
}

// Unlock marks a pending revision as failed, which deletes nothing and lets the next operation start.
func (r *Release) Unlock(state State) error {
	state.last.SetStatus(release.StatusFailed, fmt.Sprintf("eksflow was interrupted during %s", state.Status))
	return r.config.Releases.Update(state.last)
}
