package manifest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/manifest"
)

func TestSyntaxErrorsGiveTheFilesLineAndAFix(t *testing.T) {
	const first = "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n---\n"
	for name, test := range map[string]struct{ file, want string }{
		"fence":          {"```yaml\n" + first + "```\n", `^line 1: .*remove the Markdown fence`},
		"tab":            {first + "metadata:\n\tname: b\n", `^line 6: .*indent with spaces`},
		"no-break space": {first + "kind:\u00a0Pod\nspec: {}\n", `^line 5: .*replace the no-break space`},
		"open bracket":   {strings.Repeat(first, 3) + "a: b\nc: [d\n", `^line 1[345]: .*check the indentation and quotes`},
		"JSON":           {`{"a": 1} {"b": 2} {"c"}`, `^document 3: `},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := manifest.Split([]byte(test.file))
			require.Error(t, err)
			require.Regexp(t, test.want, err.Error())
		})
	}
}

func TestNoObjectOfAFileIsLostInSilence(t *testing.T) {
	const one, two = "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n", "apiVersion: v1\nkind: Namespace\nmetadata: {name: b}\n"
	documents, err := manifest.Unpack([]byte(strings.ReplaceAll(one+"---\n"+two, "\n", "\r")))
	require.NoError(t, err)
	require.Len(t, documents, 2)

	for _, joined := range []string{one + "\n" + two, one + "...\n" + two} {
		_, err = manifest.Unpack([]byte(joined))
		require.ErrorContains(t, err, "line 6: this is the document's second kind")
	}
}
