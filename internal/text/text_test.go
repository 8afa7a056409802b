package text_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/text"
)

func TestUntrustedTextIsMadeSafeToPrint(t *testing.T) {
	require.Equal(t, "a\uFFFD[2J\uFFFDb\nc\uFFFD", text.Sanitize("a\x1b[2J\rb\nc\u202e"))
	require.Equal(t, `\<b\>x\</b\> \!\[a\](http\://b)`, text.EscapeMarkdown("<b>x</b>\n\n![a](http://b)"))
	require.Equal(t, `'a; echo '\''b'\'''`, text.ShellQuote("a; echo 'b'"))
	require.Equal(t, "é...", text.Truncate("éééé", 6))
}

func TestListsAndCountsReadAsEnglish(t *testing.T) {
	require.Equal(t, "none", text.JoinFirst(nil, 2))
	require.Equal(t, "a, b", text.JoinFirst([]string{"a", "b"}, 2))
	require.Equal(t, "a, b and 1 more", text.JoinFirst([]string{"a", "b", "c"}, 2))
	require.Equal(t, "1 node", text.Count(1, "node"))
	require.Equal(t, "0 nodes", text.Count(0, "node"))
}
