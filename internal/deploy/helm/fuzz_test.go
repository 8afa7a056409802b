package helm

import (
	"encoding/base64"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzStoredRelease(f *testing.F) {
	f.Add("apiVersion: policy/v1beta1\nkind: PodDisruptionBudget\nmetadata: {name: a}\n---\n{kind: List, items: " +
		"[{apiVersion: policy/v1beta1}]}")
	f.Add(`{"manifest": "a: b", "hooks": [null]}`)
	f.Add("\x1f\x8b\x08")
	f.Fuzz(func(t *testing.T, text string) {
		const removed = "policy/v1beta1"
		wrapped, err := json.Marshal(map[string]string{"manifest": text})
		require.NoError(t, err)
		for _, record := range [][]byte{[]byte(text), wrapped} {
			contents, err := StoredRevision{
				record: base64.StdEncoding.AppendEncode(nil, record),
			}.Read([]string{removed})
			if err != nil {
				require.Less(t, len(err.Error()), 200, "a record may hold secrets, so no error quotes it")
			}
			for _, object := range contents.Objects {
				require.Equal(t, removed, object.APIVersion)
			}
		}
	})
}

func FuzzRepositoryIndex(f *testing.F) {
	f.Add([]byte("entries:\n  web:\n    - {name: web, version: 1.0.0, digest: ab, urls: [web.tgz]}\n    - ~\n" +
		"    - {}\n    - {version: x}\n"))
	f.Fuzz(func(t *testing.T, index []byte) {
		address, digest, err := FindInIndex(index, "https://charts.example.com", "web", "1.0.0")
		if err == nil {
			require.NotEmpty(t, address)
			require.Regexp(t, `^(sha256:|$)`, digest)
		}
	})
}
