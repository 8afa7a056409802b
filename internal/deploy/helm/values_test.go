package helm

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestValuesMergeMapsAndReplaceEverythingElse(t *testing.T) {
	base := Values{"image": Values{"tag": "1", "name": "web"}, "args": []any{"a"}, "limits": Values{"cpu": "1"}}
	merged := MergeValues(base, Values{"image": Values{"tag": "2"}, "args": []any{"b"}, "limits": nil})
	require.Equal(t, Values{"image": Values{"tag": "2", "name": "web"}, "args": []any{"b"}, "limits": nil}, merged)
	require.Equal(t, Values{"tag": "1", "name": "web"}, base["image"], "the base is not modified")
}

func TestMissingValuesAreListedByPath(t *testing.T) {
	stored := Values{"image": Values{"tag": "1", "name": "web"}, "db": Values{"host": "a"}, "unset": "x"}
	require.Equal(t, []string{"db.host", "image.name"}, MissingValues(stored, Values{
		"image": Values{"tag": "2"}, "unset": nil,
	}))
}

func TestNullValueDiffersFromAnAbsentOne(t *testing.T) {
	require.True(t, EqualValues(nil, Values{}))
	require.False(t, EqualValues(Values{"limits": nil}, Values{}))
}
