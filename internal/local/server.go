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
)

const (
	// Namespace is not the dev server's default one, which keeps closed runs for only a day.
	Namespace = "eksflow"
	retention = 90 * 24 * time.Hour
)

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func isFree(port int) bool {
	listener, err := net.Listen("tcp", loopback(port))
	return err == nil && listener.Close() == nil
}

// freePort keeps to the last one if it can, so that clients and links outlive a restart. It lies
// below the ports that the kernel hands out, where no outgoing connection will take it meanwhile.
func freePort(last, not int) (int, error) {
	for port, tries := last, 0; tries < 100; port, tries = 10_000+rand.IntN(10_000), tries+1 {
		if port != 0 && port != not && isFree(port) {
			return port, nil
		}
	}
	return 0, errors.New("found no free port on 127.0.0.1")
}

// startServer records the address first, so that whoever finds the server running can reach it.
func (f Folder) startServer(ctx context.Context, s *state) error {
	temporal, err := findTemporal()
	if err != nil {
		return err
	}
	network, err := privateNetwork()
	if err != nil {
		return err
	}
	last := *s
	if err := f.chooseAddress(ctx, s, network != nil); err != nil {
		return err
	}
	if s.address() != last.address() || last.Format < format {
		if err := f.stopWorkers(ctx); err != nil {
			return err
		}
	}
	s.Format = format
	settings := fmt.Sprintf("[profile.default]\naddress = %q\nnamespace = %q\n", s.address(), Namespace)
	if err := errors.Join(f.save(*s), os.WriteFile(f.path(cliFile), []byte(settings), 0o600)); err != nil {
		return err
	}
	if network != nil {
		return f.startPrivately(*s, network, f.devServer(temporal, privatePort, privateUIPort))
	}
	return f.server().start(program{args: f.devServer(temporal, s.Port, s.UIPort), dir: string(f), env: serverEnvironment()})
}

func (f Folder) chooseAddress(ctx context.Context, s *state, private bool) (err error) {
	// A killed server can release its lock a moment before its ports.
	_ = poll(ctx, time.Second, "the ports", func() (bool, error) { return isFree(s.Port) && isFree(s.UIPort), nil })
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

// devServer is the server's command line.
func (f Folder) devServer(temporal string, port, uiPort int) []string {
	return []string{
		temporal, "server", "start-dev", "--ip=127.0.0.1", "--port=" + strconv.Itoa(port), "--ui-port=" + strconv.Itoa(uiPort),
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

// awaitServer returns a client once the namespace can be used.
func (f Folder) awaitServer(ctx context.Context, address string) (ready client.Client, err error) {
	err = f.server().await(ctx, func(ctx context.Context) bool {
		c, err := dial(ctx, address)
		if err != nil {
			return false
		}
		_, err = c.WorkflowService().RegisterNamespace(ctx, &workflowservice.RegisterNamespaceRequest{
			Namespace: Namespace, WorkflowExecutionRetentionPeriod: durationpb.New(retention),
		})
		if _, exists := errors.AsType[*serviceerror.NamespaceAlreadyExists](err); exists || err == nil {
			_, err = busyQueues(ctx, c)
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

// busyQueues are the task queues that have an open run.
func busyQueues(ctx context.Context, c client.Client) (map[string]bool, error) {
	queues := map[string]bool{}
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: "ExecutionStatus = 'Running'"}
	for {
		page, err := c.ListWorkflow(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("list open runs: %w", err)
		}
		for _, run := range page.GetExecutions() {
			queues[run.GetTaskQueue()] = true
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			return queues, nil
		}
	}
}
