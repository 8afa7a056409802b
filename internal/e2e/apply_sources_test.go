package e2e_test

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func digestOf(data string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(data))) }

// addOCIArtifact adds the registry paths of a one-layer artifact to paths, and returns its manifest's digest.
func addOCIArtifact(paths map[string]string, repository, tag, layer string) string {
	manifest := fmt.Sprintf(`{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",`+
		`"layers":[{"mediaType":"application/tar+gzip","digest":%q,"size":%d}]}`,
		digestOf(layer), len(layer))
	base := "/v2/" + repository
	paths[base+"/manifests/"+tag] = manifest
	paths[base+"/manifests/"+digestOf(manifest)] = manifest
	paths[base+"/blobs/"+digestOf(layer)] = layer
	return digestOf(manifest)
}

// basicAuthHandler serves paths to clients that log in as user.
func basicAuthHandler(paths map[string]string, user string) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		content, found := paths[in.URL.Path]
		switch name, password, _ := in.BasicAuth(); {
		case name != user || password == "":
			out.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			out.WriteHeader(http.StatusUnauthorized)
		case !found:
			out.WriteHeader(http.StatusNotFound)
		default:
			out.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
			out.Header().Set("Content-Length", fmt.Sprint(len(content)))
			_, _ = io.WriteString(out, content)
		}
	})
}

// serveAsECR makes the worker reach a loopback registry under ECR's host name, through a proxy that connects only to
// it.
func (h *harness) serveAsECR(host string, handler http.Handler) {
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	require.NoError(h.t, err)
	pair, err := tls.X509KeyPair(certificate, key)
	require.NoError(h.t, err)
	registry := httptest.NewUnstartedServer(handler)
	registry.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	registry.StartTLS()
	h.t.Cleanup(registry.Close)

	proxy := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		upstream, err := net.Dial("tcp", registry.Listener.Addr().String())
		if err != nil {
			return
		}
		defer upstream.Close()
		client, _, err := http.NewResponseController(out).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, upstream) }()
		_, _ = io.Copy(upstream, client)
	}))
	h.t.Cleanup(proxy.Close)
	h.env["HTTPS_PROXY"], h.env["SSL_CERT_FILE"] = proxy.URL, h.writeFile("ecr.pem", string(certificate))
}

func TestRemoteChartsAndManifests(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.addCluster(scenario.Cluster{Version: "1.34"})
	repo := filepath.Join(h.dir, "repo")
	h.start("helm", "package",
		h.writeChart("note", "templates/note.yaml", yamlStream(configMap("'{{ .Release.Name }}'", "chart"))), "-d",
		repo).wantExit(0)
	h.start("helm", "repo", "index", repo).wantExit(0)
	paths := map[string]string{"/web.yaml": yamlStream(configMap("from-web", "web"))}
	for _, name := range []string{"index.yaml", "note-1.0.0.tgz"} {
		data, err := os.ReadFile(filepath.Join(repo, name))
		require.NoError(t, err)
		paths["/"+name] = string(data)
	}
	addOCIArtifact(paths, "charts/note", "1.0.0", paths["/note-1.0.0.tgz"])
	bundle := addOCIArtifact(paths, "bundle", "v1", yamlStream(configMap("from-oci", "oci")))
	server := httptest.NewServer(basicAuthHandler(paths, "reader"))
	t.Cleanup(server.Close)
	const ecr = account + ".dkr.ecr." + region + ".amazonaws.com"
	h.serveAsECR(ecr, basicAuthHandler(paths, "AWS"))
	h.startWorker()

	inS3 := yamlStream(configMap("from-s3", "s3"))
	h.aws("s3", "mb", "s3://"+h.name)
	h.aws("s3", "cp", h.writeFile("s3.yaml", inS3), "s3://"+h.name+"/app.yaml")
	h.aws("ssm", "put-parameter", "--name", "/"+h.name, "--type", "SecureString", "--value", "repository-password")
	file := strings.NewReplacer("HOST", server.Listener.Addr().String(), "LOGIN",
		"username: reader, password: '${ssm:/"+h.name+"}'").Replace(`manifests:
  - {name: web, url: "http://HOST/web.yaml", digest: "` + digestOf(paths["/web.yaml"]) + `", LOGIN}
  - {name: s3, url: "s3://` + h.name + `/app.yaml", digest: "` + digestOf(inS3) + `"}
  - {name: oci, url: "oci://HOST/bundle", digest: "` + bundle + `", plainHttp: true, LOGIN}
releases:
  - {name: from-repo, namespace: default, repo: "http://HOST", chart: note, version: 1.0.0, LOGIN}
  - {name: from-registry, namespace: default, chart: "oci://HOST/charts/note", version: 1.0.0, plainHttp: true, LOGIN}
  - {name: from-ecr, namespace: default, chart: "oci://` + ecr + `/charts/note", version: 1.0.0}
`)
	h.requireNoWrites(func() {
		h.apply(strings.Replace(file, digestOf(inS3), digestOf("other"), 1)).wantExit(2).
			wantOutput("has the digest " + digestOf(inS3))
		h.apply(strings.Replace(file, "version: 1.0.0", "version: 2.0.0", 1)).wantExit(2).
			wantOutput("has no chart note at version 2.0.0")
	})
	h.apply(file).wantExit(0)
	require.Equal(t, 6, strings.Count(h.kubectl("get", "configmaps", "-o", "name"), "from-"))
	h.helm("list").wantExit(0).wantOutput("from-repo", "from-registry", "from-ecr")
	h.requireNoWrites(func() { h.apply(file).wantExit(0).wantOutput("Nothing to do") })
}
