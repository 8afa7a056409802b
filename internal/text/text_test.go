package text_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/text"
)

func TestForeignWordsStayWords(t *testing.T) {
	require.Equal(t, "a\uFFFD[2J\uFFFDb\nc\uFFFD", text.Plain("a\x1b[2J\rb\nc\u202e"))
	require.Equal(t, `\<b\>x\</b\> \!\[a\](http\://b)`, text.Markdown("<b>x</b>\n\n![a](http://b)"))
	require.Equal(t, `'a; echo '\''b'\'''`, text.ShellWord("a; echo 'b'"))
	require.Equal(t, "é...", text.Clip("éééé", 6))
}
