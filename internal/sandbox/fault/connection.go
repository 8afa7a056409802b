package fault

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
)

type connKey struct{}

// ContextWithConn is the http.Server ConnContext that ResetRequestConn needs.
func ContextWithConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// ResetRequestConn resets the connection that a request arrived on.
func ResetRequestConn(r *http.Request) {
	if conn, ok := r.Context().Value(connKey{}).(net.Conn); ok {
		ResetConn(conn)
	}
}

// ResetConn closes a connection abruptly, so that the peer sees "connection reset".
func ResetConn(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	// Both fail only if the connection is closed already.
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
