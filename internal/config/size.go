package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// maxPackedBytes is the packed size after which no more local files are read, since the request is far too large.
const maxPackedBytes = 10 * spec.MaxRequestSize

const downloadAdvice = "For a published chart, give repo and version, or its oci address. " +
	"Put anything else in S3: aws s3 cp FILE s3://BUCKET/FILE, with FILE from helm package or kubectl kustomize; " +
	"then give that address as chart or url, with digest: sha256:HEX from sha256sum FILE"

// pack converts gzipped content for the request, and adds its size to the total.
func (l *loader) pack(gzipped []byte) api.PackedFiles {
	packed := spec.Pack(gzipped)
	l.packedBytes += len(packed)
	return packed
}

func (l *loader) isTooLarge() bool { return l.packedBytes > maxPackedBytes }

// checkSize reports a request that is too large for Temporal, and names the fewest items to remove from it.
func (l *loader) checkSize(file api.Cluster) {
	total := jsonSize(file)
	if total <= spec.MaxRequestSize {
		return
	}
	type sized struct {
		name string
		size int
	}
	var items []sized
	for _, item := range spec.Items(file) {
		items = append(items, sized{item.Item().Name, jsonSize(item)})
	}
	slices.SortStableFunc(items, func(a, b sized) int { return cmp.Compare(b.size, a.size) })
	var largest []string
	for rest := total; rest > spec.MaxRequestSize && len(largest) < len(items); {
		item := items[len(largest)]
		largest = append(largest, fmt.Sprintf("%s (%d kB)", item.name, item.size/1000))
		rest -= item.size
	}
	l.problems.Add("",
		"with its local files and values, compressed, it makes a request of %d kB, and the limit is %d kB. "+
			"Have the worker download the largest: %s. "+downloadAdvice,
		total/1000, spec.MaxRequestSize/1000, text.JoinFirst(largest, 8))
}

func jsonSize(value any) int {
	data, _ := json.Marshal(value) // It was decoded from JSON.
	return len(data)
}
