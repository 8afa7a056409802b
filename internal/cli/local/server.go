package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	// Namespace is the Temporal namespace of local runs. The dev server's default one keeps closed runs for only a
	// day.
	Namespace = "eksflow"
	retention = 90 * 24 * time.Hour
)

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func isPortFree(port int) bool {
	listener, err := net.Listen("tcp", loopback(port))
	return err == nil && listener.Close() == nil
}

// freePort returns a free port other than taken. It prefers the last one, so that clients and links survive a restart.
// New ports are below the kernel's ephemeral range, so no outgoing connection takes one before the server does.
func freePort(last, taken int) (int, error) {
	port := last
	for range 100 {
		if port != 0 && port != taken && isPortFree(port) {
			return port, nil
		}
		port = 10_000 + rand.IntN(10_000)
	}
	return 0, errors.New("found no free port on 127.0.0.1")
}

// startServer starts the dev server. It saves the address first, so that any command that finds it running can reach
// it.
func (f Folder) startServer(ctx context.Context, s *state) error {
	temporal, err := findTemporal()
	if err != nil {
		return err
	}
	network, err := probeNamespace()
	if err != nil {
		return err
	}
	last := *s
	if err := f.chooseAddress(ctx, s, network != nil); err != nil {
		return err
	}
	if s.address() != last.address() || s.UIPort != last.UIPort || last.Format < format {
		if err := f.stopWorkers(ctx); err != nil {
			return err
		}
	}
	s.Format = format
	settings := fmt.Sprintf("[profile.default]\naddress = %q\nnamespace = %q\n", s.address(), Namespace)
	if err := errors.Join(f.save(*s), os.WriteFile(f.path(cliConfigFile), []byte(settings), 0o600)); err != nil {
		return err
	}
	if network != nil {
		return f.startIsolated(*s, network, f.devServerArgs(temporal, isolatedPort, isolatedUIPort))
	}
	return f.server().start(program{
		args: f.devServerArgs(temporal, s.Port, s.UIPort), dir: string(f), env: serverEnvironment(),
	})
}

func (f Folder) chooseAddress(ctx context.Context, s *state, private bool) (err error) {
	// A killed server can release its lock a moment before its ports.
	_ = poll(ctx, time.Second, "the ports", func() (bool, error) {
		return isPortFree(s.Port) && isPortFree(s.UIPort), nil
	})
	if s.UIPort, err = freePort(s.UIPort, s.Port); err != nil {
		return err
	}
	if private {
		s.Port = 0
		s.Socket, err = f.socketPath(s.Socket)
		return err
	}
	s.Socket = ""
	s.Port, err = freePort(s.Port, s.UIPort)
	return err
}

// devServerArgs returns the server's command line.
func (f Folder) devServerArgs(temporal string, port, uiPort int) []string {
	return []string{
		temporal, "server", "start-dev", "--ip=127.0.0.1", "--port=" + strconv.Itoa(port),
		"--ui-port=" + strconv.Itoa(uiPort),
		"--db-filename=" + f.path("temporal.db"), "--sqlite-pragma=journal_mode=WAL",
		"--dynamic-config-value=frontend.enableServerVersionCheck=false", "--log-level=error",
	}
}

func serverEnvironment() []string {
	return append(environWithout("AWS_", "EKSFLOW_", "TEMPORAL_"), "TEMPORAL_VERSION_CHECK_DISABLED=1")
}

func dial(ctx context.Context, address string) (client.Client, error) {
	return client.DialContext(ctx, client.Options{
		HostPort: address, Namespace: Namespace, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
	})
}

// waitForServer waits for the server, registers the namespace, and returns a client once that can be used.
func (f Folder) waitForServer(ctx context.Context, address string) (ready client.Client, err error) {
	err = f.server().waitUntilReady(ctx, func(ctx context.Context) bool {
		c, err := dial(ctx, address)
		if err != nil {
			return false
		}
		_, err = c.WorkflowService().RegisterNamespace(ctx, &workflowservice.RegisterNamespaceRequest{
			Namespace: Namespace, WorkflowExecutionRetentionPeriod: durationpb.New(retention),
		})
		if _, exists := errors.AsType[*serviceerror.NamespaceAlreadyExists](err); exists || err == nil {
			_, err = listBusyQueues(ctx, c)
		}
		if err != nil {
			c.Close()
			return false
		}
		ready = c
		return true
	})
	return ready, err
}

// queueUse is what a task queue has open, besides notifications.
type queueUse struct{ runs, timers bool }

// isBusy reports whether the queue's worker must keep its AWS identity.
func (u queueUse) isBusy() bool { return u.runs || u.timers }

// listBusyQueues returns the task queues that need a worker.
func listBusyQueues(ctx context.Context, c client.Client) (map[string]queueUse, error) {
	queues := map[string]queueUse{}
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: "ExecutionStatus = 'Running'"}
	for {
		page, err := c.ListWorkflow(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("list open runs: %w", err)
		}
		for _, run := range page.GetExecutions() {
			use := queues[run.GetTaskQueue()]
			switch run.GetType().GetName() {
			case protocol.NotificationType:
			case api.ExpireClusterType:
				use.timers = true
			default:
				use.runs = true
			}
			queues[run.GetTaskQueue()] = use
		}
		request.NextPageToken = page.GetNextPageToken()
		if len(request.NextPageToken) == 0 {
			return queues, nil
		}
	}
}
