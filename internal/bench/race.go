package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strconv"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/sync/errgroup"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const finalVersion = "1.34"

// versionSet is a cluster's versions between two hops.
type versionSet struct {
	version string
	// builds are in the order of addons.
	builds []string
}

var (
	groups = []string{"web", "api", "batch"}
	// Both tools update the networking add-ons in this order, and then the others side by side.
	networkingAddons = []string{"vpc-cni", "kube-proxy", "coredns"}
	addons           = slices.Concat(networkingAddons, []string{"aws-ebs-csi-driver", "metrics-server"})
	// upgradePath has the catalogue's defaults, except that vpc-cni ends one minor short of its own. That would
	// take two updates in one hop, and so cost OpenTofu another apply.
	upgradePath = []versionSet{
		{"1.31", []string{
			"v1.18.3-eksbuild.3", "v1.31.2-eksbuild.3", "v1.11.3-eksbuild.1", "v1.38.1-eksbuild.2", "v0.7.2-eksbuild.1",
		}},
		{"1.32", []string{
			"v1.19.2-eksbuild.1", "v1.32.0-eksbuild.2", "v1.11.4-eksbuild.2", "v1.44.0-eksbuild.1", "v0.7.2-eksbuild.1",
		}},
		{"1.33", []string{
			"v1.19.5-eksbuild.1", "v1.33.0-eksbuild.2", "v1.12.1-eksbuild.2", "v1.48.0-eksbuild.2", "v0.8.0-eksbuild.2",
		}},
		{finalVersion, []string{
			"v1.20.4-eksbuild.10", "v1.34.0-eksbuild.2", "v1.12.3-eksbuild.1", "v1.51.1-eksbuild.1",
			"v0.8.0-eksbuild.2",
		}},
	}
)

// startStagger keeps the contenders, whose operations take equally long, from all wanting the processor at
// the same moments.
const startStagger = 7 * time.Second

// contender upgrades one cluster, which has its name.
type contender struct {
	*tenant
	tofu, rollsOnce bool
	refresh         time.Duration

	journal     tenantJournal
	wall, floor time.Duration
}

func (b *bench) measureRace(ctx context.Context) ([]row, error) {
	tofu, staged := &contender{tofu: true}, &contender{tofu: true, rollsOnce: true}
	everyHop := &contender{refresh: refreshTime}
	fewest := &contender{refresh: refreshTime, rollsOnce: true}
	slowRefresh := &contender{refresh: addonTime}
	contenders := []*contender{tofu, slowRefresh, everyHop, staged, fewest}
	for i, name := range []string{"tofu", "slow-refresh", "every-hop", "tofu-staged", "fewest"} {
		t, err := b.newTenant(ctx, name)
		if err != nil {
			return nil, err
		}
		defer t.cleanUp(ctx)
		contenders[i].tenant = t
	}
	if err := runConcurrently(ctx, contenders, 0, (*contender).prepare); err != nil {
		return nil, err
	}
	b.waitForOtherParts()
	log.Println("The clusters are up and imported; the race begins")
	if err := runConcurrently(ctx, contenders, b.scaled(startStagger), (*contender).run); err != nil {
		return nil, err
	}
	history, err := everyHop.historyRow(ctx)
	if err != nil {
		return nil, err
	}

	compare := func(c *contender) string {
		return fmt.Sprintf("%s: %.3f × floor, %.3f × OpenTofu", seconds(c.wall), ratio(c.wall, c.floor),
			ratio(c.wall, tofu.wall))
	}
	lag, worstLag := everyHop.journal.detectionLag(everyHop.name)
	tofuLag, _ := tofu.journal.detectionLag(tofu.name)
	return []row{
		{
			fmt.Sprintf("Three hops with %s insight refreshes", b.scaled(slowRefresh.refresh)), "at most 1.05 × floor",
			compare(slowRefresh), ratio(slowRefresh.wall, slowRefresh.floor) <= 1.05,
		},
		{
			measure:  "&emsp;Against OpenTofu's floor, which has no `--steady`",
			measured: fmt.Sprintf("%.3f × floor", ratio(slowRefresh.wall, tofu.floor)),
		},
		{
			measure: "Three hops: floors",
			measured: fmt.Sprintf("eksflow %s rolling every hop, and %s rolling once; OpenTofu %s and %s",
				seconds(everyHop.floor), seconds(fewest.floor), seconds(tofu.floor), seconds(staged.floor)),
		},
		{
			measure:  "OpenTofu, nodes rolled every hop",
			measured: fmt.Sprintf("%s: %.3f × floor", seconds(tofu.wall), ratio(tofu.wall, tofu.floor)),
		},
		{
			"eksflow, nodes rolled every hop", "at most 1.05 × floor, and below OpenTofu", compare(everyHop),
			ratio(everyHop.wall, everyHop.floor) <= 1.05 && everyHop.wall < tofu.wall,
		},
		{
			"eksflow with `fewest`, which rests on EKS allowing the skew",
			"at most 0.6 × OpenTofu rolling every hop", compare(fewest), ratio(fewest.wall, tofu.wall) <= 0.6,
		},
		{measure: "OpenTofu, staged by hand to roll once", measured: compare(staged)},
		{
			measure: "Time between hops, when nodes roll at each",
			measured: fmt.Sprintf("eksflow %s, OpenTofu %s", seconds(everyHop.journal.betweenHops(everyHop.name)),
				seconds(tofu.journal.betweenHops(tofu.name))),
		},
		{
			"From an operation's end until eksflow sees it", "mean at most 1.5 s",
			fmt.Sprintf("mean %.2f s, worst %.2f s (OpenTofu: mean %.2f s)", lag.Seconds(), worstLag.Seconds(),
				tofuLag.Seconds()), lag <= 1500*time.Millisecond,
		},
		history,
	}, nil
}

