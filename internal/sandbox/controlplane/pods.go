package controlplane

import (
	"context"
	"crypto/tls"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/backends"
)

// servePods starts the server that simulates every pod, and returns the route to it.
func (p *Plane) servePods() (route, error) {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{GetCertificate: p.serviceCertificate})
	if err != nil {
		return nil, err
	}
	handler := backends.Handler()
	addr := p.serveOn(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The API server looks for a Ready endpoint only when it dials, so a kept-alive connection would outlive its
		// pod.
		w.Header().Set("Connection", "close")
		handler.ServeHTTP(w, r)
	}))
	return func(ctx context.Context, host, _ string) (string, bool) {
		pods, err := p.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "status.podIP=" + host})
		return addr, err == nil && len(pods.Items) > 0
	}, nil
}

// serviceCertificate returns the certificate for NAME.NAMESPACE.svc. A chart that generates its own keeps it in a TLS
// Secret. Other charts rely on a job or controller and leave caBundle empty; the cluster's CA signs for those.
func (p *Plane) serviceCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name := hello.ServerName
	parts := strings.Split(name, ".")
	if len(parts) != 3 {
		return p.PKI.issueCertificate("localhost") // an APIService's health check names no server, and verifies nothing
	}
	options := metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeTLS)}
	secrets, err := p.Client.CoreV1().Secrets(parts[1]).List(hello.Context(), options)
	if err != nil {
		return nil, err
	}
	for _, secret := range secrets.Items {
		pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		if err == nil && pair.Leaf.VerifyHostname(name) == nil {
			return &pair, nil
		}
	}
	return p.PKI.issueCertificate(name)
}
