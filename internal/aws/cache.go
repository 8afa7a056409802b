package aws

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
)

// loadTimeout bounds a shared load, which no single caller can cancel.
const loadTimeout = 5 * time.Minute

// cache is an expiring LRU cache in which concurrent misses on one key share one load.
type cache struct {
	entries *utilcache.LRUExpireCache
	ttl     time.Duration
	loads   singleflight.Group
}

func newCache(size int, ttl time.Duration) *cache {
	return &cache{entries: utilcache.NewLRUExpireCache(size), ttl: ttl}
}

// getOrLoad returns the cached value for a key, and loads it on a miss. Errors are not cached. The load outlives a
// cancelled caller, so that cancelling one run does not fail the others that wait for it.
func getOrLoad[V any](
	ctx context.Context, c *cache, keyParts []string, load func(context.Context) (V, error),
) (V, error) {
	key := fmt.Sprintf("%q", keyParts)
	results := c.loads.DoChan(key, func() (any, error) {
		if value, ok := c.entries.Get(key); ok {
			return value, nil
		}
		shared, cancel := context.WithTimeout(context.WithoutCancel(ctx), loadTimeout)
		defer cancel()
		value, err := load(shared)
		if err == nil {
			c.entries.Add(key, value, c.ttl)
		}
		return value, err
	})
	select {
	case result := <-results:
		value, _ := result.Val.(V)
		return value, result.Err
	case <-ctx.Done():
		var zero V
		return zero, ctx.Err()
	}
}
