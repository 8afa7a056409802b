package e2e_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/proxy"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// certificate is a certificate with its key, in memory and in files.
type certificate struct {
	tls.Certificate
	certPath, keyPath string
}

// newCertificate writes NAME.crt and NAME.key. With no issuer, it creates a certificate authority.
func (h *harness) newCertificate(name, subject string, issuer *certificate) *certificate {
	h.t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(h.t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: subject}, NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA:        issuer == nil, BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = &certificate{Certificate: tls.Certificate{Leaf: template, PrivateKey: private}}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, public, issuer.PrivateKey)
	require.NoError(h.t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(h.t, err)
	c := &certificate{
		certPath: h.writeFile(name+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))),
		keyPath:  h.writeFile(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))),
	}
	c.Certificate, err = tls.LoadX509KeyPair(c.certPath, c.keyPath)
	require.NoError(h.t, err)
	return c
}

func (c *certificate) env() map[string]string {
	return map[string]string{"TEMPORAL_TLS_CLIENT_CERT_PATH": c.certPath, "TEMPORAL_TLS_CLIENT_KEY_PATH": c.keyPath}
}

// tlsProxy adds TLS and authentication to the Temporal dev server, which has neither.
type tlsProxy struct {
	net.Listener
	authority *certificate
	apiKey    string
	// callers holds the subjects of client certificates.
	callers sync.Map

	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

// useTLSProxy points the harness at a proxy that requires the API key or, if that is empty, a client certificate.
func (h *harness) useTLSProxy(apiKey string) *tlsProxy {
	h.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(h.t, err)
	f := &tlsProxy{Listener: listener, authority: h.newCertificate("ca", "authority", nil), apiKey: apiKey}
	config := &tls.Config{
		Certificates: []tls.Certificate{h.newCertificate("server", "server", f.authority).Certificate},
		ClientCAs:    x509.NewCertPool(),
	}
	if apiKey == "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs.AddCert(f.authority.Leaf)
	}
	service, err := proxy.NewWorkflowServiceProxyServer(proxy.WorkflowServiceProxyOptions{
		Client: sandbox.temporal.WorkflowService(), DisableHeaderForwarding: true,
	})
	require.NoError(h.t, err)
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(config)), grpc.UnaryInterceptor(f.authenticate))
	workflowservice.RegisterWorkflowServiceServer(server, service)
	go func() { _ = server.Serve(f) }() // It returns on Stop.
	h.t.Cleanup(server.Stop)
	h.env["TEMPORAL_ADDRESS"] = listener.Addr().String()
	h.env["TEMPORAL_TLS_SERVER_CA_CERT_PATH"] = f.authority.certPath
	return f
}

func (f *tlsProxy) authenticate(
	ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler,
) (any, error) {
	if login := metadata.ValueFromIncomingContext(ctx, "authorization"); f.apiKey != "" &&
		(len(login) != 1 || login[0] != "Bearer "+f.apiKey) {
		return nil, status.Error(codes.Unauthenticated, "Request unauthorized.")
	}
	caller, _ := peer.FromContext(ctx)
	for _, cert := range caller.AuthInfo.(credentials.TLSInfo).State.PeerCertificates {
		f.callers.Store(cert.Subject.CommonName, true)
	}
	reply, err := next(ctx, request)
	return reply, serviceerror.ToStatus(err).Err()
}

func (f *tlsProxy) Accept() (net.Conn, error) {
	conn, err := f.Listener.Accept()
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		if f.conns = append(f.conns, conn); f.down {
			_ = conn.Close()
		}
	}
	return conn, err
}

// setDown simulates an outage during which the port stays open.
func (f *tlsProxy) setDown(down bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.down = down; down {
		for _, conn := range f.conns {
			_ = conn.Close()
		}
	}
}
