package deploy

import (
	"cmp"
	"context"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/problem"
)

// downloadChart returns the chart archive, from the request itself, a chart repository or a URL.
func (r *releaseItem) downloadChart(ctx context.Context) ([]byte, error) {
	fetcher := r.fetcher(r.Remote)
	address := r.Chart
	switch {
	case r.IsLocal():
		data, err := spec.Unpack(r.Content)
		if err != nil {
			return nil, problem.New(problem.BadInput, "release %s: its content is not base64", r.Name)
		}
		return data, nil
	case r.Repo != "":
		index, err := fetcher.Index(ctx, r.Repo)
		if err != nil {
			return nil, err
		}
		var indexDigest string
		address, indexDigest, err = helm.FindInIndex(index, r.Repo, r.Chart, r.Version)
		if err != nil {
			return nil, err
		}
		fetcher.Digest = cmp.Or(fetcher.Digest, indexDigest)
		if !helm.SameOrigin(address, r.Repo) {
			// The credentials are for the repository alone.
			fetcher.Username = ""
			fetcher.Password = ""
		}
		if !strings.HasPrefix(address, "http") && !strings.HasPrefix(address, "oci://") {
			return nil, problem.New(problem.BadInput,
				"%s lists chart %s at %s, which is not a web address", r.Repo, r.Chart, address)
		}
		if strings.HasPrefix(address, "oci://") {
			fetcher.Digest = "" // The index has the archive's digest, not the artifact's.
		}
	case strings.HasPrefix(address, "oci://") && r.Version != "":
		address += ":" + strings.ReplaceAll(r.Version, "+", "_") // A tag cannot hold a plus.
	}
	return fetcher.Get(ctx, address)
}
