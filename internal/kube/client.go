// Package kube talks to a cluster's Kubernetes API. It never reads a kubeconfig.
package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/eksflow/eksflow/internal/buildinfo"
)

// Endpoint is how to reach a cluster, from DescribeCluster and the worker's AWS credentials.
type Endpoint struct {
	URL string
	// CA is the cluster's certificate authority, in PEM.
	CA []byte
	// Token signs a fresh login token.
	Token func(context.Context) (string, error)
}

// Client is the Kubernetes client of one activity attempt. The next attempt connects again, and so picks up a rotated
// certificate authority.
type Client struct {
	typed     kubernetes.Interface
	dynamic   dynamic.Interface
	discovery discovery.CachedDiscoveryInterface
	mapper    *restmapper.DeferredDiscoveryRESTMapper
	config    *rest.Config
	auth      *authTransport
	transport *http.Transport
	crdNames  *loadingCache[[]string]

	// ownerIndexes caches an ownerIndex for each namespace. ownerIndexMu keeps two callers from building the same one.
	ownerIndexes *cache.Expiring
	ownerIndexMu sync.Mutex
}

// Connect returns a Client without making a request. Its requests stop when ctx ends, and are subject to the fence and
// the delete guard in ctx.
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
	auth := &authTransport{
		attempt: ctx, sign: endpoint.Token, tokens: newLoadingCache[string](maxTokenAge), next: transport,
	}
	guarded := &deleteGuard{attempt: ctx, next: auth}
	config := &rest.Config{
		Host: endpoint.URL,
		// What precedes the slash is the default field manager.
		UserAgent:                 "eksflow/" + buildinfo.Version(),
		Transport:                 guarded,
		QPS:                       100,
		Burst:                     200,
		WarningHandlerWithContext: warningHandler{},
	}
	typed, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	untyped, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	kinds := memory.NewMemCacheClient(typed.Discovery())
	guarded.client = &Client{
		typed: typed, dynamic: untyped, discovery: kinds, mapper: restmapper.NewDeferredDiscoveryRESTMapper(kinds),
		config: config, auth: auth, transport: transport,
		crdNames: newLoadingCache[[]string](maxCRDNamesAge), ownerIndexes: cache.NewExpiring(),
	}
	return guarded.client, nil
}

// Typed returns the clientset for the built-in kinds.
func (c *Client) Typed() kubernetes.Interface { return c.typed }

// TakeTransportError returns and clears the last failure of the connection or the server. It is for callers of
// libraries that flatten their errors into text.
func (c *Client) TakeTransportError() error { return c.auth.takeError() }

// HelmConfig returns the REST configuration and discovery client that Helm's templates need.
func (c *Client) HelmConfig() (*rest.Config, discovery.DiscoveryInterface) {
	return rest.CopyConfig(c.config), c.discovery
}

// Close closes the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// ServerVersion returns the version that the API server itself reports.
func (c *Client) ServerVersion(ctx context.Context) (string, error) {
	result := c.typed.Discovery().RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx)
	if err := result.Error(); err != nil {
		return "", err
	}
	body, _ := result.Raw() // Its error was checked above.
	var info version.Info
	if err := json.Unmarshal(body, &info); err != nil {
		return "", fmt.Errorf("read the API server's version: %w", err)
	}
	return info.GitVersion, nil
}

// CheckAccess checks that the login works and may list nodes.
func (c *Client) CheckAccess(ctx context.Context) error {
	// By default, client-go silently retries a broken connection for ten seconds.
	return c.typed.CoreV1().RESTClient().Get().Resource("nodes").Param("limit", "1").MaxRetries(0).Do(ctx).Error()
}

// reviewPath is the path of access reviews, whose POST stores nothing and so is not a write.
const reviewPath = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"

// IsAllowed reports whether the worker's identity is authorized to make a request.
func (c *Client) IsAllowed(ctx context.Context, request authorizationv1.ResourceAttributes) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &request},
	}
	review, err := c.typed.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}
