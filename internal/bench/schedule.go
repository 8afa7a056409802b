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
	// Rounds run in turn. A round's lanes run side by side, and a lane's parts in turn.
	round, lane int
	// onDemand keeps a part out of a run that names none.
	onDemand bool
}

// parts are in the order of their rows. Those that share a round mostly wait, or measure no time. The listing runs
// alone because it would see the other parts' clusters.
var parts = []part{
	{name: "waves", measure: (*bench).measureWaves, round: 0},
	{name: "managed", measure: (*bench).measureManaged, round: 1},
	{name: "race", measure: (*bench).measureRace, round: 1, lane: 1},
	{name: "scale", measure: (*bench).measureScale, round: 2},
	{name: "items", measure: (*bench).measureUnchangedApply, round: 2, lane: 1},
	{name: "memory", measure: (*bench).measureMemory, round: 2, lane: 1},
	{name: "resume", measure: (*bench).measureResume, round: 1, lane: 1},
	{name: "clusters", measure: (*bench).measureListing, round: 3},
	{name: "health", measure: (*bench).measureHealthWatch, round: 4, onDemand: true},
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
	for round := range len(parts) {
		lanes := map[int][]int{}
		for i, p := range picked {
			if p.round == round {
				lanes[p.lane] = append(lanes[p.lane], i)
			}
		}
		var running, preparing sync.WaitGroup
		preparing.Add(len(lanes))
		for _, lane := range lanes {
			running.Go(func() {
				own, prepared := *b, sync.OnceFunc(preparing.Done)
				own.waitForOtherLanes = func() {
					prepared()
					preparing.Wait()
				}
				for _, i := range lane {
					rows[i], failures[i] = own.measurePart(ctx, picked[i])
					prepared()
				}
			})
		}
		running.Wait()
	}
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
