package e2e_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

const otherAccount = "210987654321"

func TestClusterInAnotherAccount(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	role := scenario.Role{ARN: "arn:aws:iam::" + otherAccount + ":role/" + h.name, ExternalID: "team-blue"}
	require.NoError(t, sandbox.control.SetRole(h.ctx, role))
	cluster := clusterWithOldGroups("web")
	cluster.Name, cluster.Creator = h.name, role.ARN
	require.NoError(t, sandbox.control.AddCluster(h.ctx, cluster))
	asRole := func(h *harness, args ...string) *process {
		return h.upgrade("1.34",
			append(args, "--assume-role", role.ARN, "--external-id", role.ExternalID, "-o", "json")...)
	}
	roleCalls := func() []journal.Call { return h.awsCallsBy(role.ARN) }

	planning := h.withEnv(map[string]string{"EKSFLOW_TASK_QUEUE": h.name + "-plan"})
	planning.startWorker("--plan-only")
	asRole(planning, "--yes").wantExit(3).wantOutput("--plan-only", "Nothing was changed")
	require.Empty(t, h.awsCalls())
	planned := asRole(planning, "--dry-run").wantExit(0).decodeRun()
	require.True(t, planned.HasChanges)
	require.Len(t, h.awsCalls("AssumeRole"), 1, "one session serves a whole run")
	for _, call := range roleCalls() {
		require.False(t, call.Write, call.Operation)
		require.Equal(t, "eksflow-"+planned.WorkflowID, call.Session)
	}
	planCalls := len(roleCalls())

	h.startWorker("--allow-account", otherAccount, "--allow-role",
		"arn:aws:iam::*:role/shop*", "--allow-workflow", "UpgradeCluster")
	h.upgrade("1.34", "--yes", "--assume-role", role.ARN).wantExit(2).
		wantOutput("cannot assume "+role.ARN, "--external-id")
	h.upgrade("1.34", "--yes", "--assume-role", role.ARN, "--external-id", "team-red").wantExit(2).
		wantOutput("cannot assume " + role.ARN)

	role.SessionLifetime = *duration(5 * time.Second)
	require.NoError(t, sandbox.control.SetRole(h.ctx, role))
	hold := h.holdOperation("UpdateNodegroupVersion")
	run := asRole(h, "--plan-hash", planned.PlanHash)
	hold.waitForHits(1)
	h.waitForSessionExpiry(role)
	hold.remove()

	done := run.wantExit(0).decodeRun()
	require.Equal(t, otherAccount, done.Cluster.Account)
	require.Equal(t, []string{"web 1.34"}, h.startedUpdates())
	h.requireVersion("1.34")
	for _, call := range roleCalls()[planCalls:] {
		require.Contains(t, []string{"eksflow-" + done.WorkflowID, "witness"}, call.Session)
	}
	require.False(t, slices.ContainsFunc(h.awsCalls(), func(c journal.Call) bool {
		return c.Service != "sts"
	}), "the worker's own identity only assumes the role")
}

// waitForSessionExpiry waits until a session that starts now has expired, and so every earlier one has.
func (h *harness) waitForSessionExpiry(role scenario.Role) {
	h.t.Helper()
	config := otherUserConfig()
	out, err := sts.NewFromConfig(config).AssumeRole(h.ctx,
		&sts.AssumeRoleInput{RoleArn: &role.ARN, ExternalId: &role.ExternalID, RoleSessionName: new("witness")})
	require.NoError(h.t, err)
	config.Credentials = credentials.NewStaticCredentialsProvider(*out.Credentials.AccessKeyId,
		*out.Credentials.SecretAccessKey, *out.Credentials.SessionToken)
	eventually(h.t, "a session to expire", func() bool {
		_, err := sts.NewFromConfig(config).GetCallerIdentity(h.ctx, &sts.GetCallerIdentityInput{})
		return err != nil && strings.Contains(err.Error(), "ExpiredToken")
	})
}

func TestWorkerRefusesWhatIsOutsideItsLimits(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.start("eksflow-worker", "--allow-account", "", "--allow-role", "admin", "--allow-workflow", "Upgrade",
		"--listen", "8080").
		wantExit(2).wantOutput(`--allow-account is ""`, `--allow-role is "admin"`,
		"give one of UpgradeCluster", `--listen is "8080"`)

	rolesOnly := h.withEnv(map[string]string{"EKSFLOW_TASK_QUEUE": h.name + "-roles"})
	rolesOnly.startWorker("--allow-role", "arn:aws:iam::*:role/eksflow-*")
	rolesOnly.upgrade("1.34", "--yes", "--assume-role", rolePrefix+"admin").wantExit(3).
		wantOutput("may not assume", "--allow-role", "Nothing was changed")
	rolesOnly.eksflow("teardown", h.name, "--confirm", h.name, "--account", account, "--yes").wantExit(3).
		wantOutput("names no role")
	require.Empty(t, h.awsCalls())

	h.startWorker("--allow-account", otherAccount, "--allow-role",
		"arn:aws:iam::*:role/eksflow-*", "--allow-role", "self", "--allow-workflow", "UpgradeFleet")
	require.Len(t, h.awsCalls(), 1, "it asks for its own account at start-up")
	allowed := "arn:aws:iam::" + otherAccount + ":role/eksflow-" + h.name
	h.upgrade("1.34", "--yes", "--assume-role", rolePrefix+"eksflow-near").wantExit(3).
		wantOutput("may not work in account "+account, "--allow-account")
	h.upgrade("1.34", "--yes", "--account", otherAccount).wantExit(3).wantOutput("may not work in account " + account)
	h.upgrade("1.34", "--yes", "--assume-role", allowed).wantExit(3).
		wantOutput("may not run UpgradeCluster", "--allow-workflow")

	// Having a parent is not enough: it must be a fleet.
	parents := worker.New(sandbox.temporal, h.name+"-parents", worker.Options{DeadlockDetectionTimeout: waitTimeout})
	parents.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		cluster := api.ClusterRef{Name: h.name, Region: region, AssumeRole: &api.AssumeRole{RoleARN: allowed}}
		return workflow.ExecuteChildWorkflow(workflow.WithWorkflowTaskQueue(ctx, h.name), api.ImportClusterType,
			api.ImportInput{Cluster: cluster}).Get(ctx, nil)
	}, workflow.RegisterOptions{Name: "Other"})
	require.NoError(t, parents.Start())
	defer parents.Stop()
	other, err := sandbox.temporal.ExecuteWorkflow(h.ctx,
		client.StartWorkflowOptions{TaskQueue: h.name + "-parents", WorkflowRunTimeout: waitTimeout}, "Other")
	require.NoError(t, err)
	require.ErrorContains(t, other.Get(h.ctx, nil), "may not run ImportCluster")
	require.Len(t, h.awsCalls(), 1, "no refusal costs a call")

	h.fleet("- {name: canary, clusters: [{"+h.fleetMember()+", assumeRole: {roleArn: '"+allowed+"'}}]}\n", "--dry-run").
		wantExit(3).wantOutput("there is no EKS cluster")
}
