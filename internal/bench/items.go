package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const (
	// itemRounds is odd, so that one round is the median.
	itemRounds = 3
	// One item in releaseEvery is a release, and the others are manifests.
	releaseEvery = 5
)

// itemObjects is what each item has, with NAME for its name. No pod runs, so the items' own cost is what is measured.
const itemObjects = `{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME}, data: {level: info}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: NAME}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: NAME}, spec: {replicas: 0,
  selector: {matchLabels: {app: NAME}},
  template: {metadata: {labels: {app: NAME}}, spec: {containers: [{name: main, image: app}]}}}}
`

// applier applies the same file again and again, with one build, to a cluster of its own.
type applier struct {
	*tenant
	walls           []time.Duration
	firstPeak, peak float64
	requests        int
}

// measureUnchangedApply times a file that the cluster already matches. With a baseline, the two builds take turns.
func (b *bench) measureUnchangedApply(ctx context.Context) ([]row, error) {
	builds := []string{b.program("")}
	if b.baseline != "" {
		builds = append(builds, b.baseline)
	}
	var appliers []*applier
	for i, bin := range builds {
		a, err := b.newTenant(ctx, fmt.Sprint("items-", i))
		if err != nil {
			return nil, err
		}
		defer a.cleanUp(ctx)
		a.bin = bin
		appliers = append(appliers, &applier{tenant: a})
		if err := appliers[i].prepare(ctx); err != nil {
			return nil, err
		}
	}
	for range itemRounds {
		for _, a := range appliers {
			if err := a.round(ctx); err != nil {
				return nil, err
			}
		}
	}

	own := appliers[0]
	title := fmt.Sprintf("An unchanged apply of %d items: ", b.items)
	wall := row{measure: title + "wall time", measured: own.String()}
	memory := fmt.Sprintf("%.0f MB (%.0f MB in the first apply)", own.peak/1e6, own.firstPeak/1e6)
	if b.baseline != "" {
		old := appliers[1]
		times := ratio(own.median(), old.median())
		wall = row{
			wall.measure, "at most 1.5 times the baseline's",
			fmt.Sprintf("%.2f times: %s against %s", times, own, old), times <= 1.5,
		}
		memory += fmt.Sprintf(" against %.0f MB (%.0f MB)", old.peak/1e6, old.firstPeak/1e6)
	}
	return []row{
		wall, {title + "the worker's peak memory", "under 300 MB", memory, max(own.peak, own.firstPeak) < 300e6},
	}, nil
}

// prepare applies the file once, and starts a new worker for the rounds.
func (a *applier) prepare(ctx context.Context) (err error) {
	if err := errors.Join(a.writeFiles(),
		a.addCluster(ctx, scenario.Cluster{Name: a.name, Version: finalVersion})); err != nil {
		return err
	}
	if err := a.startWorker(ctx); err != nil {
		return err
	}
	began := time.Now()
	if err := a.apply(ctx); err != nil {
		return err
	}
	log.Printf("The first apply from %s took %s", a.bin, seconds(time.Since(began)))
	if a.firstPeak, err = peakMemory(a.worker.PID()); err != nil {
		return err
	}
	a.worker.Kill()
	return a.startWorker(ctx)
}

func (a *applier) writeFiles() error {
	files := map[string]string{
		"chart/Chart.yaml":         "{apiVersion: v2, name: item, version: 1.0.0}",
		"chart/templates/all.yaml": "---\n" + strings.ReplaceAll(itemObjects, "NAME", `"{{ .Release.Name }}"`),
	}
	var manifests, releases []string
	for i := range a.items {
		name := fmt.Sprint("item-", i)
		if i%releaseEvery == 0 {
			releases = append(releases, fmt.Sprintf("{name: %s, namespace: default, chart: ./chart}", name))
			continue
		}
		files[name+".yaml"] = "---\n" + strings.ReplaceAll(itemObjects, "NAME", name)
		manifests = append(manifests, fmt.Sprintf("{name: %[1]s, path: %[1]s.yaml}", name))
	}
	files["cluster.yaml"] = fmt.Sprintf(
		"apiVersion: eksflow/v1\nkind: Cluster\nname: %s\nregion: %s\nmanifests: [%s]\nreleases: [%s]\n",
		a.name, homeRegion, strings.Join(manifests, ", "), strings.Join(releases, ", "))
	err := os.MkdirAll(filepath.Join(a.home, "chart/templates"), 0o700)
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(a.home, name), []byte(content), 0o600))
	}
	return err
}

func (a *applier) apply(ctx context.Context) error {
	return a.execute(ctx, filepath.Join(a.bin, "eksflow"), "apply", "-f", "cluster.yaml", "--yes")
}

// round times one apply, and returns an error if it writes anything.
func (a *applier) round(ctx context.Context) error {
	began := time.Now()
	if err := a.apply(ctx); err != nil {
		return err
	}
	a.walls = append(a.walls, time.Since(began))
	sent, err := a.readJournal(began)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(sent.requests, func(r journal.KubeRequest) bool { return r.Write }); i >= 0 {
		return fmt.Errorf("an unchanged apply from %s sent %s %s", a.bin, sent.requests[i].Method,
			sent.requests[i].Path)
	}
	a.requests = len(sent.requests)
	a.peak, err = peakMemory(a.worker.PID())
	return err
}

func (a *applier) median() time.Duration {
	return slices.Sorted(slices.Values(a.walls))[len(a.walls)/2]
}

func (a *applier) String() string {
	return fmt.Sprintf("%s (%s to %s, %d Kubernetes requests)",
		seconds(a.median()), seconds(slices.Min(a.walls)), seconds(slices.Max(a.walls)), a.requests)
}
