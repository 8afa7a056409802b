package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"github.com/eksflow/eksflow/internal/temporal/authproxy"
)

const (
	apiKeyVariable  = "TEMPORAL_API_KEY"
	minAPIKeyLength = 32
)

func proxyCommand() *cobra.Command {
	var temporal, ui, listen, uiListen string
	command := &cobra.Command{
		Use: "proxy", Short: "Require an API key for a Temporal server, and make its Web UI read-only",
		Args: cobra.NoArgs,
		Long: "Lets only callers with the key in " + apiKeyVariable +
			" through to a Temporal server that has no login,\n" +
			"and serves its Web UI read-only. It has no TLS. The server and the Web UI must not be reachable directly.",
		RunE: func(command *cobra.Command, _ []string) error {
			key := os.Getenv(apiKeyVariable)
			if len(key) < minAPIKeyLength {
				return fmt.Errorf("%s needs at least %d characters; make one with: openssl rand -hex 32",
					apiKeyVariable, minAPIKeyLength)
			}
			for _, address := range []string{temporal, ui} {
				if _, _, err := net.SplitHostPort(address); err != nil {
					return fmt.Errorf("give --temporal and --ui, each as HOST:PORT; one is %q", address)
				}
			}
			return runProxies(command.Context(), []proxyServer{
				{listen, authproxy.RequireKey(key, temporal)},
				{uiListen, authproxy.ReadOnlyUI(ui)},
			})
		},
	}
	flags := command.Flags()
	flags.StringVar(&temporal, "temporal", "", "the Temporal server's `ADDRESS`")
	flags.StringVar(&ui, "ui", "", "the Web UI's `ADDRESS`")
	flags.StringVar(&listen, "listen", "127.0.0.1:7233", "serve Temporal at this `ADDRESS`")
	flags.StringVar(&uiListen, "ui-listen", "127.0.0.1:8233", "serve the Web UI at this `ADDRESS`")
	return command
}

type proxyServer struct {
	address string
	*http.Server
}

// runProxies runs the servers until ctx is done.
func runProxies(ctx context.Context, servers []proxyServer) error {
	logger := defaultLogger()
	for _, server := range servers {
		if err := listenAndServe(server.address, server.Server, logger); err != nil {
			return runtimeError{err}
		}
		context.AfterFunc(ctx, func() { _ = server.Close() })
	}
	<-ctx.Done()
	return nil
}
