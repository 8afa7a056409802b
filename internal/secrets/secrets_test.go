package secrets_test

import (
	"context"
	"encoding/base64"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
)

var errNoSuchSecret = errors.New("no such secret")

// newResolver returns a resolver over a small store, and the count of reads of each secret.
func newResolver() (*secrets.Resolver, map[string]int) {
	store := map[string]string{"ssm:/token": "hunter2", "secretsmanager:db": `{"password":"s3cret","port":5432}`}
	reads := map[string]int{}
	return secrets.NewResolver(func(_ context.Context, ref secrets.Reference) (string, error) {
		reads[ref.String()]++
		value, found := store[ref.String()]
		if !found {
			return "", errNoSuchSecret
		}
		return value, nil
	}), reads
}

func TestEachSecretIsFetchedOnceAndThenRedacted(t *testing.T) {
	resolver, reads := newResolver()
	resolved, err := resolver.ResolveTree(t.Context(), map[string]any{
		"dsn":  "app:${secretsmanager:db#password}@db:${secretsmanager:db#port}",
		"args": []any{"${ssm:/token}", "$${ssm:/token}", "${HOME}", 3},
	})
	require.NoError(t, err)
	require.Equal(t,
		map[string]any{"dsn": "app:s3cret@db:5432", "args": []any{"hunter2", "${ssm:/token}", "${HOME}", 3}}, resolved)
	require.Equal(t, map[string]int{"secretsmanager:db": 1, "ssm:/token": 1}, reads)
	require.Equal(t, "bad (hidden) and (hidden)", resolver.Redact("bad s3cret and hunter2"))
}

func TestBadReferenceFailsWithoutShowingTheSecret(t *testing.T) {
	resolver, _ := newResolver()
	for _, reference := range []string{"${secretsmanager:db#user}", "${ssm:/token#key}", "${ssm:/token"} {
		_, err := resolver.ResolveString(t.Context(), reference)
		var permanent *problem.Error
		require.ErrorAs(t, err, &permanent, reference)
		require.Equal(t, problem.BadInput, permanent.Kind)
		require.NotRegexp(t, "s3cret|hunter2", err.Error())
	}
	_, err := resolver.ResolveTree(t.Context(), []any{"${ssm:/absent}", "${ssm:/token}"})
	require.ErrorIs(t, err, errNoSuchSecret)
}

func TestSecretDataIsResolvedToBase64(t *testing.T) {
	encode := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	for _, written := range []string{"${ssm:/token}", encode("${ssm:/token}"), encode("hunter2")} {
		resolver, _ := newResolver()
		resolved, err := resolver.ResolveSecretData(t.Context(), written)
		require.NoError(t, err)
		require.Equal(t, encode("hunter2"), resolved)
		require.Equal(t, "(hidden)", resolver.Redact("hunter2"))
	}
}

func TestLiteralsInPatchesAreFound(t *testing.T) {
	for patch, want := range map[string]bool{
		`{"stringData":{"a":"hunter2"}}`:                              true,
		`{"stringData":{"a":"${ssm:/a}"},"data":{"b":null}}`:          false,
		`[{"op":"add","path":"/data/a","value":"eA=="}]`:              true,
		`[{"op":"add","path":"/stringData","value":{"a":"hunter2"}}]`: true,
		`[{"op":"add","path":"/metadata/labels/a","value":"b"}]`:      false,
		`[{"op":"remove","path":"/data/a"}]`:                          false,
	} {
		require.Equal(t, want, secrets.HasLiteralInPatch([]byte(patch)), patch)
	}
}
