package kube

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
)

// loadingCache is an expiring cache that loads missing values, one at a time so that two callers never load the same
// one. It does not cache errors.
type loadingCache[T any] struct {
	ttl     time.Duration
	mu      sync.Mutex
	entries *cache.Expiring
}

func newLoadingCache[T any](ttl time.Duration) *loadingCache[T] {
	return &loadingCache[T]{ttl: ttl, entries: cache.NewExpiring()}
}

func (c *loadingCache[T]) getOrLoad(key string, load func() (T, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if value, ok := c.entries.Get(key); ok {
		return value.(T), nil
	}
	value, err := load()
	if err == nil {
		c.entries.Set(key, value, c.ttl)
	}
	return value, err
}

// forget drops a value, after any load that is under way.
func (c *loadingCache[T]) forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Delete(key)
}
