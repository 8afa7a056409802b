package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/eksflow/eksflow/internal/problem"
)

// pullOCI returns the single layer of an OCI artifact. Credentials are kept only in this call's client.
func (f Fetcher) pullOCI(ctx context.Context, reference string) ([]byte, error) {
	address := "oci://" + reference
	repository, err := remote.NewRepository(reference)
	if err != nil {
		return nil, problem.New(problem.BadInput, "%s: %v", address, err)
	}
	host := repository.Reference.Registry
	username, password, err := f.resolveCredentials(ctx)
	if err == nil && password == "" {
		username, password, err = f.AWS.RegistryLogin(ctx, host)
		f.Secrets.Remember(password)
	}
	if err != nil {
		return nil, err
	}
	repository.PlainHTTP = f.PlainHTTP
	repository.Client = &auth.Client{
		Client: httpClient, Cache: auth.NewCache(),
		Credential: auth.StaticCredential(host, auth.Credential{Username: username, Password: password}),
	}

	wanted := cmp.Or(f.Digest, repository.Reference.Reference)
	_, body, err := repository.FetchReference(ctx, wanted)
	if err != nil {
		return nil, registryError(address, err)
	}
	data, err := readBody(address, body)
	if err != nil {
		return nil, err
	}
	var artifact oci.Manifest
	if json.Unmarshal(data, &artifact) != nil || strings.HasPrefix(wanted, "sha256:") && Digest(data) != wanted {
		return nil, problem.New(problem.BadInput, "%s returned something other than the artifact %s", address, wanted)
	}
	// A signed chart has its provenance in a second layer.
	layers := slices.DeleteFunc(artifact.Layers, func(layer oci.Descriptor) bool {
		return strings.HasSuffix(layer.MediaType, ".prov")
	})
	if len(layers) != 1 {
		return nil, problem.New(problem.BadInput, "%s has %d layers; push the content as one", address, len(layers))
	}
	layer := layers[0].Digest
	if layer.Validate() != nil {
		return nil, problem.New(problem.BadInput,
			"%s names its layer by %q, which is not a valid digest; push the content again", address, layer)
	}
	// Fetch by digest alone: Fetch reports a wrong size like a broken connection, which would be retried.
	_, body, err = repository.Blobs().FetchReference(ctx, layer.String())
	if err != nil {
		return nil, registryError(address, err)
	}
	data, err = readBody(address, body)
	if err == nil && Digest(data) != layer.String() {
		return nil, problem.New(problem.BadInput, "%s returned a layer that does not match its digest", address)
	}
	return data, err
}

func registryError(address string, err error) error {
	if reply, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return statusError(address, reply.StatusCode)
	}
	switch {
	case errors.Is(err, errdef.ErrNotFound):
		return statusError(address, http.StatusNotFound)
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return statusError(address, http.StatusUnauthorized)
	}
	return connectionError(address, err)
}
