package codec_test

import (
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"

	"github.com/eksflow/eksflow/internal/temporal/codec"
)

func key(id, fill string) string {
	return id + ":" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(fill, 32)))
}

func newConverter(t *testing.T, keys string) converter.DataConverter {
	c, err := codec.New(keys)
	require.NoError(t, err)
	data, _ := c.Converters()
	return data
}

func TestDecryptionNeedsTheRightKeyAndAnUnchangedPayload(t *testing.T) {
	sealed, err := newConverter(t, key("old", "a")).ToPayload("hunter2")
	require.NoError(t, err)
	require.NotContains(t, sealed.String(), "hunter2")

	var opened string
	rotated := newConverter(t, key("new", "b")+",\n"+key("old", "a"))
	require.NoError(t, rotated.FromPayload(sealed, &opened))
	require.Equal(t, "hunter2", opened)
	for _, keys := range []string{"", key("new", "b"), key("old", "b")} {
		require.ErrorIs(t, newConverter(t, keys).FromPayload(sealed, &opened), codec.ErrNoKey)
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

type input struct{ encrypted bool }

func (i *input) MarkEncrypted() { i.encrypted = true }

func TestInputIsMarkedOnlyIfItArrivedEncrypted(t *testing.T) {
	for senderKeys, want := range map[string]bool{"": false, key("k1", "a"): true} {
		payloads, err := newConverter(t, senderKeys).ToPayloads(input{})
		require.NoError(t, err)
		var received input
		require.NoError(t, newConverter(t, key("k1", "a")).FromPayloads(payloads, &received))
		require.Equal(t, want, received.encrypted)
	}
}

func TestFailureMessagesAreEncrypted(t *testing.T) {
	c, err := codec.New(key("k1", "a"))
	require.NoError(t, err)
	_, failures := c.Converters()
	failure := failures.ErrorToFailure(errors.New("hunter2"))
	require.NotContains(t, failure.String(), "hunter2")
	require.ErrorContains(t, failures.FailureToError(failure), "hunter2")
}
