// Package source downloads manifests and charts on the worker. It keeps nothing on disk.
package source

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/deploy/manifest"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/workflows/api"
)

// maxIndexSize limits a chart repository's index, which lists every version of every chart.
const maxIndexSize = 100 << 20

var httpClient = &http.Client{Timeout: 2 * time.Minute, CheckRedirect: checkRedirect}

// checkRedirect limits redirects and drops the Referer header, which would leak a signed query to the next host.
func checkRedirect(next *http.Request, via []*http.Request) error {
	const maxRedirects = 10
	if len(via) >= maxRedirects {
		return fmt.Errorf("stopped after %d redirects", maxRedirects)
	}
	next.Header.Del("Referer")
	return nil
}

// Fetcher downloads with one item's credentials.
type Fetcher struct {
	AWS     *aws.Session
	Secrets *secrets.Resolver
	api.Remote
}

// Digest returns the SHA-256 digest of data, as sha256:HEX.
func Digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// Get downloads an http, https, s3 or oci URL, and verifies the digest if there is one.
func (f Fetcher) Get(ctx context.Context, address string) ([]byte, error) {
	scheme, rest, _ := strings.Cut(address, "://")
	if scheme == "oci" {
		return f.pullOCI(ctx, rest)
	}
	var body io.ReadCloser
	var err error
	if bucket, key, _ := strings.Cut(rest, "/"); scheme == "s3" {
		body, err = f.AWS.OpenS3Object(ctx, bucket, key)
	} else {
		body, err = f.httpGet(ctx, address)
	}
	if err != nil {
		return nil, err
	}
	data, err := readBody(address, body)
	if err == nil && f.Digest != "" && Digest(data) != f.Digest {
		return nil, problem.New(problem.BadInput,
			"%s has the digest %s, not %s; if you trust the new content, update the digest", address,
			Digest(data), f.Digest)
	}
	return data, err
}

// Index downloads a chart repository's index.
func (f Fetcher) Index(ctx context.Context, repo string) ([]byte, error) {
	base, _, _ := strings.Cut(repo, "?")
	body, err := f.httpGet(ctx, strings.TrimSuffix(base, "/")+"/index.yaml"+repo[len(base):])
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxIndexSize+1))
	if len(data) > maxIndexSize {
		return nil, problem.New(problem.BadInput,
			"the index of %s is larger than the limit of %d MiB; give the chart's own address and digest", repo,
			maxIndexSize>>20)
	}
	return data, err
}

func readBody(address string, body io.ReadCloser) ([]byte, error) {
	defer body.Close()
	data, err := manifest.ReadAll(body)
	if errors.Is(err, manifest.ErrTooLarge) {
		return nil, problem.New(problem.BadInput, "%s: %v", address, err)
	}
	return data, err
}

func (f Fetcher) httpGet(ctx context.Context, address string) (io.ReadCloser, error) {
	resolved, err := f.Secrets.ResolveString(ctx, address)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, resolved, nil)
	if err != nil {
		return nil, problem.New(problem.BadInput, "%s is not a valid address; escape its special characters", address)
	}
	username, password, err := f.resolveCredentials(ctx)
	if err != nil {
		return nil, err
	}
	if password != "" {
		req.SetBasicAuth(username, password)
	}
	resp, err := httpClient.Do(req)
	if err != nil {
		return nil, connectionError(address, err)
	}
	if resp.StatusCode != http.StatusOK {
		_ = resp.Body.Close()
		return nil, statusError(address, resp.StatusCode)
	}
	return resp.Body, nil
}

func (f Fetcher) resolveCredentials(ctx context.Context) (username, password string, err error) {
	username, err = f.Secrets.ResolveString(ctx, f.Username)
	if err == nil {
		password, err = f.Secrets.ResolveString(ctx, f.Password)
	}
	return username, password, err
}

// connectionError wraps a failed request. It drops the *url.Error, which callers take to mean that the Kubernetes API
// is unreachable.
func connectionError(address string, err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	return fmt.Errorf("cannot download %s: %w", address, err)
}

// statusError returns the error for an HTTP status. It is permanent unless a retry could succeed.
func statusError(address string, status int) error {
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests ||
		status == http.StatusRequestTimeout {
		return fmt.Errorf("%s answered %d %s", address, status, http.StatusText(status))
	}
	return problem.New(problem.BadInput, "%s answered %d %s; check the address, the version and the credentials",
		address, status, http.StatusText(status))
}
