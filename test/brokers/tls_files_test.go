package brokers

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/busyhold/busyhold/test/testbed"
)

// A tlsIdentity is a new CA, and a certificate from it that serves 127.0.0.1 as client or server.
type tlsIdentity struct {
	// ca, cert and key are PEM.
	ca, cert, key string
}

func tlsNewIdentity(t *testing.T) tlsIdentity {
	t.Helper()
	caKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	tlsMust(t, err)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	tlsMust(t, err)
	encode := func(kind string, der []byte, err error) string {
		tlsMust(t, err)
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	ca := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	sign := func(cert *x509.Certificate, key *ecdsa.PrivateKey) string {
		cert.Subject = pkix.Name{CommonName: rand.Text()}
		cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, cert, ca, &key.PublicKey, caKey)
		return encode("CERTIFICATE", der, err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	return tlsIdentity{
		ca:   sign(ca, caKey),
		cert: sign(&x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, key),
		key:  encode("PRIVATE KEY", keyDER, err),
	}
}

// metadata is the trigger keys that trust the CA and show the certificate.
func (id tlsIdentity) metadata() testbed.Metadata {
	return testbed.Metadata{"brokerCA": id.ca, "brokerCertFromEnv": id.cert, "brokerKeyFromEnv": id.key}
}

// files are the names and contents of a Secret of the type kubernetes.io/tls.
func (id tlsIdentity) files() map[string]string {
	return map[string]string{"ca.crt": id.ca, "tls.crt": id.cert, "tls.key": id.key}
}

// client trusts the CA, and shows the certificate of another identity, if any.
func (id tlsIdentity) client(t *testing.T, shows ...tlsIdentity) *tls.Config {
	t.Helper()
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM([]byte(id.ca))
	for _, other := range shows {
		pair, err := tls.X509KeyPair([]byte(other.cert), []byte(other.key))
		tlsMust(t, err)
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return config
}

// A volume is a folder that changes as a mounted Secret does: all at once, by a swap of its ..data link.
type volume struct {
	t   *testing.T
	dir string
}

func mountVolume(t *testing.T, files map[string]string) volume {
	t.Helper()
	v := volume{t, t.TempDir()}
	v.update(files)
	for name := range files {
		tlsMust(t, os.Symlink(filepath.Join("..data", name), v.path(name)))
	}
	return v
}

func (v volume) path(name string) string { return filepath.Join(v.dir, name) }

func (v volume) update(files map[string]string) {
	v.t.Helper()
	next := v.t.TempDir()
	for name, content := range files {
		tlsMust(v.t, os.WriteFile(filepath.Join(next, name), []byte(content), 0o600))
	}
	tlsMust(v.t, os.Symlink(next, v.path("..data_tmp")))
	tlsMust(v.t, os.Rename(v.path("..data_tmp"), v.path("..data")))
}

func tlsMust(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
