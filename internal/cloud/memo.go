package cloud

import (
	"context"
	"math"
	"sync"
	"time"

	"k8s.io/utils/lru"
)

const forever = time.Duration(math.MaxInt64)

// memo keeps answers for a while. Callers that want the same one at once
// take turns, so that one call serves them all. A failure is not kept.
type memo[K comparable, V any] struct {
	life time.Duration

	mu      sync.Mutex
	entries *lru.Cache
}

type memoEntry[V any] struct {
	// turn is held to use the other fields.
	turn   chan struct{}
	value  V
	loaded time.Time
}

func newMemo[K comparable, V any](size int, life time.Duration) *memo[K, V] {
	return &memo[K, V]{life: life, entries: lru.New(size)}
}

func (m *memo[K, V]) get(ctx context.Context, key K, load func() (V, error)) (V, error) {
	var none V
	entry := m.entry(key)
	select {
	case entry.turn <- struct{}{}:
		defer func() { <-entry.turn }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	if entry.loaded.IsZero() || time.Since(entry.loaded) > m.life {
		value, err := load()
		if err != nil {
			return none, err
		}
		entry.value, entry.loaded = value, time.Now()
	}
	return entry.value, nil
}

func (m *memo[K, V]) entry(key K) *memoEntry[V] {
	m.mu.Lock()
	defer m.mu.Unlock()
	cached, _ := m.entries.Get(key)
	entry, ok := cached.(*memoEntry[V])
	if !ok {
		entry = &memoEntry[V]{turn: make(chan struct{}, 1)}
		m.entries.Add(key, entry)
	}
	return entry
}
