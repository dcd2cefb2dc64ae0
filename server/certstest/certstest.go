// Package certstest issues throw-away certificates for tests.
package certstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

// A Pair is a certificate and its private key.
type Pair struct {
	// Cert and Key are PEM.
	Cert, Key string
	TLS       tls.Certificate
}

// NewCA returns a self-signed authority.
func NewCA(tb testing.TB) Pair {
	tb.Helper()
	return issue(tb, nil, &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
}

// Issue returns a certificate, good for a client or a server, for the host names and IP addresses.
func (ca Pair) Issue(tb testing.TB, hosts ...string) Pair {
	tb.Helper()
	template := &x509.Certificate{
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return issue(tb, &ca.TLS, template)
}

// Pool returns a pool that trusts only this authority.
func (ca Pair) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.TLS.Leaf)
	return pool
}

func issue(tb testing.TB, signer *tls.Certificate, template *x509.Certificate) Pair {
	tb.Helper()
	check := func(err error) {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(err)
	template.Subject = pkix.Name{CommonName: rand.Text()}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, &key.PublicKey, signer.PrivateKey)
	check(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(err)

	pair := Pair{
		Cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		Key:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}
	pair.TLS, err = tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key))
	check(err)
	return pair
}
