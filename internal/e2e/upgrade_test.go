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
	h := newHarness(t)
	h.startWorker()
	h.createWithAWSCLI("1.32", "kube-proxy")

	result := decodeStdout[struct{ Result api.Result }](
		h.temporal("execute", "UpgradeCluster", h.name,
			`{`+h.clusterJSON()+`,"version":"1.34","steady":"1s","autoApprove":true}`).wantExit(0)).Result
	require.Equal(t, api.OutcomeDone, result.Outcome)
	require.True(t, result.HasChanges)
	require.Equal(t,
		[]string{"control plane 1.33", "kube-proxy", "web 1.33", "control plane 1.34", "kube-proxy", "web 1.34"},
		h.startedUpdates())

	h.start("aws", "eks", "update-kubeconfig", "--name", h.name).wantExit(0)
	h.start("kubectl", "version").wantExit(0).wantOutput("Server Version: v1.34.")
	kubelets := strings.Fields(h.start("kubectl", "get", "nodes", "-o", "jsonpath={..kubeletVersion}").
		wantExit(0).stdout.String())
	require.Len(t, kubelets, 2)
	for _, kubelet := range kubelets {
		require.Contains(t, kubelet, "v1.34.")
	}

	// The starter finds a run that it did not start.
	require.Equal(t, h.name, h.eksflow("status", h.name, "-o", "json").wantExit(0).decodeRun().WorkflowID)
}

// createWithAWSCLI polls by itself, since the CLI's waiters do so only every 30 seconds.
func (h *harness) createWithAWSCLI(version, addon string) {
	create := func(command string, status func() string) {
		h.start("aws", strings.Fields("eks "+strings.ReplaceAll(command, "NAME", h.name))...).wantExit(0)
		eventually(h.t, "ACTIVE", func() bool { return status() == "ACTIVE" })
	}
	create("create-cluster --name NAME --kubernetes-version "+version+" --role-arn "+rolePrefix+
		"cluster --resources-vpc-config subnetIds=subnet-a,subnet-b"+
		" --access-config authenticationMode=API_AND_CONFIG_MAP", func() string { return string(h.cluster().Status) })
	create("create-nodegroup --cluster-name NAME --nodegroup-name web --subnets subnet-a subnet-b --node-role "+
		rolePrefix+
		"node --scaling-config minSize=1,maxSize=3,desiredSize=2",
		func() string { return string(h.nodeGroup("web").Status) })
	create("create-addon --cluster-name NAME --resolve-conflicts OVERWRITE --addon-name "+addon, func() string {
		return string(h.addon(addon).Status)
	})
}

func TestNothingMovesUntilTheControlPlaneUpdateIsSuccessful(t *testing.T) {
	cluster := smallCluster("1.33")
	cluster.Behavior = scenario.Behavior{ControlPlane: duration(6 * time.Second), StatusLag: duration(4 * time.Second)}
	h := setupCluster(t, cluster)

	h.upgrade("1.34", "--yes").wantExit(0).wantOutput("Cluster " + h.name + " is on 1.34.")

	successful := h.waitForEvent("UpdateClusterVersion", journal.Successful).Time
	for _, call := range h.awsCalls("UpdateAddon", "UpdateNodegroupVersion") {
		require.True(t, call.Time.After(successful), "%s was sent before the control plane was done", call.Operation)
	}
	require.Equal(t,
		[]string{"UpdateClusterVersion", "UpdateAddon kube-proxy", "UpdateNodegroupVersion web"}, h.awsWrites())
	h.requireVersion("1.34")

	again := h.upgrade("1.34", "--yes", "-o", "json").wantExit(0).decodeRun()
	require.Equal(t, api.OutcomeUnchanged, again.Outcome)
	require.False(t, again.HasChanges)
	require.Len(t, h.awsWrites(), 3, "asking twice writes nothing")
}

