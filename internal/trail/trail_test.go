package trail_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/trail"
)

func TestUserAgentNamesTheStepInAValidComment(t *testing.T) {
	for step, want := range map[string]string{
		"Roll web":               "sdk (step: Roll web)",
		"a (b)\r\n\\é":           "sdk (step: a b)",
		strings.Repeat("x", 300): "sdk (step: " + strings.Repeat("x", 200) + ")",
	} {
		header := http.Header{"User-Agent": {"sdk"}}
		trail.AppendStep(trail.WithStep(t.Context(), step), header)
		require.Equal(t, want, header.Get("User-Agent"))
	}
}

func TestUserAgentIsUnchangedWithoutAStep(t *testing.T) {
	header := http.Header{"User-Agent": {"sdk"}}
	trail.AppendStep(t.Context(), header)
	require.Equal(t, "sdk", header.Get("User-Agent"))
}
