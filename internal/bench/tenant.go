package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/eksflow/eksflow/internal/sandbox/control"
	"github.com/eksflow/eksflow/internal/sandbox/proc"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

// tenant is one user of the sandbox. It has its own task queue, folder and IAM user, by which the journal identifies
// it.
type tenant struct {
	*bench
	name, home string
	// bin is the folder of the build that it runs.
	bin      string
	user     control.Identity
	clusters []string
	worker   *proc.Process
}

func (b *bench) newTenant(ctx context.Context, name string) (t *tenant, err error) {
	t = &tenant{bench: b, name: name, home: filepath.Join(b.dir, name), bin: b.program("")}
	if t.user, err = b.control.AddUser(ctx, name); err != nil {
		return nil, err
	}
	return t, os.Mkdir(t.home, 0o700)
}

// cleanUp stops the tenant's worker and clusters, to free the machine for the next part.
func (t *tenant) cleanUp(ctx context.Context) {
	if t.worker != nil {
		t.worker.Kill()
	}
	for _, cluster := range t.clusters {
		_ = t.control.RemoveCluster(ctx, cluster) // It goes with the sandbox in any case.
	}
}

func (t *tenant) addCluster(ctx context.Context, cluster scenario.Cluster) error {
	cluster.Creator, t.clusters = t.user.ARN, append(t.clusters, cluster.Name)
	return t.control.AddCluster(ctx, cluster)
}

func (t *tenant) start(path string, args ...string) (*proc.Process, error) {
	return proc.Start(proc.Command{Path: path, Args: args, Dir: t.home, Env: []string{
		"AWS_ENDPOINT_URL=" + t.env["AWS_ENDPOINT_URL"], "AWS_REGION=" + homeRegion,
		"AWS_ACCESS_KEY_ID=" + t.user.AccessKeyID, "AWS_SECRET_ACCESS_KEY=" + t.user.SecretAccessKey,
		"TEMPORAL_ADDRESS=" + t.env["TEMPORAL_ADDRESS"], "EKSFLOW_TASK_QUEUE=" + t.name,
		"CHECKPOINT_DISABLE=1", "TF_IN_AUTOMATION=1", "TF_INPUT=0",
	}})
}

// execute runs a program, and returns an error unless it succeeds.
func (t *tenant) execute(ctx context.Context, path string, args ...string) error {
	process, err := t.start(path, args...)
	if err != nil {
		return err
	}
	defer process.Kill()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-process.Exited():
	}
	if !process.State().Success() {
		return process.ExitError()
	}
	return nil
}

// startWorker starts a worker with default settings, and waits until it is ready.
func (t *tenant) startWorker(ctx context.Context) error {
	ready := func() int {
		log, _ := os.ReadFile(filepath.Join(t.home, "eksflow-worker.log")) // There is none before the first worker.
		return bytes.Count(log, []byte(`"Ready"`))
	}
	before := ready()
	worker, err := t.start(filepath.Join(t.bin, "eksflow-worker"))
	if err != nil {
		return err
	}
	t.worker = worker
	return worker.WaitForReady(ctx, func(context.Context) error {
		if ready() == before {
			return errors.New("it has not logged Ready")
		}
		return nil
	})
}

// startUpgrade starts a run through Temporal directly, since a CLI process for each cluster would overload the
// machine.
func (t *tenant) startUpgrade(ctx context.Context, cluster scenario.Cluster) (client.WorkflowRun, error) {
	return t.startRun(ctx, t.upgradeInput(cluster, finalVersion))
}

func (t *tenant) startRun(ctx context.Context, input api.UpgradeInput) (client.WorkflowRun, error) {
	return t.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: input.Cluster.Name, TaskQueue: t.name},
		api.UpgradeClusterType, input)
}

func (t *tenant) upgradeInput(cluster scenario.Cluster, version string) api.UpgradeInput {
	input := api.UpgradeInput{
		Cluster: api.ClusterRef{Name: cluster.Name, Region: cluster.Region},
		Version: api.Target(api.MinorOf(version)),
		// A run that is blocked has nobody to wait for.
		RunOptions: api.RunOptions{AutoApprove: true, Timeouts: api.Timeouts{Resume: api.Duration(time.Second)}},
	}
	input.Steady = new(api.Duration(t.scaled(steadyTime)))
	return input
}

func waitForDone(ctx context.Context, run client.WorkflowRun) error {
	var result api.Result
	if err := run.Get(ctx, &result); err != nil {
		return fmt.Errorf("%s: %w", run.GetID(), err)
	}
	if result.Outcome != api.OutcomeDone {
		return fmt.Errorf("%s ended as %s: %s", run.GetID(), result.Outcome, result.Message)
	}
	return nil
}

// lightCluster returns the smallest cluster that has every stage of an upgrade, one hop below finalVersion.
func (b *bench) lightCluster(name, region string) scenario.Cluster {
	return scenario.Cluster{
		Name: name, Region: region, Version: "1.33", Light: true, Behavior: b.behavior(refreshTime),
		NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 2}}, Addons: []scenario.Addon{{Name: "kube-proxy"}},
	}
}

// lightClusterStages is what the journal must show of each light cluster.
var lightClusterStages = []string{
	"UpdateClusterVersion 1.34", "UpdateAddon kube-proxy v1.34.0-eksbuild.2", "UpdateNodegroupVersion 1.34",
}

// warmUp starts the API server that light clusters move to, so that no measurement includes its start.
func (b *bench) warmUp(ctx context.Context, part string) error {
	cluster := b.lightCluster(part+"-warm-up", homeRegion)
	cluster.Version = finalVersion
	return errors.Join(b.control.AddCluster(ctx, cluster), b.control.RemoveCluster(ctx, cluster.Name))
}
