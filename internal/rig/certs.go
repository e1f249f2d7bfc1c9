package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// certificates is a new CA, and a server and a client certificate signed by it.
type certificates struct {
	ca, server, client keyPair
}

// keyPair is a certificate and its key, in memory and as PEM files.
type keyPair struct {
	cert              *x509.Certificate
	key               *ecdsa.PrivateKey
	certFile, keyFile string
}

func newCertificates(dir *workDir) (certs certificates, err error) {
	certs.ca, err = issue(dir, "ca", nil, x509.Certificate{
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	if err != nil {
		return certs, err
	}
	certs.server, err = issue(dir, "server", &certs.ca, x509.Certificate{
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.ParseIP(loopback)},
	})
	if err != nil {
		return certs, err
	}
	certs.client, err = issue(dir, "client", &certs.ca, x509.Certificate{
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	return certs, err
}

// issue signs template with signer, or with its own new key if signer is nil.
func issue(dir *workDir, name string, signer *keyPair, template x509.Certificate) (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, fmt.Errorf("generate the %s key: %w", name, err)
	}
	template.Subject = pkix.Name{CommonName: "coroner-rig-" + name}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 1, 0)
	if signer == nil {
		signer = &keyPair{cert: &template, key: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, &template, signer.cert, key.Public(), signer.key)
	if err != nil {
		return keyPair{}, fmt.Errorf("sign the %s certificate: %w", name, err)
	}
	cert, certErr := x509.ParseCertificate(certDER)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	pair := keyPair{cert: cert, key: key, certFile: dir.join(name + ".pem"), keyFile: dir.join(name + ".key")}
	return pair, errors.Join(certErr, keyErr,
		writePEM(pair.certFile, "CERTIFICATE", certDER), writePEM(pair.keyFile, "PRIVATE KEY", keyDER))
}

func writePEM(path, kind string, der []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}

// serverConfig accepts the same clients as a private broker's TLS listener.
func (c certificates) serverConfig() *tls.Config {
	trusted := x509.NewCertPool()
	trusted.AddCert(c.ca.cert)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{c.server.cert.Raw}, PrivateKey: c.server.key}},
		ClientAuth:   tls.VerifyClientCertIfGiven,
		ClientCAs:    trusted,
	}
}
