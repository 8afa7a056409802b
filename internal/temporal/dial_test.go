package temporal

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/eksflow/eksflow/internal/temporal/codec"
)

type fakeTemporal struct {
	workflowservice.UnimplementedWorkflowServiceServer
}

func (fakeTemporal) GetSystemInfo(
	context.Context, *workflowservice.GetSystemInfoRequest,
) (*workflowservice.GetSystemInfoResponse, error) {
	return &workflowservice.GetSystemInfoResponse{}, nil
}

// startTemporal starts a fake server and returns its address. It uses TLS unless config is nil.
func startTemporal(t *testing.T, config *tls.Config) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var options []grpc.ServerOption
	if config != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	}
	server := grpc.NewServer(options...)
	workflowservice.RegisterWorkflowServiceServer(server, fakeTemporal{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

// newCertificate returns a self-signed certificate for 127.0.0.1.
func newCertificate(t *testing.T) tls.Certificate {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}
}

func TestFlagsOverrideTheEnvironmentWhichOverridesTheProfile(t *testing.T) {
	address := startTemporal(t, nil)
	config := filepath.Join(t.TempDir(), "temporal.toml")
	require.NoError(t,
		os.WriteFile(config, []byte("[profile.ops]\naddress = '"+address+"'\nnamespace = 'profile'\n"), 0o600))
	t.Setenv("TEMPORAL_CONFIG_FILE", config)
	t.Setenv("TEMPORAL_ADDRESS", address)
	t.Setenv(codec.KeysVariable, "")
	dial := func(settings Settings) string {
		client, err := settings.Dial(t.Context(), slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		client.Close()
		require.Equal(t, address, settings.Address)
		return settings.Namespace
	}
	t.Setenv("TEMPORAL_NAMESPACE", "environment")
	require.Equal(t, "flag", dial(Settings{Profile: "ops", Namespace: "flag"}))
	require.Equal(t, "environment", dial(Settings{Profile: "ops"}))
	require.NoError(t, os.Unsetenv("TEMPORAL_NAMESPACE"))
	require.Equal(t, "profile", dial(Settings{Profile: "ops"}))
}

func TestFailedConnectionIsExplained(t *testing.T) {
	certificate := newCertificate(t)
	roots := x509.NewCertPool()
	roots.AddCert(certificate.Leaf)
	plain := startTemporal(t, nil)
	mutual := startTemporal(t,
		&tls.Config{
			Certificates: []tls.Certificate{certificate}, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert,
		})
	unexplained := errors.New("broken pipe")
	for _, test := range []struct {
		address string
		config  *tls.Config
		cause   error
		want    string
	}{
		{mutual, nil, unexplained, "wants TLS"},
		{plain, &tls.Config{}, unexplained, "does not speak TLS"},
		{mutual, &tls.Config{RootCAs: x509.NewCertPool()}, unexplained, "is not trusted"},
		{mutual, &tls.Config{RootCAs: roots}, unexplained, "with no client certificate"},
		{
			mutual, &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{newCertificate(t)}}, unexplained,
			"refused the client certificate",
		},
		{plain, nil, status.Error(codes.Unauthenticated, "no"), "Check TEMPORAL_API_KEY"},
		{plain, nil, serviceerror.NewPermissionDenied("no", ""), "Check TEMPORAL_API_KEY"},
	} {
		err := diagnose(t.Context(), test.address, test.config, test.cause)
		require.ErrorContains(t, err, test.want)
		require.NotErrorIs(t, err, ErrNoServer, "a retry would not help")
	}
	require.ErrorIs(t, diagnose(t.Context(), plain, nil, unexplained), ErrNoServer)
}

func TestRotatedCertificateIsUsedOnceBothFilesAreReplaced(t *testing.T) {
	certPath := filepath.Join(t.TempDir(), "tls.crt")
	keyPath := filepath.Join(t.TempDir(), "tls.key")
	old := newCertificate(t)
	config := &tls.Config{Certificates: []tls.Certificate{old}}
	reloadClientCertificate(config, certPath, keyPath)
	requireInUse := func(want tls.Certificate) {
		got, err := config.GetClientCertificate(nil)
		require.NoError(t, err)
		require.Equal(t, want.Certificate, got.Certificate)
	}

	rotated := newCertificate(t)
	require.NoError(t,
		os.WriteFile(certPath,
			pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: rotated.Certificate[0]}), 0o600))
	requireInUse(old)
	key, err := x509.MarshalPKCS8PrivateKey(rotated.PrivateKey)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(keyPath, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	requireInUse(rotated)
}
