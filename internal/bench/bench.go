package main

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/sandbox/control"
	"github.com/eksflow/eksflow/internal/sandbox/proc"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// Operations take a tenth of their time on EKS.
const (
	controlPlaneTime = 60 * time.Second
	nodeGroupTime    = 90 * time.Second
	addonTime        = 10 * time.Second
	steadyTime       = time.Duration(spec.DefaultSteady) / 10
	jitter           = 0.1
	// refreshTime is the sandbox's default. How long EKS takes is not known, so the race also tries addonTime.
	refreshTime = 500 * time.Millisecond
)

const homeRegion = "us-west-2"

// bench is the one sandbox that every part runs on.
type bench struct {
	settings
	root, dir string
	sandbox   *proc.Process
	env       map[string]string
	control   *control.Client
	temporal  client.Client
	// waitForOtherParts returns once each part that starts with this one has also called it, or has ended. A part
	// calls it before it times anything, so that no other is still starting its clusters.
	waitForOtherParts func()
}

func openBench(ctx context.Context, dir string, s settings) (b *bench, err error) {
	b = &bench{settings: s, dir: dir}
	if b.root, err = os.Getwd(); err != nil {
		return nil, err
	}
	b.sandbox, err = proc.Start(proc.Command{
		Path: b.program("eksflow-sandbox"), Args: []string{"up", "--dir", b.sandboxFile("")}, Dir: dir,
	})
	if err != nil {
		return nil, err
	}
	err = b.sandbox.WaitForReady(ctx, func(context.Context) (err error) {
		b.env, err = control.ReadEnv(b.sandboxFile(""))
		return err
	})
	if err != nil {
		return nil, err
	}
	b.control = control.New(b.env["AWS_ENDPOINT_URL"])
	b.temporal, err = client.DialContext(ctx, client.Options{
		HostPort: b.env["TEMPORAL_ADDRESS"], Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
	})
	if err != nil {
		b.sandbox.Kill()
		return nil, err
	}
	return b, nil
}

func (b *bench) close() {
	b.temporal.Close()
	b.sandbox.Kill()
}

func (b *bench) program(name string) string { return filepath.Join(b.root, "bin", name) }

func (b *bench) sandboxFile(name string) string { return filepath.Join(b.dir, "sandbox", name) }

func (b *bench) scaled(d time.Duration) time.Duration {
	return time.Duration(float64(d) * b.scale).Round(time.Millisecond)
}

func (b *bench) behavior(refresh time.Duration) scenario.Behavior {
	lasting := func(d time.Duration) *scenario.Duration { return &scenario.Duration{Duration: b.scaled(d)} }
	return scenario.Behavior{
		ControlPlane: lasting(controlPlaneTime), NodeGroup: lasting(nodeGroupTime), Addon: lasting(addonTime),
		InsightsRefresh: lasting(refresh), Jitter: new(jitter),
		// A busy machine must not pass for a disruption budget.
		DrainTimeout: &scenario.Duration{Duration: 2 * time.Minute},
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
