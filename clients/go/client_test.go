package tabledex_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"tabledex"
)

func file(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	ok(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestTLSAndTokens(t *testing.T) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	ok(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, public, private))})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})
	trusting := &tls.Config{RootCAs: x509.NewCertPool()}
	trusting.RootCAs.AppendCertsFromPEM(certificate)
	signing := file(t, must(exec.Command(os.Getenv("TABLEDEX_BIN"), "token", "--new-key").Output()))
	token := must(exec.Command(os.Getenv("TABLEDEX_BIN"), "token", "--key-file", signing, "--tenant=acme", "--access=write").Output())
	address := ownServer(t, "--tls-cert", file(t, certificate), "--tls-key", file(t, key), "--token-key-file", signing)
	use := func(client *tabledex.Client) error {
		return errorOf(client.Sessions().Create(t.Context(), nil, tabledex.SessionOptions{}))
	}

	// The token still has the line end that a file would give it.
	client := connectTo(t, address, tabledex.Options{TLS: trusting, Token: string(token)})
	ok(t, use(client))
	fails(t, use(client.ForTenant("other")), tabledex.ErrPermissionDenied)
	fails(t, use(connectTo(t, address, tabledex.Options{TLS: trusting})), tabledex.ErrUnauthenticated)
	says(t, use(connectTo(t, address, tabledex.Options{TLS: &tls.Config{}})), "certificate")
}

func TestRoundRobinReachesEveryServer(t *testing.T) {
	var replicas resolver.State
	for _, address := range []string{shared, ownServer(t)} {
		files := connectTo(t, address, tabledex.Options{}).Container("balance")
		must(files.Upload(t.Context(), "address", strings.NewReader(address), tabledex.UploadOptions{}))
		replicas.Addresses = append(replicas.Addresses, resolver.Address{Addr: address})
	}
	lookup := manual.NewBuilderWithScheme("replicas")
	lookup.InitialState(replicas)
	client := connectTo(t, "replicas:///all", tabledex.Options{RoundRobin: true, Dial: []grpc.DialOption{grpc.WithResolvers(lookup)}})

	reached := map[string]bool{}
	for calls := 0; len(reached) < 2 && calls < 1000; calls++ {
		var address strings.Builder
		must(client.Container("balance").Download(t.Context(), "address", &address))
		reached[address.String()] = true
	}
	equal(t, len(reached), 2)
}
