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

// tenant is one party on the sandbox. It has its own IAM user, by which the journal tells it apart, task
// queue and folder.
type tenant struct {
	*bench
	name, home string
	// bin is the folder of the build that it runs.
	bin      string
	user     control.Identity
	clusters []string
	worker   *proc.Process
}

func (b *bench) newTenant(ctx context.Context, name string) (a *tenant, err error) {
	a = &tenant{bench: b, name: name, home: filepath.Join(b.dir, name), bin: b.program("")}
	if a.user, err = b.control.AddUser(ctx, name); err != nil {
		return nil, err
	}
	return a, os.Mkdir(a.home, 0o700)
}

// cleanUp frees the machine for the next part.
func (a *tenant) cleanUp(ctx context.Context) {
	if a.worker != nil {
		a.worker.Kill()
	}
	for _, cluster := range a.clusters {
		_ = a.control.RemoveCluster(ctx, cluster) // It goes with the sandbox in any case.
	}
}

func (a *tenant) addCluster(ctx context.Context, cluster scenario.Cluster) error {
	cluster.Creator, a.clusters = a.user.ARN, append(a.clusters, cluster.Name)
	return a.control.AddCluster(ctx, cluster)
}

func (a *tenant) start(path string, args ...string) (*proc.Process, error) {
	return proc.Start(proc.Command{Path: path, Args: args, Dir: a.home, Env: []string{
		"AWS_ENDPOINT_URL=" + a.env["AWS_ENDPOINT_URL"], "AWS_REGION=" + homeRegion,
		"AWS_ACCESS_KEY_ID=" + a.user.AccessKeyID, "AWS_SECRET_ACCESS_KEY=" + a.user.SecretAccessKey,
		"TEMPORAL_ADDRESS=" + a.env["TEMPORAL_ADDRESS"], "EKSFLOW_TASK_QUEUE=" + a.name,
		"CHECKPOINT_DISABLE=1", "TF_IN_AUTOMATION=1", "TF_INPUT=0",
	}})
}

// execute runs a program to its end, which must be a success.
func (a *tenant) execute(ctx context.Context, path string, args ...string) error {
	process, err := a.start(path, args...)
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

// startWorker leaves every setting at its default.
func (a *tenant) startWorker(ctx context.Context) error {
	ready := func() int {
		log, _ := os.ReadFile(filepath.Join(a.home, "eksflow-worker.log")) // There is none before the first worker.
		return bytes.Count(log, []byte(`"Ready"`))
	}
	before := ready()
	worker, err := a.start(filepath.Join(a.bin, "eksflow-worker"))
	if err != nil {
		return err
	}
	a.worker = worker
	return worker.WaitForReady(ctx, func(context.Context) error {
		if ready() == before {
			return errors.New("it has not logged Ready")
		}
		return nil
	})
}

// startUpgrade goes straight to Temporal, where a starter for each cluster would crowd the machine.
func (a *tenant) startUpgrade(ctx context.Context, cluster scenario.Cluster) (client.WorkflowRun, error) {
	return a.startRun(ctx, a.upgradeInput(cluster, finalVersion))
}

func (a *tenant) startRun(ctx context.Context, input api.UpgradeInput) (client.WorkflowRun, error) {
	return a.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: input.Cluster.Name, TaskQueue: a.name},
		api.UpgradeClusterType, input)
}

func (a *tenant) upgradeInput(cluster scenario.Cluster, version string) api.UpgradeInput {
	input := api.UpgradeInput{
		Cluster: api.ClusterRef{Name: cluster.Name, Region: cluster.Region}, Version: api.MinorOf(version),
		// A run that is blocked has nobody to wait for.
		RunOptions: api.RunOptions{AutoApprove: true, Timeouts: api.Timeouts{Resume: api.Duration(time.Second)}},
	}
	input.Steady = new(api.Duration(a.scaled(steadyTime)))
	return input
}

func waitForDone(ctx context.Context, run client.WorkflowRun) error {
	var result api.Result
	if err := run.Get(ctx, &result); err != nil {
		return fmt.Errorf("%s: %w", run.GetID(), err)
	}
	if result.Outcome != api.Done {
		return fmt.Errorf("%s ended as %s: %s", run.GetID(), result.Outcome, result.Message)
	}
	return nil
}

// lightCluster is one hop from the end, with the least that has every stage of an upgrade.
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
func (b *bench) warmUp(ctx context.Context) error {
	cluster := b.lightCluster("warm-up", homeRegion)
	cluster.Version = finalVersion
	return errors.Join(b.control.AddCluster(ctx, cluster), b.control.RemoveCluster(ctx, cluster.Name))
}
