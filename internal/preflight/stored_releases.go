package preflight

import (
	"context"
	"fmt"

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

// releaseReader returns what a check needs to report that it could not read a storage backend. what completes
// "checked for".
func releaseReader(storage helm.Storage, what string) check {
	c := check{permissions: fmt.Sprintf("to list and get %s in every namespace, where Helm keeps releases", storage)}
	if storage == helm.InSecrets {
		c.deferredMessage = "this worker may not read Secrets, so Helm's releases are still to be checked for " + what +
			", which a real run does before its first change"
	}
	return c
}
