package secrets_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/secrets/redact"
)

func FuzzReferences(f *testing.F) {
	for _, seed := range []string{
		"a ${ssm:/a/b} ${secretsmanager:db#key}", "$${ssm:a}", "${ssm:}", "${ssm:a", "${HOME}", "${ssm:a}${ssm:b}",
		"${ssm:a#${ssm:b}}", "$$${ssm:a}", "$${ssm:a#${ssm:}", "${$${ssm:a}ssm:",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		fetched := 0
		resolver := secrets.NewResolver(func(_ context.Context, ref secrets.Reference) (string, error) {
			fetched++
			require.Contains(t, text, "${"+ref.String())
			return `{"key":"value"}`, nil
		})
		resolved, err := resolver.ResolveString(t.Context(), text)
		switch {
		case secrets.ValidateReferences(text) != nil:
			require.True(t, secrets.HasReference(text), "plain text has nothing to be broken")
			require.Error(t, err)
			require.Zero(t, fetched)
		case !secrets.HasReference(text):
			require.NoError(t, err)
			require.Zero(t, fetched)
			require.Equal(t, strings.ReplaceAll(text, "$", ""), strings.ReplaceAll(resolved, "$", ""),
				"only escapes may change")
		default:
			require.NotZero(t, fetched,
				"what passes for a reference, and so is not refused as a literal secret, must be one")
		}
	})
}

func FuzzRedact(f *testing.F) {
	f.Add("hunter2", "error: ")
	f.Add("line one\r\nline \"two\"<", "x")
	f.Add("  pässword ", `Invalid value: "`)
	f.Fuzz(func(t *testing.T, secret, before string) {
		resolver := secrets.NewResolver(nil)
		resolver.Remember(secret)
		core := strings.TrimSpace(secret)
		if len(core) < 4 {
			return
		}
		message := fmt.Sprintf("%s%s %q %s", before, secret, secret, base64.StdEncoding.EncodeToString([]byte(secret)))
		for piece := range strings.SplitSeq(resolver.Redact(message), redact.Hidden) {
			require.NotContains(t, piece, core)
		}
	})
}

func FuzzLiterals(f *testing.F) {
	f.Add("hunter2", []byte(`[{"op":"add","path":"/data/a","value":"eA=="}]`))
	f.Add("${ssm:/a}", []byte(`{"kind":"List","items":[{"kind":"Secret","data":{"a":1}}]}`))
	f.Add("$${ssm:/a}", []byte(`{"data":null}`))
	f.Fuzz(func(t *testing.T, value string, document []byte) {
		if secrets.HasLiteralInObject(document) || secrets.HasLiteralInPatch(document) {
			require.True(t, json.Valid(document))
		}
		if value == "" || !utf8.ValidString(value) {
			return
		}
		secret := fmt.Sprintf(`{"kind":"Secret","data":{"a":%q}}`, base64.StdEncoding.EncodeToString([]byte(value)))
		require.Equal(t, !secrets.HasReference(value), secrets.HasLiteralInObject([]byte(secret)))
		require.Equal(t, !secrets.HasReference(value),
			secrets.HasLiteralInObject([]byte(`{"kind":"List","items":[`+secret+`]}`)))
	})
}