func TestFailedControlPlaneUpdateStopsTheRunWithItsReason(t *testing.T) {
	h := setupCluster(t, smallCluster("1.33"))
	h.addFault(scenario.Fault{
		Kind: scenario.FailOperation, Operation: "UpdateClusterVersion", Times: 1,
		Code: "InsufficientFreeAddresses", Message: "subnet-a is full \x1b[2J",
	})

	failure := h.upgrade("1.34", "--yes").wantExit(1).wantOutput("InsufficientFreeAddresses: subnet-a is full",
		"Nothing is left running in AWS")
	require.NotContains(t, failure.output(), "\x1b", "EKS's words must not steer the terminal")
	require.Equal(t, types.ClusterStatusActive, h.cluster().Status)
	require.Equal(t, []string{"UpdateClusterVersion"}, h.awsWrites(), "no add-on, no node and no downgrade")
	h.requireVersion("1.33")

	// A new run has a new request token, or EKS would replay the failure.
	h.upgrade("1.34", "--yes").wantExit(0)
	h.requireVersion("1.34")
}

func TestBusyClusterIsAVisibleBoundedWait(t *testing.T) {
	cluster := smallCluster("1.33")
	cluster.Behavior.BusyAfterUpdate = duration(12 * time.Second)
	h := setupCluster(t, cluster)

	h.upgrade("1.34", "--yes", "--timeout", "busy=1s").wantExit(1).
		wantOutput("still waiting for EKS to accept UpdateAddon; it is busy", "after 1s", "timeouts.busy")

	busy := h.addFault(scenario.Fault{
		Kind: scenario.Error, Operation: "UpdateAddon", Status: 409, Code: "ResourceInUseException",
		Message: "Addon is in use",
	})
	id := h.upgrade("1.34", "--yes", "--detach", "-o", "json").wantExit(0).decodeRun().WorkflowID
	step := h.waitForStep(id, func(s *api.Step) bool { return strings.Contains(s.WaitingFor, "it is busy") })
	require.Equal(t, time.Hour, step.Deadline.Sub(step.WaitingSince))
	h.eksflow("status", h.name).wantExit(0).wantOutput("waiting for EKS to accept UpdateAddon", "gives up in")
	busy.remove()

	// The same status and code mean something else here, which waiting would not fix.
	h.addFault(scenario.Fault{
		Kind: scenario.Error, Operation: "UpdateNodegroupVersion", Times: 1, Status: 409,
		Code: "ResourceInUseException", Message: "Update already exists",
	})
	h.eksflow("watch", h.name).wantExit(1).wantOutput("already exists")
	require.Equal(t, []string{"control plane 1.34", "kube-proxy"}, h.startedUpdates())
}

func TestUpgradeSurvivesThrottlingAndPagination(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.addCluster(scenario.Cluster{
		Version:    "1.33",
		NodeGroups: []scenario.NodeGroup{{Name: "a", Size: 1}, {Name: "b", Size: 1}},
		Addons:     []scenario.Addon{{Name: "kube-proxy"}, {Name: "coredns"}},
		Behavior:   scenario.Behavior{PageSize: new(1)},
	})
	const budget = 8
	h.startWorker("--aws-rate", fmt.Sprint(budget))
	wanted := h.upgrade("1.34", "--dry-run", "-o", "json").wantExit(0).decodeRun()
	throttle := h.addFault(scenario.Fault{Kind: scenario.Throttle, Probability: 0.5})

	// One write can be throttled many times in a row, and backs off, so each step gets a full waitTimeout.
	run := h.upgrade("1.34", "--plan-hash", wanted.PlanHash)
	for _, action := range wanted.Plan.Actions {
		run.wantOutput("done    " + action.Title)
	}
	run.wantExit(0)

	require.Greater(t, throttle.hits(), 20)
	require.Subset(t, h.startedUpdates(), []string{"control plane 1.34", "kube-proxy", "a 1.34", "b 1.34"})
	require.Len(t, h.startedUpdates(), len(wanted.Plan.Actions))
	h.requireVersion("1.34")
	calls := h.awsCalls()
	for i := range calls {
		// Three seconds' worth and one full burst, with a second to spare for calls that the machine delayed.
		if j := i + 5*budget; j < len(calls) {
			require.Greater(t, calls[j].Time.Sub(calls[i].Time), 3*time.Second,
				"calls %d to %d overdraw the budget", i, j)
		}
	}
}

