package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestClusterMadeWithTheAWSCLIIsUpgradedByTheTemporalCLI(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.startWorker()
	w.createWithTheAWSCLI("1.32", "kube-proxy")

	result := decoded[struct{ Result api.Result }](
		w.temporal("execute", "UpgradeCluster", w.name,
			`{`+w.clusterJSON()+`,"version":"1.34","steady":"1s","autoApprove":true}`).exits(0)).Result
	require.Equal(t, api.Done, result.Outcome)
	require.True(t, result.HasChanges)
	require.Equal(t,
		[]string{"control plane 1.33", "kube-proxy", "web 1.33", "control plane 1.34", "kube-proxy", "web 1.34"},
		w.updates())

	w.start("aws", "eks", "update-kubeconfig", "--name", w.name).exits(0)
	w.start("kubectl", "version").exits(0).says("Server Version: v1.34.")
	kubelets := strings.Fields(w.start("kubectl", "get", "nodes", "-o", "jsonpath={..kubeletVersion}").
		exits(0).stdout.String())
	require.Len(t, kubelets, 2)
	for _, kubelet := range kubelets {
		require.Contains(t, kubelet, "v1.34.")
	}

	// The starter finds a run that it did not start.
	require.Equal(t, w.name, w.eksflow("status", w.name, "-o", "json").exits(0).report().WorkflowID)
}

// createWithTheAWSCLI polls by itself, since the CLI's waiters do so only every 30 seconds.
func (w *world) createWithTheAWSCLI(version, addon string) {
	create := func(command string, status func() string) {
		w.start("aws", strings.Fields("eks "+strings.ReplaceAll(command, "NAME", w.name))...).exits(0)
		eventually(w.t, "ACTIVE", func() bool { return status() == "ACTIVE" })
	}
	create("create-cluster --name NAME --kubernetes-version "+version+" --role-arn "+roles+
		"cluster --resources-vpc-config subnetIds=subnet-a,subnet-b"+
		" --access-config authenticationMode=API_AND_CONFIG_MAP", func() string { return string(w.cluster().Status) })
	create("create-nodegroup --cluster-name NAME --nodegroup-name web --subnets subnet-a subnet-b --node-role "+roles+
		"node --scaling-config minSize=1,maxSize=3,desiredSize=2",
		func() string { return string(w.nodeGroup("web").Status) })
	create("create-addon --cluster-name NAME --resolve-conflicts OVERWRITE --addon-name "+addon, func() string {
		return string(w.addon(addon).Status)
	})
}

func (w *world) cluster() *types.Cluster {
	w.t.Helper()
	out, err := w.eks.DescribeCluster(w.ctx, &eks.DescribeClusterInput{Name: &w.name})
	require.NoError(w.t, err)
	return out.Cluster
}

func (w *world) nodeGroup(name string) *types.Nodegroup {
	w.t.Helper()
	out, err := w.eks.DescribeNodegroup(w.ctx, &eks.DescribeNodegroupInput{ClusterName: &w.name, NodegroupName: &name})
	require.NoError(w.t, err)
	return out.Nodegroup
}

func TestNothingMovesUntilTheControlPlaneUpdateIsSuccessful(t *testing.T) {
	cluster := small("1.33")
	cluster.Behavior = scenario.Behavior{ControlPlane: lasting(6 * time.Second), StatusLag: lasting(4 * time.Second)}
	w := withCluster(t, cluster)

	w.upgrade("1.34", "--yes").exits(0).says("Cluster " + w.name + " is on 1.34.")

	successful := w.awaitEvent("UpdateClusterVersion", journal.Successful).Time
	for _, call := range w.calls("UpdateAddon", "UpdateNodegroupVersion") {
		require.True(t, call.Time.After(successful), "%s was sent before the control plane was done", call.Operation)
	}
	require.Equal(t,
		[]string{"UpdateClusterVersion", "UpdateAddon kube-proxy", "UpdateNodegroupVersion web"}, w.writes())
	w.requireOn("1.34")

	again := w.upgrade("1.34", "--yes", "-o", "json").exits(0).report()
	require.Equal(t, api.Unchanged, again.Outcome)
	require.False(t, again.HasChanges)
	require.Len(t, w.writes(), 3, "asking twice writes nothing")
}

