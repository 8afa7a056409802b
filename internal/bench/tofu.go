package main

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
)

func (t *tenant) runTofu(ctx context.Context, args ...string) error {
	return t.execute(ctx, filepath.Join(t.root, ".tools", "bin", "tofu"), append(args, "-no-color")...)
}

// importIntoTofu applies a configuration for the first time, which imports what it names. That is not timed, since a
// user of OpenTofu already has it in the state.
func (t *tenant) importIntoTofu(ctx context.Context, configuration []byte, variables any) error {
	if err := os.WriteFile(filepath.Join(t.home, "main.tf"), configuration, 0o600); err != nil {
		return err
	}
	if err := t.runTofu(ctx, "init", "-plugin-dir",
		filepath.Join(t.root, ".tools", "opentofu", "plugins")); err != nil {
		return err
	}
	return t.applyWithTofu(ctx, variables)
}

// applyWithTofu applies the configuration with the fields of a struct as its variables.
func (t *tenant) applyWithTofu(ctx context.Context, variables any) error {
	data, err := json.Marshal(variables)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(t.home, "terraform.tfvars.json"), data, 0o600); err != nil {
		return err
	}
	return t.runTofu(ctx, "apply", "-auto-approve")
}
