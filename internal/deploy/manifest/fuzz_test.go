package manifest_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/deploy/manifest"
)

const stream = `apiVersion: v1
kind: Secret
metadata: {name: a, labels: {b: "1"}}
stringData: {password: "${ssm:/a}"}
---
{"apiVersion": "v1", "kind": "List",
  "items": [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "b"}, "spec": {"n": 1.5}}]}
`

// archive returns a gzipped tar archive, given pairs of file name and content.
func archive(t require.TestingT, files ...string) []byte {
	var out bytes.Buffer
	zip := gzip.NewWriter(&out)
	entries := tar.NewWriter(zip)
	for i := 0; i < len(files); i += 2 {
		require.NoError(t, entries.WriteHeader(&tar.Header{Name: files[i], Size: int64(len(files[i+1]))}))
		_, err := entries.Write([]byte(files[i+1]))
		require.NoError(t, err)
	}
	require.NoError(t, entries.Close())
	require.NoError(t, zip.Close())
	return out.Bytes()
}

func FuzzManifests(f *testing.F) {
	plain, err := gzip.NewReader(bytes.NewReader(archive(f, "a.yaml", stream)))
	require.NoError(f, err)
	uncompressed, err := manifest.ReadAll(plain)
	require.NoError(f, err)
	for _, seed := range [][]byte{
		[]byte(stream), []byte(`{"items":[null, 1]}`), []byte("a: &a [*a]"), []byte("{} {}"), uncompressed,
		archive(f, "a.yaml", stream, "README", "text"),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		documents, err := manifest.Unpack(data)
		if err != nil {
			return
		}
		objects, err := manifest.Objects(documents)
		if err != nil {
			return
		}
		// What the starter accepts, the worker must read as the same objects.
		packed, err := manifest.Pack(documents)
		require.NoError(t, err)
		unpacked, err := manifest.Unpack(packed)
		require.NoError(t, err)
		received, err := manifest.Objects(unpacked)
		require.NoError(t, err)
		require.Len(t, received, len(objects))
		for i, object := range objects {
			want, err := json.Marshal(object.Object)
			require.NoError(t, err)
			got, err := json.Marshal(received[i].Object)
			require.NoError(t, err)
			require.JSONEq(t, string(want), string(got))
		}
	})
}

func TestMacOSAttributeFilesInAnArchiveAreSkipped(t *testing.T) {
	documents, err := manifest.Unpack(archive(t, "k8s/._a.yaml",
		"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X\xb0", "k8s/a.yaml", stream))
	require.NoError(t, err)
	require.Len(t, documents, 2)
}