func TestFailedControlPlaneUpdateStopsTheRunWithItsReason(t *testing.T) {
	w := withCluster(t, small("1.33"))
	w.fault(scenario.Fault{
		Kind: scenario.FailOperation, Operation: "UpdateClusterVersion", Times: 1,
		Code: "InsufficientFreeAddresses", Message: "subnet-a is full \x1b[2J",
	})

	failure := w.upgrade("1.34", "--yes").exits(1).says("InsufficientFreeAddresses: subnet-a is full",
		"Nothing is left running in AWS")
	require.NotContains(t, failure.output(), "\x1b", "EKS's words must not steer the terminal")
	require.Equal(t, types.ClusterStatusActive, w.cluster().Status)
	require.Equal(t, []string{"UpdateClusterVersion"}, w.writes(), "no add-on, no node and no downgrade")
	w.requireOn("1.33")

	// A new run has a new request token, or EKS would replay the failure.
	w.upgrade("1.34", "--yes").exits(0)
	w.requireOn("1.34")
}

func TestBusyClusterIsAVisibleBoundedWait(t *testing.T) {
	cluster := small("1.33")
	cluster.Behavior.BusyAfterUpdate = lasting(12 * time.Second)
	w := withCluster(t, cluster)

	w.upgrade("1.34", "--yes", "--timeout", "busy=1s").exits(1).
		says("still waiting for EKS to accept UpdateAddon; it is busy", "after 1s", "timeouts.busy")

	busy := w.fault(scenario.Fault{
		Kind: scenario.Error, Operation: "UpdateAddon", Status: 409, Code: "ResourceInUseException",
		Message: "Addon is in use",
	})
	id := w.upgrade("1.34", "--yes", "--detach", "-o", "json").exits(0).report().WorkflowID
	step := w.awaitStep(id, func(s *api.Step) bool { return strings.Contains(s.WaitingFor, "it is busy") })
	require.Equal(t, time.Hour, step.Deadline.Sub(step.WaitingSince))
	w.eksflow("status", w.name).exits(0).says("waiting for EKS to accept UpdateAddon", "gives up in")
	busy.remove()

	// The same status and code mean something else here, which no wait would mend.
	w.fault(scenario.Fault{
		Kind: scenario.Error, Operation: "UpdateNodegroupVersion", Times: 1, Status: 409,
		Code: "ResourceInUseException", Message: "Update already exists",
	})
	w.eksflow("watch", w.name).exits(1).says("already exists")
	require.Equal(t, []string{"control plane 1.34", "kube-proxy"}, w.updates())
}

func TestThrottlingAndShortPagesLoseNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addCluster(scenario.Cluster{
		Version:    "1.33",
		NodeGroups: []scenario.NodeGroup{{Name: "a", Size: 1}, {Name: "b", Size: 1}},
		Addons:     []scenario.Addon{{Name: "kube-proxy"}, {Name: "coredns"}},
		Behavior:   scenario.Behavior{PageSize: new(1)},
	})
	const budget = 8
	w.startWorker("--aws-rate", fmt.Sprint(budget))
	wanted := w.upgrade("1.34", "--dry-run", "-o", "json").exits(0).report()
	throttle := w.fault(scenario.Fault{Kind: scenario.Throttle, Probability: 0.5})

	// One write can be throttled many times in a row, and backs off, so each step gets the test's whole patience.
	run := w.upgrade("1.34", "--plan-hash", wanted.PlanHash)
	for _, action := range wanted.Plan.Actions {
		run.says("done    " + action.Title)
	}
	run.exits(0)

	require.Greater(t, throttle.hits(), 20)
	require.Subset(t, w.updates(), []string{"control plane 1.34", "kube-proxy", "a 1.34", "b 1.34"})
	require.Len(t, w.updates(), len(wanted.Plan.Actions))
	w.requireOn("1.34")
	calls := w.calls()
	for i := range calls {
		// Three seconds' worth and one full burst, with a second to spare for calls that the machine delayed.
		if j := i + 5*budget; j < len(calls) {
			require.Greater(t, calls[j].Time.Sub(calls[i].Time), 3*time.Second,
				"calls %d to %d overdraw the budget", i, j)
		}
	}
}

func TestUpdateThatIsAlreadyRunningIsAwaited(t *testing.T) {
	w := withCluster(t, small("1.32"))
	hold := w.hold("UpdateClusterVersion")
	theirs, err := w.eks.UpdateClusterVersion(w.ctx,
		&eks.UpdateClusterVersionInput{Name: &w.name, Version: new("1.33")})
	require.NoError(t, err)

	w.upgrade("1.34", "--dry-run").exits(0).says("First waits for EKS update " + *theirs.Update.Id)
	run := w.upgrade("1.34", "--yes").says("for EKS update " + *theirs.Update.Id)
	w.awaitPolls(3)
	require.Empty(t, w.writes())
	hold.remove()

	run.exits(0)
	require.Equal(t, []string{"control plane 1.33", "web 1.33", "control plane 1.34", "web 1.34"},
		without(w.updates(), "kube-proxy"))
	require.Len(t, w.calls("UpdateClusterVersion"), 1)
	w.requireOn("1.34")
}

