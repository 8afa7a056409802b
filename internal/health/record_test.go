package health

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestRecordedBaselinesStillOpen(t *testing.T) {
	files, err := filepath.Glob("testdata/recorded/*/baseline.json")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		var stored corev1.ConfigMap
		require.NoError(t, json.Unmarshal(data, &stored))
		record, err := decodeRecord(&stored)
		require.NoError(t, err)
		require.True(t, record.Open)

		unzipped, err := gzip.NewReader(bytes.NewReader(stored.BinaryData[recordKey]))
		require.NoError(t, err)
		written, err := io.ReadAll(unzipped)
		require.NoError(t, err)
		again, err := json.Marshal(record)
		require.NoError(t, err)
		require.JSONEq(t, string(written), string(again), "a field was lost or renamed")
	}
}

func TestDamagedBaselineIsAnError(t *testing.T) {
	_, err := decodeRecord(&corev1.ConfigMap{BinaryData: map[string][]byte{recordKey: []byte("edited")}})
	require.ErrorContains(t, err, "is damaged")
}
