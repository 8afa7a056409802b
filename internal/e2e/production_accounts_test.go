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

const farAccount = "210987654321"

func TestClusterInAnotherAccount(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	role := scenario.Role{ARN: "arn:aws:iam::" + farAccount + ":role/" + w.name, ExternalID: "team-blue"}
	require.NoError(t, sandbox.control.SetRole(w.ctx, role))
	cluster := behind("web")
	cluster.Name, cluster.Creator = w.name, role.ARN
	require.NoError(t, sandbox.control.AddCluster(w.ctx, cluster))
	asRole := func(w *world, args ...string) *process {
		return w.upgrade("1.34",
			append(args, "--assume-role", role.ARN, "--external-id", role.ExternalID, "-o", "json")...)
	}
	roleCalls := func() []journal.Call { return w.callsBy(role.ARN) }

	planning := w.with(map[string]string{"EKSFLOW_TASK_QUEUE": w.name + "-plan"})
	planning.startWorker("--plan-only")
	asRole(planning, "--yes").exits(3).says("--plan-only", "Nothing was changed")
	require.Empty(t, w.calls())
	planned := asRole(planning, "--dry-run").exits(0).report()
	require.True(t, planned.HasChanges)
	require.Len(t, w.calls("AssumeRole"), 1, "one session serves a whole run")
	for _, call := range roleCalls() {
		require.False(t, call.Write, call.Operation)
		require.Equal(t, "eksflow-"+planned.WorkflowID, call.Session)
	}
	planCalls := len(roleCalls())

	w.startWorker("--allow-account", farAccount, "--allow-role",
		"arn:aws:iam::*:role/shop*", "--allow-workflow", "UpgradeCluster")
	w.upgrade("1.34", "--yes", "--assume-role", role.ARN).exits(2).says("cannot assume "+role.ARN, "--external-id")
	w.upgrade("1.34", "--yes", "--assume-role", role.ARN, "--external-id", "team-red").exits(2).
		says("cannot assume " + role.ARN)

	role.SessionLifetime = *lasting(5 * time.Second)
	require.NoError(t, sandbox.control.SetRole(w.ctx, role))
	hold := w.hold("UpdateNodegroupVersion")
	run := asRole(w, "--plan-hash", planned.PlanHash)
	hold.awaitHits(1)
	w.outlastSession(role)
	hold.remove()

	done := run.exits(0).report()
	require.Equal(t, farAccount, done.Cluster.Account)
	require.Equal(t, []string{"web 1.34"}, w.updates())
	w.requireOn("1.34")
	for _, call := range roleCalls()[planCalls:] {
		require.Contains(t, []string{"eksflow-" + done.WorkflowID, "witness"}, call.Session)
	}
	require.False(t, slices.ContainsFunc(w.calls(), func(c journal.Call) bool {
		return c.Service != "sts"
	}), "the worker's own identity only assumes the role")
}

// outlastSession returns when a session that begins now has expired, and so has every earlier one.
func (w *world) outlastSession(role scenario.Role) {
	w.t.Helper()
	config := otherAWSUser()
	out, err := sts.NewFromConfig(config).AssumeRole(w.ctx,
		&sts.AssumeRoleInput{RoleArn: &role.ARN, ExternalId: &role.ExternalID, RoleSessionName: new("witness")})
	require.NoError(w.t, err)
	config.Credentials = credentials.NewStaticCredentialsProvider(*out.Credentials.AccessKeyId,
		*out.Credentials.SecretAccessKey, *out.Credentials.SessionToken)
	eventually(w.t, "a session to expire", func() bool {
		_, err := sts.NewFromConfig(config).GetCallerIdentity(w.ctx, &sts.GetCallerIdentityInput{})
		return err != nil && strings.Contains(err.Error(), "ExpiredToken")
	})
}

func TestWorkerRefusesWhatIsOutsideItsLimits(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.start("eksflow-worker", "--allow-account", "", "--allow-role", "admin", "--allow-workflow", "Upgrade",
		"--listen", "8080").
		exits(2).says(`--allow-account is ""`, `--allow-role is "admin"`,
		"give one of UpgradeCluster", `--listen is "8080"`)

	rolesOnly := w.with(map[string]string{"EKSFLOW_TASK_QUEUE": w.name + "-roles"})
	rolesOnly.startWorker("--allow-role", "arn:aws:iam::*:role/eksflow-*")
	rolesOnly.upgrade("1.34", "--yes", "--assume-role", roles+"admin").exits(3).
		says("may not assume", "--allow-role", "Nothing was changed")
	rolesOnly.eksflow("teardown", w.name, "--confirm", w.name, "--account", account, "--yes").exits(3).
		says("names no role")
	require.Empty(t, w.calls())

	w.startWorker("--allow-account", farAccount, "--allow-role",
		"arn:aws:iam::*:role/eksflow-*", "--allow-role", "self", "--allow-workflow", "UpgradeFleet")
	require.Len(t, w.calls(), 1, "it asks for its own account at start-up")
	allowed := "arn:aws:iam::" + farAccount + ":role/eksflow-" + w.name
	w.upgrade("1.34", "--yes", "--assume-role", roles+"eksflow-near").exits(3).
		says("may not work in account "+account, "--allow-account")
	w.upgrade("1.34", "--yes", "--account", farAccount).exits(3).says("may not work in account " + account)
	w.upgrade("1.34", "--yes", "--assume-role", allowed).exits(3).says("may not run UpgradeCluster", "--allow-workflow")

	// Having a parent is not enough: it must be a fleet.
	parents := worker.New(sandbox.temporal, w.name+"-parents", worker.Options{DeadlockDetectionTimeout: patience})
	parents.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		cluster := api.ClusterRef{Name: w.name, Region: region, AssumeRole: &api.AssumeRole{RoleARN: allowed}}
		return workflow.ExecuteChildWorkflow(workflow.WithWorkflowTaskQueue(ctx, w.name), api.ImportClusterType,
			api.ImportInput{Cluster: cluster}).Get(ctx, nil)
	}, workflow.RegisterOptions{Name: "Other"})
	require.NoError(t, parents.Start())
	defer parents.Stop()
	other, err := sandbox.temporal.ExecuteWorkflow(w.ctx,
		client.StartWorkflowOptions{TaskQueue: w.name + "-parents", WorkflowRunTimeout: patience}, "Other")
	require.NoError(t, err)
	require.ErrorContains(t, other.Get(w.ctx, nil), "may not run ImportCluster")
	require.Len(t, w.calls(), 1, "no refusal costs a call")

	w.fleet("- {name: canary, clusters: [{"+w.member()+", assumeRole: {roleArn: '"+allowed+"'}}]}\n", "--dry-run").
		exits(3).says("there is no EKS cluster")
}
