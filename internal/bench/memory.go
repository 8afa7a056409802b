package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// measureMemory upgrades a large cluster by one hop, and replaces all its nodes in waves. Nodes and pods start and
// stop at once, since the processor sets the pace at this size.
func (b *bench) measureMemory(ctx context.Context) ([]row, error) {
	t, err := b.newTenant(ctx, "memory")
	if err != nil {
		return nil, err
	}
	defer t.cleanUp(ctx)
	if err := t.addCluster(ctx, scenario.Cluster{
		Name: t.name, Version: formerVersion, WatchCache: true, Behavior: nodeTimes{}.behavior(),
		AutoScalingGroups: []scenario.AutoScalingGroup{{Name: t.name, Size: b.memoryNodes, Zones: allZones}},
	}); err != nil {
		return nil, err
	}
	log.Printf("%d nodes are Ready", b.memoryNodes)
	cluster, err := t.createWorkloads(ctx, load{
		workloads: b.pods / podsPerWorkload, replicas: podsPerWorkload, hasStatefulSets: true,
		budgetEvery: 5, budget: intstr.FromInt32(1),
	})
	if err != nil {
		return nil, err
	}
	if err := t.startWorker(ctx); err != nil {
		return nil, err
	}
	log.Println("The pods are Ready; the upgrade begins")
	began := time.Now()
	if err := t.upgradeInWaves(ctx, b.scaled(steadyTime)); err != nil {
		return nil, err
	}
	peak, peakErr := peakMemory(t.worker.PID())
	sent, err := t.readJournal(began)
	if err := errors.Join(peakErr, err); err != nil {
		return nil, err
	}
	if err := errors.Join(sent.checkStages(t.name, []string{"UpdateClusterVersion " + finalVersion}),
		sent.checkWaves(t.name, b.memoryNodes, 0), cluster.checkNodes(ctx, b.memoryNodes)); err != nil {
		return nil, err
	}
	return []row{{
		fmt.Sprintf("The worker's memory, at %d nodes and %d pods", b.memoryNodes, b.pods), "at most 400 MB",
		fmt.Sprintf("%.0f MB, in an upgrade of %s with %d evictions", peak/1e6, seconds(sent.span()), sent.evictions()),
		peak <= 400e6,
	}}, nil
}
