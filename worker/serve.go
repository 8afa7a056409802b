package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// serve starts an HTTP server in the background. The caller must close it.
func serve(address string, handler http.Handler, logger *slog.Logger) (*http.Server, error) {
	server := &http.Server{Handler: handler, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	return server, listenAndServe(address, server, logger)
}

// listenAndServe listens at address, and then serves in the background.
func listenAndServe(address string, server *http.Server, logger *slog.Logger) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--listen: %w; give a free address of this machine", err)
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("Stopped listening", "Error", err.Error())
		}
	}()
	logger.Info("Listening", "Address", listener.Addr().String())
	return nil
}
