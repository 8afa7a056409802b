package inventory

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/workflows/api"
)

// recordedConfigMaps returns the ConfigMaps that earlier releases of eksflow wrote.
func recordedConfigMaps(t require.TestingT) (objects []*corev1.ConfigMap) {
	files, err := filepath.Glob("testdata/recorded/*/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		object := &corev1.ConfigMap{}
		require.NoError(t, json.Unmarshal(data, object))
		objects = append(objects, object)
	}
	return objects
}

func TestRecordsOfEarlierReleasesDecodeAndKeepTheirIDs(t *testing.T) {
	var ids []string
	for _, object := range recordedConfigMaps(t) {
		record, err := decode(object)
		require.NoError(t, err)
		require.Equal(t, object.Name, configMapName(record.ID))
		require.Contains(t, object.Labels, recordLabel)
		require.JSONEq(t, object.Data[dataKey], encode(record), "a field was lost or renamed")
		ids = append(ids, record.ID)

		// An item whose ID changed would be seen as dropped, and pruned.
		var item spec.AnyItem
		switch {
		case record.ID == AWSAuthID:
			require.NotEmpty(t, record.Mappings)
			continue
		case record.Patch != nil:
			item.Patch = &api.Patch{Target: record.Patch.Target}
			item.Patch.Name = record.Name
		case record.Release != nil:
			item.Release = &api.Release{Namespace: record.Release.Namespace}
			item.Release.Name = record.Name
		default:
			item.Manifest = &api.Manifest{}
			item.Manifest.Name = record.Name
		}
		require.Equal(t, record.ID, IDOf(item))
	}
	require.Subset(t, ids, []string{AWSAuthID, "manifest.base", "release.shop.web"})
}

func FuzzRecord(f *testing.F) {
	for _, object := range recordedConfigMaps(f) {
		f.Add(object.Data[dataKey])
	}
	f.Add(`{"format":2,"id":"a"}`)
	f.Fuzz(func(t *testing.T, text string) {
		record, err := decode(&corev1.ConfigMap{Data: map[string]string{dataKey: text}})
		if err != nil {
			require.Regexp(t, "is damaged|newer eksflow", err.Error())
			return
		}
		require.NotEmpty(t, record.Summary().RemovalTitle)
		again, err := decode(&corev1.ConfigMap{Data: map[string]string{dataKey: encode(record)}})
		require.NoError(t, err)
		require.True(t, IsUpToDate(record, again))
	})
}

func TestRemovalTitleSaysWhenOnlyTheRecordIsDropped(t *testing.T) {
	target := api.ObjectRef{APIVersion: "v1", Kind: "ConfigMap", Namespace: "shop", Name: "settings"}
	for title, record := range map[string]Record{
		"Drop release shop/web from the inventory only; it was adopted, so it stays installed": {
			Release: &Release{Namespace: "shop", Name: "web", Adopted: true},
		},
		"Drop patch tune from the inventory only; it has no restore, so ConfigMap shop/settings stays patched": {
			Name: "tune", Patch: &Patch{Target: target},
		},
		"Uninstall release shop/web": {Release: &Release{Namespace: "shop", Name: "web"}},
		"Restore ConfigMap shop/settings from patch tune": {
			Name: "tune", Patch: &Patch{Target: target, Restore: json.RawMessage(`{"data":null}`)},
		},
		"Delete the objects that manifest base created": {Name: "base"},
	} {
		summary := record.Summary()
		require.Equal(t, title, summary.RemovalTitle)
		require.Equal(t, strings.HasPrefix(title, "Drop "), summary.InventoryOnly, title)
	}
}

func TestRecordIsUpToDateWhateverTheOrderOfItsObjects(t *testing.T) {
	a := api.ObjectRef{Kind: "ConfigMap", Name: "a"}
	b := api.ObjectRef{Kind: "ConfigMap", Name: "b"}
	stored := Record{Format: Format, Objects: []api.ObjectRef{a, b}}
	require.True(t, IsUpToDate(stored, Record{Objects: []api.ObjectRef{b, a}}))
	require.False(t, IsUpToDate(stored, Record{Objects: []api.ObjectRef{a}}))
	require.False(t, IsUpToDate(Record{}, Record{}), "a record that was never stored")
}