func TestUpdateThatIsAlreadyRunningIsAwaited(t *testing.T) {
	h := setupCluster(t, smallCluster("1.32"))
	hold := h.holdOperation("UpdateClusterVersion")
	theirs, err := h.eks.UpdateClusterVersion(h.ctx,
		&eks.UpdateClusterVersionInput{Name: &h.name, Version: new("1.33")})
	require.NoError(t, err)

	h.upgrade("1.34", "--dry-run").wantExit(0).wantOutput("First waits for EKS update " + *theirs.Update.Id)
	run := h.upgrade("1.34", "--yes").wantOutput("for EKS update " + *theirs.Update.Id)
	h.waitForPolls(3)
	require.Empty(t, h.awsWrites())
	hold.remove()

	run.wantExit(0)
	require.Equal(t, []string{"control plane 1.33", "web 1.33", "control plane 1.34", "web 1.34"},
		without(h.startedUpdates(), "kube-proxy"))
	require.Len(t, h.awsCalls("UpdateClusterVersion"), 1)
	h.requireVersion("1.34")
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
			h := setupCluster(t, scenario.Cluster{
				Version: "1.34",
				NodeGroups: []scenario.NodeGroup{
					{Name: "old", Version: "1.32", Size: 1}, {Name: "web", Version: "1.33", Size: 2},
					{Name: "new", Size: 1},
				},
				Behavior: scenario.Behavior{NodeGroupsSkipMinors: &test.skips},
			})
			h.upgrade("1.34", "--yes").wantExit(0)
			require.Equal(t, test.rolls, h.startedUpdates())
			require.Equal(t, 1, h.maxConcurrentOperations(), "groups roll one at a time by default")
			h.requireVersion("1.34")
		})
	}
}

func TestNodeGroupsRollInParallelUpToTheLimit(t *testing.T) {
	h := setupCluster(t, clusterWithOldGroups("a", "b", "c", "d"))
	hold := h.holdOperation("UpdateNodegroupVersion")
	run := h.upgrade("1.34", "--yes", "--max-parallel-node-groups", "2", "--skip-node-group", "d", "-o", "json")
	hold.waitForHits(2)
	h.waitForPolls(4)
	require.ElementsMatch(t, []string{"a 1.34", "b 1.34"}, h.startedUpdates())
	hold.remove()

	// A node that is left behind is never plain success.
	result := run.wantExit(6).decodeRun()
	require.Equal(t, api.OutcomeNeedsAttention, result.Outcome)
	require.Contains(t, result.Attention[0], "1 node not on 1.34")
	require.ElementsMatch(t, []string{"a 1.34", "b 1.34", "c 1.34"}, h.startedUpdates())
	require.Equal(t, 2, h.maxConcurrentOperations())
}

func TestVerificationTrustsKubeletsOverEKS(t *testing.T) {
	h := setupCluster(t, clusterWithOldGroups("web"))
	h.addFault(scenario.Fault{Kind: scenario.HollowOperation, Operation: "UpdateNodegroupVersion", Times: 1})

	h.upgrade("1.34", "--yes", "--timeout", "verify=2s").wantExit(4).
		wantOutput("node group web: 1 of 1 kubelets are not on 1.34", "timeouts.verify")
	require.Equal(t, "1.34", *h.nodeGroup("web").Version)

	h.eksflow("resume", h.name).wantExit(0)
	h.requireVersion("1.34")
}

func TestTokenIsRefreshedAndKubeconfigIsIgnored(t *testing.T) {
	t.Parallel()
	other := newHarness(t)
	other.addCluster(scenario.Cluster{Version: "1.34"})
	h := newHarness(t)
	cluster := clusterWithOldGroups("web")
	cluster.Behavior.TokenLifetime = duration(3 * time.Second)
	h.addCluster(cluster)
	h.env["KUBECONFIG"] = h.writeFile("other", "")
	h.start("aws", "eks", "update-kubeconfig", "--name", other.name).wantExit(0)
	h.startWorker()

	hold := h.holdOperation("UpdateNodegroupVersion")
	run := h.upgrade("1.34", "--yes")
	eventually(t, "a token to expire and a newer one to be taken", func() bool {
		var expired time.Time
		for _, request := range h.kubeRequests() {
			if request.Status == 401 {
				expired = request.TokenSigned
			} else if !expired.IsZero() && request.TokenSigned.After(expired) {
				return true
			}
		}
		return false
	})
	hold.remove()

	require.NotContains(t, run.wantExit(0).output(), "retry", "the transport refreshes, so no activity fails")
	h.requireVersion("1.34")
	require.Empty(t, other.kubeRequests())
}
