package fault

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
)

type connKey struct{}

// RememberConn is the http.Server ConnContext that Break needs.
func RememberConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// Break resets the connection that a request came on.
func Break(r *http.Request) {
	if conn, ok := r.Context().Value(connKey{}).(net.Conn); ok {
		Reset(conn)
	}
}

// Reset closes a connection abruptly, so that the peer sees "connection reset".
func Reset(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	// Both fail only if the connection is closed already.
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
