package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"os"
	"path/filepath"
)

//go:embed cluster.tf
var configuration []byte

// variables are those of cluster.tf.
type variables struct {
	Name         string            `json:"name"`
	Groups       []string          `json:"groups"`
	ControlPlane string            `json:"control_plane"`
	Nodes        string            `json:"nodes"`
	Addons       map[string]string `json:"addons"`
}

func (c *contender) runTofu(ctx context.Context, args ...string) error {
	return c.execute(ctx, filepath.Join(c.root, ".tools", "bin", "tofu"), append(args, "-no-color")...)
}

// importIntoTofu imports the cluster. That is not timed, since a user of OpenTofu already has it in the state.
func (c *contender) importIntoTofu(ctx context.Context) error {
	if err := os.WriteFile(filepath.Join(c.home, "cluster.tf"), configuration, 0o600); err != nil {
		return err
	}
	if err := c.runTofu(ctx, "init", "-plugin-dir",
		filepath.Join(c.root, ".tools", "opentofu", "plugins")); err != nil {
		return err
	}
	return c.apply(ctx, upgradePath[0], upgradePath[0].version)
}

// upgradeWithTofu applies once for each hop, with no pause to edit or to read a plan.
func (c *contender) upgradeWithTofu(ctx context.Context) error {
	nodes := upgradePath[0].version
	for _, s := range upgradePath[1:] {
		if c.rollsAt(s) {
			nodes = s.version
		}
		if err := c.apply(ctx, s, nodes); err != nil {
			return err
		}
	}
	return nil
}

func (c *contender) apply(ctx context.Context, s versionSet, nodes string) error {
	values := variables{
		Name: c.name, Groups: groups, ControlPlane: s.version, Nodes: nodes, Addons: map[string]string{},
	}
	for i, name := range addons {
		values.Addons[name] = s.builds[i]
	}
	data, err := json.Marshal(values)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(c.home, "terraform.tfvars.json"), data, 0o600); err != nil {
		return err
	}
	return c.runTofu(ctx, "apply", "-auto-approve")
}
