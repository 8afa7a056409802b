package text_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/text"
)

func TestUntrustedTextIsMadeSafeToPrint(t *testing.T) {
	require.Equal(t, "a\uFFFD[2J\uFFFDb\nc\uFFFD", text.Plain("a\x1b[2J\rb\nc\u202e"))
	require.Equal(t, `\<b\>x\</b\> \!\[a\](http\://b)`, text.Markdown("<b>x</b>\n\n![a](http://b)"))
	require.Equal(t, `'a; echo '\''b'\'''`, text.ShellWord("a; echo 'b'"))
	require.Equal(t, "é...", text.Clip("éééé", 6))
}

func TestListsAndCountsReadAsEnglish(t *testing.T) {
	require.Equal(t, "none", text.Some(nil, 2))
	require.Equal(t, "a, b", text.Some([]string{"a", "b"}, 2))
	require.Equal(t, "a, b and 1 more", text.Some([]string{"a", "b", "c"}, 2))
	require.Equal(t, "1 node", text.Count(1, "node"))
	require.Equal(t, "0 nodes", text.Count(0, "node"))
}
