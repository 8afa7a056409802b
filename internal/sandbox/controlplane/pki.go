package controlplane

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// PKI is a cluster's own certificate authority and a loopback serving certificate, in PEM.
type PKI struct {
	CA, Cert, Key []byte

	authority *x509.Certificate
	signer    *ecdsa.PrivateKey
}

func newPKI() (PKI, error) {
	caKey, _, err := newKey()
	if err != nil {
		return PKI{}, err
	}
	key, keyPEM, err := newKey()
	if err != nil {
		return PKI{}, err
	}
	from := time.Now().Add(-time.Hour)
	until := time.Now().AddDate(10, 0, 0)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kubernetes"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	caDER, err := x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)
	if err != nil {
		return PKI{}, err
	}
	serving := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kube-apiserver"}, NotBefore: from, NotAfter: until,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"localhost"},
	}
	servingDER, err := x509.CreateCertificate(rand.Reader, serving, ca, key.Public(), caKey)
	return PKI{
		CA: encodePEM("CERTIFICATE", caDER), Cert: encodePEM("CERTIFICATE", servingDER), Key: keyPEM, authority: ca,
		signer: caKey,
	}, err
}

// issueCertificate returns a serving certificate for a DNS name.
func (p PKI) issueCertificate(name string) (*tls.Certificate, error) {
	key, _, err := newKey()
	if err != nil {
		return nil, err
	}
	serving := &x509.Certificate{
		NotBefore: p.authority.NotBefore, NotAfter: p.authority.NotAfter, DNSNames: []string{name},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, serving, p.authority, key.Public(), p.signer)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// newKey returns a private key and its PEM. ECDSA takes microseconds, where RSA takes much of a second.
func newKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return key, encodePEM("EC PRIVATE KEY", der), err
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
