package temporalconn

import (
	"crypto/tls"
	"sync/atomic"
)

// followRotation reads the client certificate anew for each connection. The
// last good pair stands in while only one of the two files has been replaced.
func followRotation(config *tls.Config, certPath, keyPath string) {
	var last atomic.Pointer[tls.Certificate]
	last.Store(&config.Certificates[0])
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if pair, err := tls.LoadX509KeyPair(certPath, keyPath); err == nil {
			last.Store(&pair)
		}
		return last.Load(), nil
	}
}
