package preflight

import (
	"context"

	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/kube"
)

// storedRevision is what the checks need of a current revision of a Helm release.
type storedRevision struct {
	release releaseID
	number  int
	helm.Contents
	// err is why it is unreadable.
	err error
}

// listReleases returns a function that decodes each current revision in one storage backend.
func (s *clusterState) listReleases(
	storage helm.Storage,
) func(context.Context, *kube.Client) ([]storedRevision, error) {
	return func(ctx context.Context, client *kube.Client) ([]storedRevision, error) {
		var revisions []storedRevision
		versions := lostAPIVersions(s.Scope)
		err := helm.ForEachCurrentRevision(ctx, client, storage, func(stored helm.StoredRevision) {
			contents, err := stored.Read(versions)
			revisions = append(revisions,
				storedRevision{releaseID{stored.Namespace, stored.Name}, stored.Revision, contents, err})
		})
		return revisions, err
	}
}
