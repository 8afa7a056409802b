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

// artifact is the paths at which a registry serves one layer, and its manifest's digest.
func artifact(paths map[string]string, repository, tag, layer string) string {
	manifest := fmt.Sprintf(`{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",`+
		`"layers":[{"mediaType":"application/tar+gzip","digest":%q,"size":%d}]}`,
		digestOf(layer), len(layer))
	base := "/v2/" + repository
	paths[base+"/manifests/"+tag] = manifest
	paths[base+"/manifests/"+digestOf(manifest)] = manifest
	paths[base+"/blobs/"+digestOf(layer)] = layer
	return digestOf(manifest)
}

// serve answers those who log in as user.
func serve(paths map[string]string, user string) http.Handler {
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

// playECR has the worker reach a loopback registry under ECR's host name, through a proxy that goes nowhere else.
func (w *world) playECR(host string, handler http.Handler) {
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	require.NoError(w.t, err)
	pair, err := tls.X509KeyPair(certificate, key)
	require.NoError(w.t, err)
	registry := httptest.NewUnstartedServer(handler)
	registry.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	registry.StartTLS()
	w.t.Cleanup(registry.Close)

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
	w.t.Cleanup(proxy.Close)
	w.env["HTTPS_PROXY"], w.env["SSL_CERT_FILE"] = proxy.URL, w.file("ecr.pem", string(certificate))
}

func TestRemoteChartsAndManifests(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addCluster(scenario.Cluster{Version: "1.34"})
	repo := filepath.Join(w.dir, "repo")
	w.start("helm", "package",
		w.chart("note", "templates/note.yaml", documents(configMap("'{{ .Release.Name }}'", "chart"))), "-d",
		repo).exits(0)
	w.start("helm", "repo", "index", repo).exits(0)
	paths := map[string]string{"/web.yaml": documents(configMap("from-web", "web"))}
	for _, name := range []string{"index.yaml", "note-1.0.0.tgz"} {
		data, err := os.ReadFile(filepath.Join(repo, name))
		require.NoError(t, err)
		paths["/"+name] = string(data)
	}
	artifact(paths, "charts/note", "1.0.0", paths["/note-1.0.0.tgz"])
	bundle := artifact(paths, "bundle", "v1", documents(configMap("from-oci", "oci")))
	server := httptest.NewServer(serve(paths, "reader"))
	t.Cleanup(server.Close)
	const ecr = account + ".dkr.ecr." + region + ".amazonaws.com"
	w.playECR(ecr, serve(paths, "AWS"))
	w.startWorker()

	inS3 := documents(configMap("from-s3", "s3"))
	w.aws("s3", "mb", "s3://"+w.name)
	w.aws("s3", "cp", w.file("s3.yaml", inS3), "s3://"+w.name+"/app.yaml")
	w.aws("ssm", "put-parameter", "--name", "/"+w.name, "--type", "SecureString", "--value", "repository-password")
	file := strings.NewReplacer("HOST", server.Listener.Addr().String(), "LOGIN",
		"username: reader, password: '${ssm:/"+w.name+"}'").Replace(`manifests:
  - {name: web, url: "http://HOST/web.yaml", digest: "` + digestOf(paths["/web.yaml"]) + `", LOGIN}
  - {name: s3, url: "s3://` + w.name + `/app.yaml", digest: "` + digestOf(inS3) + `"}
  - {name: oci, url: "oci://HOST/bundle", digest: "` + bundle + `", plainHttp: true, LOGIN}
releases:
  - {name: from-repo, namespace: default, repo: "http://HOST", chart: note, version: 1.0.0, LOGIN}
  - {name: from-registry, namespace: default, chart: "oci://HOST/charts/note", version: 1.0.0, plainHttp: true, LOGIN}
  - {name: from-ecr, namespace: default, chart: "oci://` + ecr + `/charts/note", version: 1.0.0}
`)
	w.writesNothing(func() {
		w.apply(strings.Replace(file, digestOf(inS3), digestOf("other"), 1)).exits(2).
			says("has the digest " + digestOf(inS3))
		w.apply(strings.Replace(file, "version: 1.0.0", "version: 2.0.0", 1)).exits(2).
			says("has no chart note at version 2.0.0")
	})
	w.apply(file).exits(0)
	require.Equal(t, 6, strings.Count(w.kubectl("get", "configmaps", "-o", "name"), "from-"))
	w.helm("list").exits(0).says("from-repo", "from-registry", "from-ecr")
	w.writesNothing(func() { w.apply(file).exits(0).says("Nothing to do") })
}
