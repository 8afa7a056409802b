package main

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	// formerVersion is where the nodes begin.
	formerVersion = "1.33"
	// Each Deployment has this many replicas, and there is one for every four nodes.
	replicasEach, nodesPerWorkload = 12, 4
	// budgetPercent is each Deployment's maxUnavailable. It lets a third of the nodes go at once, unless they have far
	// more than their share of its pods.
	budgetPercent = 50
	// allowedEvictions is what that budget comes to.
	allowedEvictions = replicasEach * budgetPercent / 100
)

var (
	surge    = api.SurgePercent(33)
	allZones = []string{"a", "b", "c"}
)

// replacer replaces the nodes of one group with one tool. The tenant, the cluster and the group have the same name.
// The control plane is already on finalVersion, so that only nodes are timed.
type replacer struct {
	*tenant
	times nodeTimes
	size  int
	// configuration is OpenTofu's. Without one, the tool is eksflow.
	configuration []byte
	// updateConfig is nil for a self-managed group.
	updateConfig *scenario.UpdateConfig

	cluster *loadedCluster
	seen    *observation
	journal tenantJournal
	// wall runs from the tool's first request to its last, and toLastNode from its first request.
	wall, toLastNode time.Duration
}

// groupVariables are those of managed.tf and self_managed.tf.
type groupVariables struct {
	Name    string `json:"name"`
	Size    int    `json:"size"`
	Minor   string `json:"minor"`
	Warmup  int    `json:"warmup,omitempty"`
	Healthy int    `json:"min_healthy,omitempty"`
}

// raceReplacers prepares each replacer's cluster, and then runs them side by side. It removes the clusters afterwards.
func (b *bench) raceReplacers(ctx context.Context, stagger time.Duration, names []string, all ...*replacer) error {
	for i, r := range all {
		t, err := b.newTenant(ctx, names[i])
		if err != nil {
			return err
		}
		defer t.cleanUp(ctx)
		r.tenant = t
	}
	if err := runConcurrently(ctx, all, 0, (*replacer).prepare); err != nil {
		return err
	}
	b.waitForOtherParts()
	log.Println("The clusters are up; these begin:", names)
	return runConcurrently(ctx, all, b.scaled(stagger), (*replacer).run)
}

func (r *replacer) prepare(ctx context.Context) (err error) {
	cluster := scenario.Cluster{Name: r.name, Version: finalVersion, WatchCache: true, Behavior: r.times.behavior()}
	if r.updateConfig != nil {
		cluster.NodeGroups = []scenario.NodeGroup{
			{Name: r.name, Version: formerVersion, Size: r.size, Zones: allZones, UpdateConfig: *r.updateConfig},
		}
	} else {
		cluster.AutoScalingGroups = []scenario.AutoScalingGroup{
			{Name: r.name, Version: formerVersion, Size: r.size, Zones: allZones},
		}
	}
	if err := r.addCluster(ctx, cluster); err != nil {
		return err
	}
	r.cluster, err = r.createWorkloads(ctx, load{
		workloads: max(1, r.size/nodesPerWorkload), replicas: replicasEach, readyAfter: r.times.podStart,
		budgetEvery: 1, budget: intstr.FromString(fmt.Sprint(budgetPercent, "%")),
	})
	if err != nil {
		return err
	}
	if r.configuration == nil {
		return r.startWorker(ctx)
	}
	return r.importIntoTofu(ctx, r.configuration, r.variables(formerVersion))
}

func (r *replacer) variables(minor string) groupVariables {
	values := groupVariables{Name: r.name, Size: r.size, Minor: minor}
	if r.updateConfig == nil {
		values.Warmup, values.Healthy = int(r.times.warmup.Seconds()), minHealthyPercent
	}
	return values
}

func (r *replacer) run(ctx context.Context) (err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if r.seen, err = r.cluster.observe(ctx); err != nil {
		return err
	}
	began := time.Now()
	if r.configuration == nil {
		err = r.upgradeInWaves(ctx, r.times.steady)
	} else {
		err = r.applyWithTofu(ctx, r.variables(finalVersion))
	}
	if err != nil {
		return err
	}
	// OpenTofu does not wait for an instance refresh.
	lastNode, err := r.seen.waitForLastNode(ctx, time.Minute+2*r.times.refreshFloor(r.size, minHealthyPercent))
	if err != nil {
		return fmt.Errorf("%s: %w", r.name, err)
	}
	if r.journal, err = r.readJournal(began); err != nil {
		return err
	}
	first, last := r.journal.bounds()
	r.wall, r.toLastNode = last.Sub(first), lastNode.Sub(first)
	log.Printf("%s: the tool took %s, and the last node %s", r.name, seconds(r.wall), seconds(r.toLastNode))
	return r.cluster.checkNodes(ctx, r.size)
}

// upgradeInWaves upgrades the tenant's cluster and all its groups with eksflow.
func (t *tenant) upgradeInWaves(ctx context.Context, steady time.Duration) error {
	return t.execute(ctx, t.program("eksflow"), "upgrade", t.name, "--to", finalVersion, "--yes", "--roll-self-managed",
		"--max-surge", surge.String(), "--steady", steady.String())
}

// checkNodes returns an error unless there are that many nodes, all on finalVersion and schedulable.
func (c *loadedCluster) checkNodes(ctx context.Context, want int) error {
	nodes, err := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		if version := node.Status.NodeInfo.KubeletVersion; !strings.HasPrefix(version, "v"+finalVersion+".") {
			return fmt.Errorf("node %s is still on %s", node.Name, version)
		} else if node.Spec.Unschedulable {
			return fmt.Errorf("node %s is cordoned", node.Name)
		}
	}
	if len(nodes.Items) != want {
		return fmt.Errorf("there are %d nodes, not %d", len(nodes.Items), want)
	}
	return nil
}
