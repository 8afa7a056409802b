package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// CheckCluster is the health check at the end of a fleet's stage. It locks the cluster only to run Jobs or record a soak.
func CheckCluster(ctx workflow.Context, in CheckInput) (*Result, error) {
	options := RunOptions{Timeouts: in.Timeouts, LockTimeout: in.Timeouts.Bounds().Health.Limit}
	return execute(ctx, runbook{
		goal:    fmt.Sprintf("Check %s (%s) on %s", in.Cluster.Name, in.Cluster.Region, in.Version),
		reached: fmt.Sprintf("Cluster %s is healthy on %s", in.Cluster.Name, in.Version),
		cluster: in.Cluster, options: options, validate: in.Validate, stage: in.Stage,
		steps: func(ctx workflow.Context, r *run) error {
			if err := r.reachCluster(ctx); err != nil {
				return err
			}
			r.enter(ctx, Running)
			runsJobs := slices.ContainsFunc(in.HealthChecks, func(check spec.HealthCheck) bool { return check.URL == "" })
			if err := when(runsJobs || in.Soaked > 0, r.lock)(ctx); err != nil {
				return err
			}
			if err := r.verify(ctx, plan.Expectation{Version: in.Version}); err != nil {
				return err
			}
			return r.step(ctx, "Check health", func(s step) error {
				proof, err := s.readProof(ctx, in.Version)
				if err == nil {
					err = s.checkHealth(ctx, proof.Baseline, in.HealthChecks)
				}
				if err != nil || in.Soaked <= proof.Soaked {
					return err
				}
				return s.call(ctx, kubernetesWrite, r.bounds.Read, act.RecordSoak, in.Version, in.Soaked).Get(ctx, nil)
			})
		},
	})
}

func (s step) readProof(ctx workflow.Context, version spec.Version) (proof activities.Proof, err error) {
	err = s.call(ctx, kubernetesRead, s.run.bounds.Read, act.ReadProof, version).Get(ctx, &proof)
	return proof, err
}

// checkHealth returns when the workloads that were healthy are so again, and the user's checks have passed.
func (s step) checkHealth(ctx workflow.Context, baseline *activities.Baseline, checks []spec.HealthCheck) error {
	bound := s.run.bounds.Health
	if baseline != nil {
		if err := s.call(ctx, kubernetesRead, bound, act.AwaitWorkloads, baseline).Get(ctx, nil); err != nil {
			return err
		}
	}
	s.waitFor(ctx, "", bound.Limit)
	return inParallel(ctx, maxParallel, checks, func(ctx workflow.Context, check spec.HealthCheck) error {
		return s.schedule(ctx, kubernetesWrite, bound, "Health check "+check.Name, act.RunHealthCheck, check).Get(ctx, nil)
	})
}
