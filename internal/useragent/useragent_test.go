package useragent_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/useragent"
)

func TestUserAgentNamesTheStepInAValidComment(t *testing.T) {
	for step, want := range map[string]string{
		"Roll web":               "sdk (step: Roll web)",
		"a (b)\r\n\\é":           "sdk (step: a b)",
		strings.Repeat("x", 300): "sdk (step: " + strings.Repeat("x", 200) + ")",
	} {
		header := http.Header{"User-Agent": {"sdk"}}
		useragent.AppendStep(useragent.WithStep(t.Context(), step), header)
		require.Equal(t, want, header.Get("User-Agent"))
	}
}

func TestUserAgentIsUnchangedWithoutAStep(t *testing.T) {
	header := http.Header{"User-Agent": {"sdk"}}
	useragent.AppendStep(t.Context(), header)
	require.Equal(t, "sdk", header.Get("User-Agent"))
}
