package config_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/workflows/api"
)

// randomText returns random text that cannot be compressed below size.
func randomText(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

// loadWithCharts loads a file with one local chart for each content.
func loadWithCharts(t *testing.T, dir string, contents ...string) (api.Cluster, error) {
	body := head + "releases:\n"
	var files []string
	for i, content := range contents {
		body += fmt.Sprintf("- {name: c%d, namespace: a, chart: c%[1]d}\n", i)
		files = append(files, fmt.Sprintf("c%d/Chart.yaml", i), chartHead, fmt.Sprintf("c%d/crds/a.yaml", i), content)
	}
	return load(t, dir, body, files...)
}

func TestChartWithLargeRepetitiveCRDsFitsInOneRequest(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// Like real CRDs, each of which repeats the schema of a pod, at a distance that gzip cannot see.
	const schemaSize = 50_000
	file, err := loadWithCharts(t, dir, strings.Repeat(randomText(1, schemaSize), spec.MaxRequestSize/schemaSize+1))
	require.NoError(t, err)

	// A release installed by an earlier eksflow counts as unchanged only if the chart's bytes are the same.
	sent, _, err := helm.Pack(filepath.Join(dir, "c0"))
	require.NoError(t, err)
	require.Greater(t, len(sent), spec.MaxRequestSize)
	received, err := spec.Unpack(sendToWorker(t, file).Value.Spec.Releases[0].Content)
	require.NoError(t, err)
	require.Equal(t, sent.Digest(), helm.Chart(received).Digest())
}

func TestRequestThatIsTooLargeNamesWhatToMove(t *testing.T) {
	t.Parallel()
	_, err := loadWithCharts(t, t.TempDir(), randomText(1, 500_000), randomText(2, 700_000), randomText(3, 600_000),
		randomText(4, 400_000))
	require.Error(t, err)
	require.Regexp(t, `the largest: c1 \(9\d\d kB\), c2 \(8\d\d kB\)\. `, err.Error())
	require.ErrorContains(t, err, "aws s3 cp")
}
