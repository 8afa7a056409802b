package manifest_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/deploy/manifest"
)

func TestSyntaxErrorsGiveTheFilesLineAndAFix(t *testing.T) {
	const first = "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n---\n"
	for name, test := range map[string]struct{ file, want string }{
		"fence":          {"```yaml\n" + first + "```\n", `^line 1: .*remove the Markdown fence`},
		"tab":            {first + "metadata:\n\tname: b\n", `^line 6: .*indent with spaces`},
		"no-break space": {first + "kind:\u00a0Pod\nspec: {}\n", `^line 5: .*replace the no-break space`},
		"open bracket": {
			strings.Repeat(first, 3) + "a: b\nc: [d\n", `^line 1[345]: .*check the indentation and quotes`,
		},
		"JSON":            {first + "{\n\"a\": 1,\n\"b\" 2\n}\n", `^line 7: not valid JSON`},
		"JSON lines":      {"{\"a\": 1}\n{\"b\": 2}\n{\"c\"}\n{\"d\": 4}\n", `^line 3: not valid JSON`},
		"unfinished JSON": {"{\n\"a\": 1,\n", `^line 2: not valid JSON`},
		"empty documents": {"---\n---\n---\n" + first + "---\na:\n\tb: c\n", `^line 10: .*indent with spaces`},
		"with aliases":    {first + "a: &a 1\nb: *a\nc:\n\td: e\n", `^line 8: .*indent with spaces`},
		"CR":              {strings.ReplaceAll(first+"a:\n\tb: c\n", "\n", "\r"), `^line 6: .*indent with spaces`},
		"text after ---":  {first + "a: b\n--- c: d\n", `^after line 5: .*put --- on a line of its own`},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := manifest.Split([]byte(test.file))
			require.Error(t, err)
			require.Regexp(t, test.want, err.Error())
		})
	}
}

func TestObjectsAreNeverSilentlyDropped(t *testing.T) {
	const one, two = "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n",
		"apiVersion: v1\nkind: Namespace\nmetadata: {name: b}\n"
	documents, err := manifest.Unpack([]byte(strings.ReplaceAll(one+"---\n"+two, "\n", "\r")))
	require.NoError(t, err)
	require.Len(t, documents, 2)

	for _, joined := range []string{one + "\n" + two, one + "...\n" + two} {
		_, err = manifest.Unpack([]byte(joined))
		require.ErrorContains(t, err, "line 6: this is the document's second kind")
	}
}

func TestPackedObjectsThatLookLikeAliasesAreUnpacked(t *testing.T) {
	documents := []json.RawMessage{[]byte(`{"code":"f(&x)"}`), []byte(`{"code":"*x"}`), []byte(`{"code":"x"}`)}
	packed, err := manifest.Pack(documents)
	require.NoError(t, err)
	unpacked, err := manifest.Unpack(packed)
	require.NoError(t, err)
	require.Equal(t, documents, unpacked)

	_, err = manifest.Unpack(packed[:len(packed)/2])
	require.ErrorContains(t, err, "unexpected EOF")
}

func TestEachDocumentMayBeJSONOrYAML(t *testing.T) {
	documents, err := manifest.Split(
		[]byte("{a: 1}\n---\n{\"b\": 2}\n{\"c\": 3}\n---\n{\"d\": 4}\n# comment\n---\ne: 5\n...\n---\n"))
	require.NoError(t, err)
	all, err := json.Marshal(documents)
	require.NoError(t, err)
	require.JSONEq(t, `[{"a":1},{"b":2},{"c":3},{"d":4},{"e":5}]`, string(all))
}

func TestArchiveErrorNamesTheFileAndLine(t *testing.T) {
	_, err := manifest.Unpack(archive(t, "a.yaml", stream, "b.yaml", "a:\n\tb: c\n"))
	require.ErrorContains(t, err, "b.yaml: line 2: not valid YAML")
}
