package temporal

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"go.temporal.io/api/serviceerror"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ErrNoServer is wrapped by a connection error that does not point to wrong TLS settings or credentials.
var ErrNoServer = errors.New("no Temporal server answers")

const keyPairAdvice = "TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH " +
	"must name a PEM certificate and its key"

// ExplainDenied returns an error with advice if err means that Temporal rejected the caller's
// credentials, and otherwise nil.
func ExplainDenied(address string, err error) error {
	_, denied := errors.AsType[*serviceerror.PermissionDenied](err)
	if !denied && status.Code(err) != codes.Unauthenticated {
		return nil
	}
	return fmt.Errorf("the Temporal server at %s refused the login: %w\n"+
		"Check TEMPORAL_API_KEY or the client certificate, and TEMPORAL_NAMESPACE", address, err)
}

// diagnose returns an error that explains why a connection failed. gRPC flattens the cause into text, and often
// reports a rejected certificate as a broken pipe, so this makes a TLS handshake of its own.
func diagnose(ctx context.Context, address string, config *tls.Config, cause error) error {
	if err := ExplainDenied(address, cause); err != nil {
		return err
	}
	err := handshake(ctx, address, config)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	alert, _ := errors.AsType[*net.OpError](err)
	refused := alert != nil && alert.Op == "remote error"
	switch {
	case config == nil && (err == nil || untrusted || refused):
		return fmt.Errorf("the Temporal server at %s wants TLS\nSet TEMPORAL_TLS=true, "+
			"or give a client certificate or an API key", address)
	case config == nil:
	case notTLS:
		return fmt.Errorf("the Temporal server at %s does not speak TLS\nCheck the address, or set TEMPORAL_TLS=false",
			address)
	case untrusted:
		return fmt.Errorf("the certificate of the Temporal server at %s is not trusted: %w\n"+
			"Check TEMPORAL_TLS_SERVER_CA_CERT_PATH and TEMPORAL_TLS_SERVER_NAME", address, err)
	case refused && len(config.Certificates) == 0:
		return fmt.Errorf("the Temporal server at %s refused a connection with no client certificate: %w\n%s", address,
			err, keyPairAdvice)
	case refused:
		return fmt.Errorf("the Temporal server at %s refused the client certificate: %w\n"+
			"Check that the one in TEMPORAL_TLS_CLIENT_CERT_PATH has not expired, "+
			"and is from an authority that the server trusts", address, err)
	}
	return fmt.Errorf("%w at %s: %w\nSet TEMPORAL_ADDRESS to yours, or start one with: temporal server start-dev",
		ErrNoServer, address, cause)
}

func handshake(ctx context.Context, address string, config *tls.Config) error {
	deadline := time.Now().Add(3 * time.Second)
	dialer := tls.Dialer{NetDialer: &net.Dialer{Deadline: deadline}, Config: &tls.Config{}}
	if config != nil {
		dialer.Config = config.Clone()
	}
	dialer.Config.NextProtos = []string{"h2"}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	// In TLS 1.3 the server rejects a client certificate after the handshake, so it takes a read to find out.
	if err := conn.SetReadDeadline(deadline); err != nil {
		return err
	}
	_, err = conn.Read(make([]byte, 1))
	return err
}
