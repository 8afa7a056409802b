package codec_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"

	"github.com/eksflow/eksflow/internal/codec"
)

func key(id, fill string) string {
	return id + ":" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(fill, 32)))
}

func with(t *testing.T, keys string) converter.DataConverter {
	c, err := codec.New(keys)
	require.NoError(t, err)
	data, _ := c.Converters()
	return data
}

func TestOnlyTheRightKeyOpensAnUntouchedPayload(t *testing.T) {
	sealed, err := with(t, key("old", "a")).ToPayload("hunter2")
	require.NoError(t, err)
	require.NotContains(t, sealed.String(), "hunter2")

	var opened string
	rotated := with(t, key("new", "b")+",\n"+key("old", "a"))
	require.NoError(t, rotated.FromPayload(sealed, &opened))
	require.Equal(t, "hunter2", opened)
	for _, keys := range []string{"", key("new", "b"), key("old", "b")} {
		require.ErrorIs(t, with(t, keys).FromPayload(sealed, &opened), codec.ErrNoKey)
	}
	sealed.Data[len(sealed.Data)-1] ^= 1
	require.ErrorIs(t, rotated.FromPayload(sealed, &opened), codec.ErrNoKey)
}

func TestBadKeysAreRefusedWithoutBeingShown(t *testing.T) {
	for _, keys := range []string{"hunter2", "k1:hunter2", key("k1", "a") + " " + key("k1", "b")} {
		_, err := codec.New(keys)
		require.ErrorContains(t, err, codec.KeysVariable)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
