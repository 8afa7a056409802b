package preflight

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/health"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

var workloadHealthCheck = check{
	name: plan.CheckHealth, applies: always,
	permissions: "to list nodes, pods, Deployments, ReplicaSets, StatefulSets and DaemonSets",
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		client, err := s.kube()
		if err != nil {
			return nil, err
		}
		record, err := health.LoadRecord(ctx, client, s.Cluster.Pinned.ARN)
		if err != nil {
			return nil, err
		}
		if err := s.fillHealthView(ctx, client); err != nil {
			return nil, err
		}
		var open health.Baseline
		if record.Open {
			open = record.Baseline
		}
		snapshot, err := s.healthView.TakeSnapshot(ctx, open, time.Now())
		return checkHealth(snapshot, open), err
	},
}

// fillHealthView makes the shared reads, which add their objects to the view, and lists the ReplicaSets, which only
// this check needs.
func (s *clusterState) fillHealthView(ctx context.Context, client *kube.Client) error {
	if _, err := s.controllers(); err != nil {
		return err
	}
	apps := client.Typed().AppsV1()
	if err := kube.Each(ctx, apps.ReplicaSets("").List, metav1.ListOptions{}, s.healthView.Add); err != nil {
		return err
	}
	if _, err := s.daemonSets(); err != nil {
		return err
	}
	_, err := s.pods()
	return err
}

// checkHealth warns about workloads that are already short of Ready pods. open is the baseline of an unfinished run,
// if there is one.
func checkHealth(snapshot health.Snapshot, open health.Baseline) (findings []api.Finding) {
	for name, w := range snapshot.Workloads {
		switch level, known := open.Levels[name]; {
		case known && level.IsRegressed(w):
			findings = append(findings,
				newFinding(api.SeverityWarning, name, "fix it or roll back, since the health gates will wait for it",
					"it has %d of %d pods Ready, and had %d of %d before an earlier run that did not finish: %s",
					w.Ready, w.Wanted, level.Ready, level.Wanted, w.Causes()))
		case w.Ready < w.Wanted:
			findings = append(findings,
				newFinding(api.SeverityWarning, name,
					"fix it first, or the health gates will accept this share of Ready pods as normal",
					"it has only %d of %d pods Ready: %s", w.Ready, w.Wanted, w.Causes()))
		}
	}
	for _, kind := range snapshot.UnreadableKinds() {
		findings = append(findings, notChecked("kind "+kind,
			"the worker may not read these objects, so if their operator does not recreate a pod, "+
				"that is noticed only when no pod is left"))
	}
	return findings
}
