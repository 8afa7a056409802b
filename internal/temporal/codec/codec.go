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

// KeysVariable is the environment variable that holds the keys, as ID:BASE64 pairs separated by commas or spaces. The
// first key encrypts, and all of them decrypt.
const KeysVariable = "EKSFLOW_ENCRYPTION_KEYS"

const (
	encryptedEncoding = "binary/encrypted"
	keyIDField        = "encryption-key-id"
)

// ErrNoKey is wrapped by the error for a payload that none of the keys can decrypt.
var ErrNoKey = errors.New("cannot decrypt a payload")

var keyIDPattern = regexp.MustCompile(`^[\w.-]{1,40}$`)

// Codec is a Temporal payload codec. With no keys, it passes payloads through unchanged.
type Codec struct {
	currentKeyID string
	keys         map[string]cipher.AEAD
}

// New parses the value of KeysVariable. Its errors never quote a key.
func New(keys string) (*Codec, error) {
	c := &Codec{keys: map[string]cipher.AEAD{}}
	for i, pair := range strings.Fields(strings.ReplaceAll(keys, ",", " ")) {
		id, encoded, _ := strings.Cut(pair, ":")
		key, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || len(key) != 32 || !keyIDPattern.MatchString(id) || c.keys[id] != nil {
			return nil, fmt.Errorf("%s: key %d is not ID:KEY with a new ID and 32 bytes in base64; make one with: "+
				"echo \"k1:$(openssl rand -base64 32)\"", KeysVariable, i+1)
		}
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, err
		}
		if c.keys[id], err = cipher.NewGCMWithRandomNonce(block); err != nil {
			return nil, err
		}
		if i == 0 {
			c.currentKeyID = id
		}
	}
	return c, nil
}

// Encrypts reports whether the codec has a key.
func (c *Codec) Encrypts() bool { return c.currentKeyID != "" }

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
			Metadata: map[string][]byte{
				converter.MetadataEncoding: []byte(encryptedEncoding), keyIDField: []byte(c.currentKeyID),
			},
			Data: c.keys[c.currentKeyID].Seal(nil, nil, plain, []byte(c.currentKeyID)),
		}
	}
	return sealed, nil
}

// Decode implements converter.PayloadCodec. A missing key fails the workflow task and not the run, so the run waits
// for a worker that has the key.
func (c *Codec) Decode(payloads []*common.Payload) ([]*common.Payload, error) {
	opened := make([]*common.Payload, len(payloads))
	for i, payload := range payloads {
		if !isEncrypted(payload) {
			opened[i] = payload
			continue
		}
		id := payload.GetMetadata()[keyIDField]
		key := c.keys[string(id)]
		if key == nil {
			return nil, converter.NewWorkflowTaskFailureError(fmt.Errorf("%w: add the key %.40q to %s", ErrNoKey, id,
				KeysVariable))
		}
		plain, err := key.Open(nil, nil, payload.GetData(), id)
		if err != nil {
			return nil, converter.NewWorkflowTaskFailureError(
				fmt.Errorf("%w: the key %q in %s is not the one that encrypted it", ErrNoKey, id, KeysVariable))
		}
		opened[i] = &common.Payload{}
		if err := proto.Unmarshal(plain, opened[i]); err != nil {
			return nil, err
		}
	}
	return opened, nil
}

func isEncrypted(payload *common.Payload) bool {
	return string(payload.GetMetadata()[converter.MetadataEncoding]) == encryptedEncoding
}

// Converters returns the data and failure converters for a Temporal client. Without the second, failure messages and
// stack traces would not be encrypted.
func (c *Codec) Converters() (converter.DataConverter, converter.FailureConverter) {
	data := markingConverter{converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), c)}
	return data, temporal.NewDefaultFailureConverter(temporal.DefaultFailureConverterOptions{
		DataConverter: data, EncodeCommonAttributes: c.Encrypts(),
	})
}

// markingConverter calls MarkEncrypted on each input that arrived encrypted. Having keys is no proof of that, since the
// temporal CLI can send plain JSON to the same worker.
type markingConverter struct{ converter.DataConverter }

func (m markingConverter) FromPayloads(payloads *common.Payloads, values ...any) error {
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
