package sandbox

import (
	"context"
	_ "embed"
	"os"
	"path/filepath"

	"github.com/eksflow/eksflow/internal/sandbox/proc"
)

// motoPatch speeds up moto's tags. Python imports a module of this name from its path as it starts.
//
//go:embed sitecustomize.py
var motoPatch []byte

func (s *sandbox) startMoto(ctx context.Context) (*server, error) {
	dir := filepath.Join(s.statePath, "moto")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, "sitecustomize.py"), motoPatch, 0o600); err != nil {
		return nil, err
	}
	return serverSpec{ports: 1, configure: func(ports []*proc.Port) (proc.Command, string) {
		return proc.Command{
			Path: filepath.Join(s.Tools, "bin", "moto_server"),
			Dir:  dir,
			Env: []string{
				"PYTHONPATH=" + dir, "MOTO_EC2_LOAD_DEFAULT_AMIS=false", "MOTO_IAM_LOAD_MANAGED_POLICIES=true",
				"AWS_ENDPOINT_URL=http://" + ports[0].Addr(),
			},
			Args: []string{"--host", "127.0.0.1", "--port", ports[0].Number()},
		}, "http://" + ports[0].Addr() + "/moto-api/"
	}}.start(ctx)
}
