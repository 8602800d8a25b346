package servers

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certificates names the PEM files that a client of one TLS server needs. The server's certificate
// is valid for 127.0.0.1 and localhost.
type Certificates struct {
	CA, ClientCert, ClientKey string

	serverCert, serverKey string
}

// ClientConfig trusts the server's authority and presents the client certificate.
func (c Certificates) ClientConfig() (*tls.Config, error) {
	authority, err := os.ReadFile(c.CA)
	if err != nil {
		return nil, err
	}
	pair, err := tls.LoadX509KeyPair(c.ClientCert, c.ClientKey)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}, nil
}

func certificatesIn(dir string) Certificates {
	file := func(name string) string { return filepath.Join(dir, name) }
	return Certificates{
		CA: file("ca.crt"), ClientCert: file("client.crt"), ClientKey: file("client.key"),
		serverCert: file("server.crt"), serverKey: file("server.key"),
	}
}

// writeCertificates makes a new authority, and a server and a client certificate signed by it.
func (s *sandbox) writeCertificates(c Certificates) error {
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Onceward throwaway authority"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	server := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "localhost"},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.ParseIP(loopback)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	client := &x509.Certificate{
		Subject:  pkix.Name{CommonName: username},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	caKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	sign := func(cert *x509.Certificate, key *ecdsa.PrivateKey, file string) error {
		cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 1, 0)
		der, err := x509.CreateCertificate(rand.Reader, cert, ca, key.Public(), caKey)
		if err != nil {
			return err
		}
		return s.writePEM(file, "CERTIFICATE", der)
	}
	issue := func(cert *x509.Certificate, certFile, keyFile string) error {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return err
		}
		der, err := x509.MarshalPKCS8PrivateKey(key)
		return errors.Join(err, s.writePEM(keyFile, "PRIVATE KEY", der), sign(cert, key, certFile))
	}
	return errors.Join(sign(ca, caKey, c.CA), issue(server, c.serverCert, c.serverKey), issue(client, c.ClientCert, c.ClientKey))
}

func (s *sandbox) writePEM(file, kind string, der []byte) error {
	return s.Write(file, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
}
