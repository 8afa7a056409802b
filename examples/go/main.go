// Command eksflow-client starts eksflow's workflows from Go. It prints a dry run's plan and, with -yes, runs that plan.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"

	"go.temporal.io/sdk/client"

	"github.com/eksflow/eksflow/workflows/api"
)

func main() {
	var t target
	flag.StringVar(&t.cluster.Name, "cluster", "", "the cluster's name")
	flag.StringVar(&t.cluster.Region, "region", "", "the cluster's region")
	flag.TextVar(&t.version, "version", api.Version(0), "the Kubernetes version, for upgrade, fleet and check")
	yes := flag.Bool("yes", false, "run the plan")
	flag.Parse()

	if err := run(context.Background(), flag.Arg(0), t, *yes); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, command string, t target, yes bool) error {
	newRequest, ok := requests[command]
	if !ok {
		return fmt.Errorf("%q is not one of %v", command, slices.Sorted(maps.Keys(requests)))
	}
	c, err := client.DialContext(ctx, client.Options{HostPort: os.Getenv("TEMPORAL_ADDRESS")})
	if err != nil {
		return err
	}
	defer c.Close()

	planned, err := execute(ctx, c, newRequest(t, api.RunOptions{DryRun: true}))
	if err != nil || !planned.HasChanges {
		return err
	}
	for _, action := range planned.Plan.Actions {
		fmt.Println("  -", action.Title)
	}
	for _, blocker := range planned.Plan.Blockers() {
		fmt.Println("  blocked:", blocker)
	}
	if !yes {
		return nil
	}
	// The hash approves this plan and no other.
	_, err = execute(ctx, c, newRequest(t, api.RunOptions{PlanHash: planned.PlanHash}))
	return err
}

// execute starts a workflow, waits for it and prints its outcome.
func execute(ctx context.Context, c client.Client, r request) (result api.Result, err error) {
	options := client.StartWorkflowOptions{TaskQueue: cmp.Or(os.Getenv("EKSFLOW_TASK_QUEUE"), api.DefaultTaskQueue)}
	started, err := c.ExecuteWorkflow(ctx, options, r.workflowType, r.input)
	if err != nil {
		return result, err
	}
	err = started.Get(ctx, &result)
	if failed, ok := api.ResultFromError(err); ok {
		return failed, fmt.Errorf("%s: %s", failed.Outcome, failed.Message)
	}
	if err != nil {
		return result, err
	}
	fmt.Printf("%s: %s\n", result.Outcome, result.Message)
	return result, nil
}