func runConcurrently[T any](
	ctx context.Context, contenders []T, stagger time.Duration, do func(T, context.Context) error,
) error {
	group, ctx := errgroup.WithContext(ctx)
	for i, c := range contenders {
		group.Go(func() error {
			if err := sleep(ctx, time.Duration(i)*stagger); err != nil {
				return err
			}
			return do(c, ctx)
		})
	}
	return group.Wait()
}

func (c *contender) prepare(ctx context.Context) error {
	cluster := scenario.Cluster{Name: c.name, Version: upgradePath[0].version, Behavior: c.behavior(c.refresh)}
	for _, name := range groups {
		cluster.NodeGroups = append(cluster.NodeGroups, scenario.NodeGroup{Name: name, Size: 1})
	}
	for i, name := range addons {
		cluster.Addons = append(cluster.Addons, scenario.Addon{Name: name, Version: upgradePath[0].builds[i]})
	}
	if err := c.addCluster(ctx, cluster); err != nil {
		return err
	}
	if c.tofu {
		return c.importIntoTofu(ctx, clusterConfiguration, c.variables(upgradePath[0], upgradePath[0].version))
	}
	return c.startWorker(ctx)
}

func (c *contender) run(ctx context.Context) (err error) {
	upgrade, began := c.upgradeWithEksflow, time.Now()
	if c.tofu {
		upgrade = c.upgradeWithTofu
	}
	if err := upgrade(ctx); err != nil {
		return err
	}
	if c.journal, err = c.readJournal(began); err != nil {
		return err
	}
	if err := c.journal.checkStages(c.name, c.expectedStages()); err != nil {
		return err
	}
	c.wall, c.floor = c.journal.span(), c.journal.criticalPath(c.name)+c.steadyTotal()
	log.Printf("%s took %s, on a floor of %s", c.name, seconds(c.wall), seconds(c.floor))
	return nil
}

func (c *contender) upgradeWithEksflow(ctx context.Context) error {
	rolls := "every-hop"
	if c.rollsOnce {
		rolls = "fewest"
	}
	return c.execute(ctx, c.program("eksflow"), "upgrade", c.name, "--to", finalVersion, "--yes", "--node-rolls", rolls,
		"--steady", c.scaled(steadyTime).String(),
		"--max-parallel-node-groups", strconv.Itoa(len(groups)), "--addon",
		addons[0]+"="+upgradePath[len(upgradePath)-1].builds[0])
}

func (c *contender) rollsAt(s versionSet) bool { return !c.rollsOnce || s.version == finalVersion }

// expectedStages returns what the journal must show, whichever tool did the upgrade.
func (c *contender) expectedStages() (stages []string) {
	for hop, s := range upgradePath[1:] {
		stages = append(stages, "UpdateClusterVersion "+s.version)
		for i, name := range addons {
			if s.builds[i] != upgradePath[hop].builds[i] {
				stages = append(stages, "UpdateAddon "+name+" "+s.builds[i])
			}
		}
		if c.rollsAt(s) {
			stages = append(stages, slices.Repeat([]string{"UpdateNodegroupVersion " + s.version}, len(groups))...)
		}
	}
	return stages
}

func (c *contender) historyRow(ctx context.Context) (row, error) {
	listed, err := c.temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
		Query: fmt.Sprintf("TaskQueue = '%s' AND WorkflowType = 'UpgradeCluster'", c.name),
	})
	if err != nil {
		return row{}, err
	}
	if len(listed.GetExecutions()) != 1 {
		return row{}, fmt.Errorf("%s has %d runs, not one", c.name, len(listed.GetExecutions()))
	}
	events, notes := 0, 0
	run := listed.GetExecutions()[0].GetExecution()
	history := c.temporal.GetWorkflowHistory(ctx, run.GetWorkflowId(), run.GetRunId(), false,
		enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for ; history.HasNext(); events++ {
		event, err := history.Next()
		if err != nil {
			return row{}, err
		}
		if event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED {
			notes++
		}
	}
	return row{
		"History of the upgrade that rolls every hop", "at most 2,000 events",
		fmt.Sprintf("%d events, with %d notes of progress", events, notes), events <= 2000,
	}, nil
}

// steadyTotal returns how long --steady must hold: for the baseline, and after the control plane, the add-ons and each
// roll of the nodes.
func (c *contender) steadyTotal() time.Duration {
	if c.tofu {
		return 0
	}
	hops := len(upgradePath) - 1
	rolls := hops
	if c.rollsOnce {
		rolls = 1
	}
	return time.Duration(1+2*hops+rolls) * c.scaled(steadyTime)
}
