package codec_test

import (
	"bytes"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"

	"github.com/eksflow/eksflow/internal/temporal/codec"
)

var testKey = base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{7}, 32))

func FuzzKeys(f *testing.F) {
	for _, seed := range []string{
		"", "a:" + testKey, "a:" + testKey + ", b:" + testKey + "\n", "a:" + testKey + " a:" + testKey, testKey, ":,",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, keys string) {
		c, err := codec.New(keys)
		if err != nil {
			require.NotContains(t, err.Error(), testKey[:8])
			return
		}
		require.Equal(t, strings.Contains(keys, ":"), c.Encrypts(), "a key that was given must never be ignored")
	})
}

func FuzzPayloads(f *testing.F) {
	c, err := codec.New("a:" + testKey)
	require.NoError(f, err)
	f.Add([]byte(`{"name":"shop"}`), uint(0))
	f.Add([]byte{}, uint(27))
	f.Fuzz(func(t *testing.T, data []byte, at uint) {
		sealed, err := c.Encode([]*common.Payload{{Data: data}})
		require.NoError(t, err)
		opened, err := c.Decode(sealed)
		require.NoError(t, err)
		require.Equal(t, string(data), string(opened[0].GetData()))

		whole := sealed[0].GetData()
		at %= uint(len(whole))
		whole[at]++
		for _, damaged := range [][]byte{whole, whole[:at], data} {
			_, err = c.Decode([]*common.Payload{{Metadata: sealed[0].GetMetadata(), Data: damaged}})
			require.ErrorContains(t, err, codec.ErrNoKey.Error())
		}
	})
}
