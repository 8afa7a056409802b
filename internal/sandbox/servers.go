package sandbox

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/eksflow/eksflow/internal/sandbox/proc"
)

// server is a child process that listens on reserved ports.
type server struct {
	*proc.Process
	ports []*proc.Port
}

func (s *server) stop() {
	if s.Process != nil {
		s.Kill()
	}
	for _, port := range s.ports {
		port.Release()
	}
}

// serverSpec says how to run a server, given its ports.
type serverSpec struct {
	ports     int
	configure func(ports []*proc.Port) (command proc.Command, readyURL string)
}

// start starts the server. It retries on other ports if the server exits at once, as it does when another process took
// one.
func (spec serverSpec) start(ctx context.Context) (*server, error) {
	for attempt := 1; ; attempt++ {
		s := &server{}
		err := spec.startOnce(ctx, s)
		if err == nil {
			return s, nil
		}
		s.stop()
		if attempt == 3 || ctx.Err() != nil {
			return nil, err
		}
	}
}

func (spec serverSpec) startOnce(ctx context.Context, s *server) (err error) {
	for range spec.ports {
		port, err := proc.ReservePort()
		if err != nil {
			return err
		}
		s.ports = append(s.ports, port)
	}
	command, readyURL := spec.configure(s.ports)
	if err := os.MkdirAll(command.Dir, 0o700); err != nil {
		return err
	}
	if s.Process, err = proc.Start(command); err != nil {
		return err
	}
	return s.WaitForReady(ctx, func(ctx context.Context) error { return checkURL(ctx, readyURL) })
}

func checkURL(ctx context.Context, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, resp.Status)
	}
	return nil
}

func (s *sandbox) startTemporal(ctx context.Context) (*server, error) {
	return serverSpec{ports: 2, configure: func(ports []*proc.Port) (proc.Command, string) {
		return proc.Command{
			Path: filepath.Join(s.Tools, "bin", "temporal"),
			Dir:  filepath.Join(s.statePath, "temporal"),
			Env:  []string{"TEMPORAL_VERSION_CHECK_DISABLED=1", "GOGC=200"},
			Args: []string{
				"server", "start-dev", "--ip=127.0.0.1", "--port=" + ports[0].Number(),
				"--ui-port=" + ports[1].Number(),
				"--db-filename=temporal.db", "--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=OFF",
				"--dynamic-config-value=frontend.enableServerVersionCheck=false", "--log-level=error",
				// One machine gains nothing from partitions, and forwarding between them costs CPU.
				"--dynamic-config-value=matching.numTaskqueueReadPartitions=1",
				"--dynamic-config-value=matching.numTaskqueueWritePartitions=1",
			},
		}, "http://" + ports[1].Addr() + "/api/v1/namespaces/default" // the UI forwards this to the Temporal server
	}}.start(ctx)
}

func (s *sandbox) uiURL() string { return "http://" + s.temporal.ports[1].Addr() }
