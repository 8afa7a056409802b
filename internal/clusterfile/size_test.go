package clusterfile_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/helm"
	"github.com/eksflow/eksflow/internal/spec"
)

// noise returns random text that cannot be compressed below size.
func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

// withCharts loads a file with one local chart for each content.
func withCharts(t *testing.T, dir string, contents ...string) (spec.Cluster, error) {
	body, files := head+"releases:\n", []string{}
	for i, content := range contents {
		body += fmt.Sprintf("- {name: c%d, namespace: a, chart: c%[1]d}\n", i)
		files = append(files, fmt.Sprintf("c%d/Chart.yaml", i), chartHead, fmt.Sprintf("c%d/crds/a.yaml", i), content)
	}
	return load(t, dir, body, files...)
}

func TestChartsWithLargeRepetitiveCRDsFitInOneRequest(t *testing.T) {
	dir := t.TempDir()
	// Like real CRDs, each of which repeats the schema of a pod.
	file, err := withCharts(t, dir, strings.Repeat(noise(1, 600_000), 4), strings.Repeat(noise(2, 600_000), 2))
	require.NoError(t, err)

	// A release installed by an earlier eksflow counts as unchanged only if the chart's bytes are the same.
	sent, _, err := helm.Pack(filepath.Join(dir, "c0"))
	require.NoError(t, err)
	require.Greater(t, len(sent), spec.MaxRequest)
	received, err := asWorker(t, file).Spec.Releases[0].Content.Bytes()
	require.NoError(t, err)
	require.Equal(t, sent.Digest(), helm.Chart(received).Digest())
}

func TestRequestThatIsTooLargeNamesWhatToMove(t *testing.T) {
	_, err := withCharts(t, t.TempDir(), noise(1, 500_000), noise(2, 700_000), noise(3, 600_000), noise(4, 400_000))
	require.Error(t, err)
	require.Regexp(t, `the largest: c1 \(9\d\d kB\), c2 \(8\d\d kB\)\. `, err.Error())
	require.ErrorContains(t, err, "aws s3 cp")
}
