package workflows

import (
	"errors"
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

func (f *fleetRun) handleSkips(ctx workflow.Context) error {
	return run.Handler[api.Skip, api.Ack]{
		Name: api.SkipUpdate,
		Description: `Leave one cluster out. One that is being upgraded stops at its next safe point. ` +
			`Input: {"cluster": "NAME", "by": "..."}`,
		Check: func(skip api.Skip) error {
			_, err := f.findSkipped(skip)
			return err
		},
		Do: f.skip,
	}.Register(ctx, f.Run)
}

func (f *fleetRun) skip(ctx workflow.Context, via string, skip api.Skip) (api.Ack, error) {
	row, err := f.findSkipped(skip)
	if err != nil || row.State == api.ClusterSkipped || f.skipping[row] {
		return api.Ack{}, err
	}
	row.Detail = "skipped by an operator"
	if row.State == api.ClusterUpgrading {
		f.skipping[row] = true
	} else {
		row.State = api.ClusterSkipped
	}
	f.RecordIntervention(ctx, api.Intervention{Action: api.SkipUpdate, Via: via, By: skip.By, Cluster: row.Label()})
	return api.Ack{}, nil
}

// findSkipped returns the cluster that a skip names, or why it cannot be skipped.
func (f *fleetRun) findSkipped(skip api.Skip) (*api.FleetCluster, error) {
	if err := f.CheckAcceptsUpdates(); err != nil {
		return nil, err
	}
	var found []*api.FleetCluster
	var labels []string
	for _, stage := range f.Status.Stages {
		for _, row := range stage.Clusters {
			if slices.Contains([]string{row.Name, row.Region + "/" + row.Name, row.Label()}, skip.Cluster) {
				found = append(found, row)
				labels = append(labels, row.Label())
			}
		}
	}
	switch {
	case f.Status.Phase == api.PhasePlanning:
		return nil, errors.New("the fleet is still being planned; try again once it has its plan, " +
			"or give the cluster skip: true in the file")
	case len(found) == 0:
		return nil, fmt.Errorf("cluster: the fleet has no cluster %.100q; see: eksflow status", skip.Cluster)
	case len(found) > 1:
		return nil, fmt.Errorf("cluster: %q could mean %s; give one of those", skip.Cluster, text.JoinFirst(labels, 10))
	case found[0].State == api.ClusterHealthy:
		return nil, fmt.Errorf("cluster: %s is done already", labels[0])
	}
	return found[0], nil
}
