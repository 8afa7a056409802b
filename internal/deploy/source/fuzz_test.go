package source_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/deploy/source"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/workflows/api"
)

// FuzzArtifact checks that a bad artifact in a healthy registry is a permanent error, since a retry cannot fix it.
func FuzzArtifact(f *testing.F) {
	const content = "the layer"
	digest := source.Digest([]byte(content))
	var served atomic.Pointer[string]
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := content
		if r.URL.Path == "/v2/app/manifests/1" {
			body = *served.Load()
		}
		w.Header().Set("Content-Type", oci.MediaTypeImageManifest)
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = fmt.Fprint(w, body)
	}))
	f.Cleanup(registry.Close)
	pull := func(t testing.TB, artifact string) ([]byte, error) {
		served.Store(&artifact)
		fetcher := source.Fetcher{
			AWS: &aws.Session{}, Secrets: secrets.NewResolver(nil), Remote: api.Remote{PlainHTTP: true},
		}
		return fetcher.Get(t.Context(), "oci://"+registry.Listener.Addr().String()+"/app:1")
	}

	valid := fmt.Sprintf(`{"layers":[{"mediaType":"a","digest":%q,"size":9},{"mediaType":"a.prov"}]}`, digest)
	data, err := pull(f, valid)
	require.NoError(f, err)
	require.Equal(f, content, string(data))
	for _, seed := range []string{
		valid, "", "null", `{"layers":[{}]}`, `{"layers":[{},{}]}`, strings.Replace(valid, `"size":9`, `"size":1`, 1),
		strings.Replace(valid, digest, "../../x", 1), strings.Replace(valid, digest, source.Digest(nil), 1),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, artifact string) {
		data, err := pull(t, artifact)
		if err == nil {
			require.Equal(t, content, string(data))
			var named oci.Manifest
			require.NoError(t, json.Unmarshal([]byte(artifact), &named))
			require.True(t, slices.ContainsFunc(named.Layers, func(layer oci.Descriptor) bool {
				return layer.Digest.String() == digest
			}))
			return
		}
		var permanent *problem.Error
		require.ErrorAs(t, err, &permanent)
		require.Equal(t, problem.BadInput, permanent.Kind)
	})
}
