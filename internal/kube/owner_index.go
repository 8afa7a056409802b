package kube

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// ownerIndex maps an owner to its dependents. The API server cannot look that up, since any kind may name any owner.
type ownerIndex struct {
	dependents map[types.UID][]objectInfo
	unlisted   []schema.GroupKind
}

const (
	// An index is used for minIndexAge, or for indexAgeFactor times as long as it took to build.
	minIndexAge    = 5 * time.Second
	indexAgeFactor = 5
)

// getOwnerIndex returns an index that covers a namespace, or the whole cluster for the empty one. Indexes are cached
// briefly, so that a series of deletes lists every kind once and not once for each delete.
func (c *Client) getOwnerIndex(ctx context.Context, namespace string) (ownerIndex, error) {
	c.ownerIndexMu.Lock()
	defer c.ownerIndexMu.Unlock()
	for _, scope := range []string{namespace, metav1.NamespaceAll} {
		if index, ok := c.ownerIndexes.Get(scope); ok {
			return index.(ownerIndex), nil
		}
	}
	began := time.Now()
	// Pods and ReplicaSets are most of a cluster's objects, and those with an owner churn.
	found, err := c.listStored(ctx, namespace, func(info objectInfo) bool {
		return len(info.owners) > 0
	}, "Pod", "ReplicaSet.apps")
	if err != nil {
		return ownerIndex{}, err
	}
	index := ownerIndex{dependents: map[types.UID][]objectInfo{}, unlisted: found.unlisted}
	for _, info := range found.objects {
		for _, owner := range info.owners {
			index.dependents[owner.UID] = append(index.dependents[owner.UID], info)
		}
	}
	c.ownerIndexes.Set(namespace, index, max(minIndexAge, indexAgeFactor*time.Since(began)))
	return index, nil
}
