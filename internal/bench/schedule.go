package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"
)

// partTimeout ends a part that hangs. The slowest takes a quarter of it.
const partTimeout = time.Hour

type part struct {
	name    string
	measure func(*bench, context.Context) ([]row, error)
	// first and last are the rounds that the part spans. It starts once the parts whose last is before its first have
	// ended, so two parts run side by side only if they share a round.
	first, last int
	// onDemand keeps a part out of a run that names none.
	onDemand bool
}

// parts are in the order of their rows. memory keeps both cores busy, so it shares a round only with scale, whose
// pace AWS's rate limit sets. The listing runs alone because it would see the other parts' clusters.
var parts = []part{
	{name: "waves", measure: (*bench).measureWaves, first: 0, last: 0},
	{name: "managed", measure: (*bench).measureManaged, first: 1, last: 2},
	{name: "race", measure: (*bench).measureRace, first: 1, last: 1},
	{name: "scale", measure: (*bench).measureScale, first: 2, last: 3},
	{name: "items", measure: (*bench).measureUnchangedApply, first: 2, last: 2},
	{name: "memory", measure: (*bench).measureMemory, first: 3, last: 3},
	{name: "resume", measure: (*bench).measureResume, first: 2, last: 2},
	{name: "clusters", measure: (*bench).measureListing, first: 4, last: 4},
	{name: "health", measure: (*bench).measureHealthWatch, first: 5, last: 5, onDemand: true},
}

// pickParts returns the parts with those names or, if there are none, all that are not on demand.
func pickParts(names []string) ([]part, error) {
	var known []string
	for _, p := range parts {
		known = append(known, p.name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no part %q; give some of %v, with commas between them", name, known)
		}
	}
	return slices.DeleteFunc(slices.Clone(parts), func(p part) bool {
		return !slices.Contains(names, p.name) && (len(names) > 0 || p.onDemand)
	}), nil
}

// measureParts runs parts in their rounds. It continues after one fails, so that the others' figures are not lost.
func (b *bench) measureParts(ctx context.Context, picked []part) ([]row, error) {
	rows, failures := make([][]row, len(picked)), make([]error, len(picked))
	ended, preparing := make([]sync.WaitGroup, len(picked)), make([]sync.WaitGroup, len(parts))
	for i, p := range picked {
		ended[i].Add(1)
		preparing[p.first].Add(1)
	}
	var all sync.WaitGroup
	for i, p := range picked {
		all.Go(func() {
			defer ended[i].Done()
			for j, earlier := range picked {
				if earlier.last < p.first {
					ended[j].Wait()
				}
			}
			own, prepared := *b, sync.OnceFunc(preparing[p.first].Done)
			defer prepared()
			own.waitForOtherParts = func() {
				prepared()
				preparing[p.first].Wait()
			}
			rows[i], failures[i] = own.measurePart(ctx, p)
		})
	}
	all.Wait()
	return slices.Concat(rows...), errors.Join(failures...)
}

func (b *bench) measurePart(ctx context.Context, p part) ([]row, error) {
	if ctx.Err() != nil {
		return nil, fmt.Errorf("%s: %w", p.name, ctx.Err())
	}
	log.Println("Part:", p.name)
	ctx, cancel := context.WithTimeout(ctx, partTimeout)
	defer cancel()
	began := time.Now()
	rows, err := p.measure(b, ctx)
	if err != nil {
		log.Printf("Part %s failed: %v", p.name, err)
		return rows, fmt.Errorf("%s: %w", p.name, err)
	}
	log.Printf("Part %s took %s", p.name, time.Since(began).Round(time.Second))
	return rows, nil
}
