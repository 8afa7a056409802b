// Package codec encrypts Temporal payloads and failure messages with AES-256-GCM.
package codec

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"google.golang.org/protobuf/proto"
)

// KeysVariable holds the keys, as ID:BASE64 pairs between commas or spaces.
// The first encrypts, and all decrypt.
const KeysVariable = "EKSFLOW_ENCRYPTION_KEYS"

const (
	encoding = "binary/encrypted"
	keyField = "encryption-key-id"
)

// ErrNoKey is a payload that none of the keys opens.
var ErrNoKey = errors.New("cannot decrypt a payload")

var keyID = regexp.MustCompile(`^[\w.-]{1,40}$`)

// Codec passes payloads through unchanged if it has no keys.
type Codec struct {
	current string
	keys    map[string]cipher.AEAD
}

// New parses the value of KeysVariable. Its errors never quote a key.
func New(keys string) (*Codec, error) {
	c := &Codec{keys: map[string]cipher.AEAD{}}
	for i, pair := range strings.Fields(strings.ReplaceAll(keys, ",", " ")) {
		id, encoded, _ := strings.Cut(pair, ":")
		key, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || len(key) != 32 || !keyID.MatchString(id) || c.keys[id] != nil {
			return nil, fmt.Errorf("%s: key %d is not ID:KEY with a new ID and 32 bytes in base64; make one with: echo \"k1:$(openssl rand -base64 32)\"", KeysVariable, i+1)
		}
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, err
		}
		if c.keys[id], err = cipher.NewGCMWithRandomNonce(block); err != nil {
			return nil, err
		}
		if i == 0 {
			c.current = id
		}
	}
	return c, nil
}

// Encrypts says whether there is a key.
func (c *Codec) Encrypts() bool { return c.current != "" }

// Encode implements converter.PayloadCodec.
func (c *Codec) Encode(payloads []*common.Payload) ([]*common.Payload, error) {
	if !c.Encrypts() {
		return payloads, nil
	}
	sealed := make([]*common.Payload, len(payloads))
	for i, payload := range payloads {
		plain, err := proto.Marshal(payload)
		if err != nil {
			return nil, err
		}
		sealed[i] = &common.Payload{
			Metadata: map[string][]byte{converter.MetadataEncoding: []byte(encoding), keyField: []byte(c.current)},
			Data:     c.keys[c.current].Seal(nil, nil, plain, []byte(c.current)),
		}
	}
	return sealed, nil
}

// Decode implements converter.PayloadCodec. A worker that lacks a key fails its
// task and not the run, which then waits for a worker that has it.
func (c *Codec) Decode(payloads []*common.Payload) ([]*common.Payload, error) {
	opened := make([]*common.Payload, len(payloads))
	for i, payload := range payloads {
		if opened[i] = payload; !isEncrypted(payload) {
			continue
		}
		id := payload.GetMetadata()[keyField]
		key := c.keys[string(id)]
		if key == nil {
			return nil, converter.NewWorkflowTaskFailureError(fmt.Errorf("%w: add the key %.40q to %s", ErrNoKey, id, KeysVariable))
		}
		plain, err := key.Open(nil, nil, payload.GetData(), id)
		if err != nil {
			return nil, converter.NewWorkflowTaskFailureError(fmt.Errorf("%w: the key %q in %s is not the one that encrypted it", ErrNoKey, id, KeysVariable))
		}
		opened[i] = &common.Payload{}
		if err := proto.Unmarshal(plain, opened[i]); err != nil {
			return nil, err
		}
	}
	return opened, nil
}

func isEncrypted(payload *common.Payload) bool {
	return string(payload.GetMetadata()[converter.MetadataEncoding]) == encoding
}

// Converters are the two that a Temporal client needs. Without the second,
// failure messages and stack traces would stay readable.
func (c *Codec) Converters() (converter.DataConverter, converter.FailureConverter) {
	data := marking{converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), c)}
	return data, temporal.NewDefaultFailureConverter(temporal.DefaultFailureConverterOptions{DataConverter: data, EncodeCommonAttributes: c.Encrypts()})
}

// marking tells an input that it arrived encrypted. That the worker has keys
// does not show it, since the temporal CLI sends plain JSON to the same worker.
type marking struct{ converter.DataConverter }

func (m marking) FromPayloads(payloads *common.Payloads, values ...any) error {
	if err := m.DataConverter.FromPayloads(payloads, values...); err != nil {
		return err
	}
	for i, payload := range payloads.GetPayloads()[:min(len(payloads.GetPayloads()), len(values))] {
		if input, ok := values[i].(interface{ MarkEncrypted() }); ok && isEncrypted(payload) {
			input.MarkEncrypted()
		}
	}
	return nil
}
