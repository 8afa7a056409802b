package temporal

import (
	"crypto/tls"
	"sync/atomic"
)

// reloadClientCertificate makes config reload the client certificate for each connection. It uses the last valid pair
// while only one of the two files has been replaced.
func reloadClientCertificate(config *tls.Config, certPath, keyPath string) {
	var last atomic.Pointer[tls.Certificate]
	last.Store(&config.Certificates[0])
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if pair, err := tls.LoadX509KeyPair(certPath, keyPath); err == nil {
			last.Store(&pair)
		}
		return last.Load(), nil
	}
}