func without(list []string, unwanted string) (kept []string) {
	for _, item := range list {
		if item != unwanted {
			kept = append(kept, item)
		}
	}
	return kept
}

func TestHalfUpgradedClusterIsFinished(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		skips bool
		rolls []string
	}{
		"where a group may skip minors": {true, []string{"old 1.34", "web 1.34"}},
		"where it may not":              {false, []string{"old 1.33", "old 1.34", "web 1.34"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := withCluster(t, scenario.Cluster{
				Version: "1.34",
				NodeGroups: []scenario.NodeGroup{
					{Name: "old", Version: "1.32", Size: 1}, {Name: "web", Version: "1.33", Size: 2},
					{Name: "new", Size: 1},
				},
				Behavior: scenario.Behavior{NodeGroupsSkipMinors: &test.skips},
			})
			w.upgrade("1.34", "--yes").exits(0)
			require.Equal(t, test.rolls, w.updates())
			require.Equal(t, 1, w.mostAtOnce(), "groups roll one at a time by default")
			w.requireOn("1.34")
		})
	}
}

// behind has only node groups to roll, which spares a test the restart of a control plane.
func behind(groups ...string) scenario.Cluster {
	cluster := scenario.Cluster{Version: "1.34"}
	for _, name := range groups {
		cluster.NodeGroups = append(cluster.NodeGroups, scenario.NodeGroup{Name: name, Version: "1.33", Size: 1})
	}
	return cluster
}

func TestNodeGroupsRollSideBySideUpToTheLimit(t *testing.T) {
	w := withCluster(t, behind("a", "b", "c", "d"))
	hold := w.hold("UpdateNodegroupVersion")
	run := w.upgrade("1.34", "--yes", "--max-parallel-node-groups", "2", "--skip-node-group", "d", "-o", "json")
	hold.awaitHits(2)
	w.awaitPolls(4)
	require.ElementsMatch(t, []string{"a 1.34", "b 1.34"}, w.updates())
	hold.remove()

	// A node that is left behind is never plain success.
	result := run.exits(6).report()
	require.Equal(t, api.NeedsAttention, result.Outcome)
	require.Contains(t, result.Attention[0], "1 node not on 1.34")
	require.ElementsMatch(t, []string{"a 1.34", "b 1.34", "c 1.34"}, w.updates())
	require.Equal(t, 2, w.mostAtOnce())
}

func TestVerificationBelievesTheClusterAndNotEKS(t *testing.T) {
	w := withCluster(t, behind("web"))
	w.fault(scenario.Fault{Kind: scenario.HollowOperation, Operation: "UpdateNodegroupVersion", Times: 1})

	w.upgrade("1.34", "--yes", "--timeout", "verify=2s").exits(4).
		says("node group web: 1 of 1 kubelets are not on 1.34", "timeouts.verify")
	require.Equal(t, "1.34", *w.nodeGroup("web").Version)

	w.eksflow("resume", w.name).exits(0)
	w.requireOn("1.34")
}

func TestTokenIsRefreshedAndKubeconfigIsIgnored(t *testing.T) {
	t.Parallel()
	other := newWorld(t)
	other.addCluster(scenario.Cluster{Version: "1.34"})
	w := newWorld(t)
	cluster := behind("web")
	cluster.Behavior.TokenLifetime = lasting(3 * time.Second)
	w.addCluster(cluster)
	w.env["KUBECONFIG"] = w.file("other", "")
	w.start("aws", "eks", "update-kubeconfig", "--name", other.name).exits(0)
	w.startWorker()

	hold := w.hold("UpdateNodegroupVersion")
	run := w.upgrade("1.34", "--yes")
	eventually(t, "a token to expire and a newer one to be taken", func() bool {
		var expired time.Time
		for _, request := range w.kubeRequests() {
			if request.Status == 401 {
				expired = request.TokenSigned
			} else if !expired.IsZero() && request.TokenSigned.After(expired) {
				return true
			}
		}
		return false
	})
	hold.remove()

	require.NotContains(t, run.exits(0).output(), "retry", "the transport refreshes, so no activity fails")
	w.requireOn("1.34")
	require.Empty(t, other.kubeRequests())
}
