package spec

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/eksflow/eksflow/workflows/api"
)

// minRepackSize is the size from which zstd is worth its time. A chart's CRDs repeat themselves at distances that gzip
// cannot see, so zstd about halves a large chart.
const minRepackSize = 16 << 10

var zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}

var zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression), zstd.WithEncoderConcurrency(1))
})

// Pack encodes gzipped data for a request.
func Pack(gzipped []byte) api.PackedFiles {
	if len(gzipped) >= minRepackSize {
		if smaller, err := repack(gzipped); err == nil { // Otherwise it is sent as it is.
			gzipped = smaller
		}
	}
	return api.PackedFiles(base64.StdEncoding.EncodeToString(gzipped))
}

func repack(gzipped []byte) ([]byte, error) {
	zip, err := gzip.NewReader(bytes.NewReader(gzipped))
	if err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(zip)
	if err != nil {
		return nil, err
	}
	encoder, err := zstdEncoder()
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(plain, nil), nil
}

// Unpack returns exactly the bytes that Pack was given. Helm revisions record their digest, so they must not differ.
func Unpack(p api.PackedFiles) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(string(p))
	if err != nil || !bytes.HasPrefix(data, zstdMagic) {
		return data, err
	}
	// An archive's headers come on top of the limit for its files.
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(2*MaxItemSize))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	plain, err := decoder.DecodeAll(data, nil)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	zip := gzip.NewWriter(&out)
	_, err = zip.Write(plain)
	err = errors.Join(err, zip.Close())
	return out.Bytes(), err
}
