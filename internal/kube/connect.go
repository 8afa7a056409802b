// Package kube talks to a cluster's Kubernetes API. It never reads a kubeconfig.
package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Endpoint is what DescribeCluster and AWS credentials give.
type Endpoint struct {
	URL string
	// CA is in PEM.
	CA []byte
	// Token signs a fresh login token.
	Token func(context.Context) (string, error)
}

// Client serves one activity attempt. The next attempt connects anew, and so
// picks up a rotated certificate authority.
type Client struct {
	typed     kubernetes.Interface
	transport *http.Transport
}

// Connect makes no request. Every later one ends with ctx and obeys its fence.
func Connect(ctx context.Context, endpoint Endpoint) (*Client, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(endpoint.CA) {
		return nil, errors.New("EKS gave no certificate authority for the cluster")
	}
	transport := &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: 5 * time.Second, KeepAlive: 15 * time.Second}).DialContext,
		TLSClientConfig:       &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:   5 * time.Second,
		ResponseHeaderTimeout: 70 * time.Second, // The API server gives up after 60.
		IdleConnTimeout:       30 * time.Second,
		ForceAttemptHTTP2:     true,
		HTTP2:                 &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 10 * time.Second},
	}
	config := &rest.Config{
		Host:           endpoint.URL,
		UserAgent:      "eksflow",
		Transport:      &login{attempt: ctx, sign: endpoint.Token, next: transport},
		QPS:            100,
		Burst:          200,
		WarningHandler: rest.NoWarnings{},
	}
	typed, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Client{typed: typed, transport: transport}, nil
}

// Close drops the connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }
