package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/release"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestOnlyTheLastAndTheDeployedRevisionAreRead(t *testing.T) {
	for name, test := range map[string]struct {
		history []release.Status
		want    []int
	}{
		"only the last is read": {
			[]release.Status{"superseded", "superseded", "deployed"}, []int{3},
		},
		"a failed upgrade leaves the deployed one": {
			[]release.Status{"superseded", "deployed", "failed", "failed"}, []int{4, 2},
		},
		"a pending upgrade leaves the deployed one": {[]release.Status{"deployed", "pending-upgrade"}, []int{2, 1}},
		"a failed install is read":                  {[]release.Status{"failed"}, []int{1}},
		"kept history is not a release":             {[]release.Status{"superseded", "uninstalled"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			// A release of the same name in another namespace is another release.
			revisions := []StoredRevision{
				{Namespace: "other", Name: "web", Revision: 9, status: release.StatusUninstalled},
			}
			for i, status := range test.history {
				revisions = append(revisions, StoredRevision{
					Namespace: "shop", Name: "web", Revision: i + 1, status: status,
				})
			}
			var got []int
			for _, stored := range currentRevisions(revisions) {
				got = append(got, stored.Revision)
			}
			require.Equal(t, test.want, got)
		})
	}
}

func TestStoredRevisionListsObjectsOfAnAPIVersion(t *testing.T) {
	const old = "batch/v1beta1"
	document := func(apiVersion, name string) string {
		return fmt.Sprintf("---\n# Source: not %s\napiVersion: %q\nkind: CronJob\nmetadata:\n  name: %s\n", old,
			apiVersion, name)
	}
	plain := func(r release.Release) []byte {
		data, err := json.Marshal(r)
		require.NoError(t, err)
		return data
	}
	zipped := func(data []byte) []byte {
		var out bytes.Buffer
		w := gzip.NewWriter(&out)
		_, _ = w.Write(data)
		require.NoError(t, w.Close())
		return out.Bytes()
	}
	whole := plain(release.Release{
		Manifest: document("batch/v1", "new") + document(old, "a") +
			"---\n{apiVersion: v1, kind: List, items: [{apiVersion: batch/v1beta1, kind: CronJob, metadata: " +
			"{name: b}}]}",
		Hooks: []*release.Hook{{Manifest: document(old, "c")}},
	})
	var found []api.ObjectRef
	for _, name := range []string{"a", "b", "c"} {
		found = append(found, api.ObjectRef{APIVersion: old, Kind: "CronJob", Name: name})
	}
	for name, test := range map[string]struct {
		record []byte
		want   []api.ObjectRef
		err    error
	}{
		"manifest, lists and hooks": {record: zipped(whole), want: found},
		"not compressed":            {record: whole, want: found},
		"empty":                     {err: errBadRecord},
		"cut short":                 {record: zipped(whole)[:40], err: errBadRecord},
		"not JSON":                  {record: zipped([]byte("hunter2")), err: errBadRecord},
		"endless anchors": {
			record: plain(release.Release{Manifest: old + ": &a [*a]"}), err: strict.ErrAnchors,
		},
		"not YAML": {
			record: plain(release.Release{Manifest: old + ": [hunter2"}), err: errBadManifest,
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := StoredRevision{record: base64.StdEncoding.AppendEncode(nil, test.record)}.Read([]string{old})
			require.Equal(t, test.err, err)
			require.Equal(t, test.want, got.Objects)
		})
	}
}
