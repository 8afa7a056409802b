package main

import (
	"context"
	_ "embed"
)

//go:embed cluster.tf
var clusterConfiguration []byte

// clusterVariables are those of cluster.tf.
type clusterVariables struct {
	Name         string            `json:"name"`
	Groups       []string          `json:"groups"`
	ControlPlane string            `json:"control_plane"`
	Nodes        string            `json:"nodes"`
	Addons       map[string]string `json:"addons"`
}

func (c *contender) variables(s versionSet, nodes string) clusterVariables {
	values := clusterVariables{
		Name: c.name, Groups: groups, ControlPlane: s.version, Nodes: nodes, Addons: map[string]string{},
	}
	for i, name := range addons {
		values.Addons[name] = s.builds[i]
	}
	return values
}

// upgradeWithTofu applies once for each hop, with no pause to edit or to read a plan.
func (c *contender) upgradeWithTofu(ctx context.Context) error {
	nodes := upgradePath[0].version
	for _, s := range upgradePath[1:] {
		if c.rollsAt(s) {
			nodes = s.version
		}
		if err := c.applyWithTofu(ctx, c.variables(s, nodes)); err != nil {
			return err
		}
	}
	return nil
}
