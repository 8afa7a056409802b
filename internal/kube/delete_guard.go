package kube

import (
	"context"
	"io"
	"net/http"
	"regexp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/workflows/api"
)

// GuardRef returns the name of an object in a plan's deletions.
func GuardRef(object *Object) api.ResourceRef {
	kind := object.GroupVersionKind()
	return api.ResourceRef{Group: kind.Group, Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// deleteGuard is the transport that withholds every delete or eviction that was not approved.
type deleteGuard struct {
	// attempt carries the approval. It is stored because libraries send requests with their own contexts.
	attempt context.Context
	client  *Client
	next    http.RoundTripper
}

var evictionPath = regexp.MustCompile(`/namespaces/([^/]+)/pods/([^/]+)/eviction$`)

func (g *deleteGuard) RoundTrip(req *http.Request) (*http.Response, error) {
	if !isWrite(req) {
		return g.next.RoundTrip(req)
	}
	if req.Method == http.MethodDelete {
		return g.checkAndDelete(req)
	}
	if pod := evictionPath.FindStringSubmatch(req.URL.Path); pod != nil {
		evicted := api.Deletion{ResourceRef: api.ResourceRef{Kind: "Pod", Namespace: pod[1], Name: pod[2]}}
		if err := guard.Check(g.attempt, guard.Request{
			Deletions: []api.Deletion{evicted}, Eviction: true,
		}); err != nil {
			return nil, err
		}
	}
	return g.next.RoundTrip(req)
}

// checkAndDelete reads the object first, so that the guard checks what it holds now.
func (g *deleteGuard) checkAndDelete(req *http.Request) (*http.Response, error) {
	read, err := http.NewRequestWithContext(req.Context(), http.MethodGet, req.URL.String(), nil)
	if err != nil {
		return nil, err
	}
	read.Header.Set("Accept", "application/json")
	read.Header.Set("User-Agent", req.UserAgent())
	resp, err := g.next.RoundTrip(read)
	if err != nil || resp.StatusCode != http.StatusOK {
		return resp, err // A failed read, such as a 404, is also the answer to the delete.
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	decoded, _, err := unstructured.UnstructuredJSONScheme.Decode(body, nil, nil)
	if err != nil {
		return nil, err
	}
	live, single := decoded.(*Object)
	if !single {
		return nil, guard.Withhold(g.attempt, "the collection "+req.URL.Path)
	}
	request := guard.Request{
		Deletions: []api.Deletion{{ResourceRef: GuardRef(live)}}, Labels: live.GetLabels(),
		Annotations: live.GetAnnotations(),
	}
	if !request.IsRecord() {
		request.Deletions, err = g.client.Deletions(g.attempt, live)
		if err != nil {
			return nil, err
		}
	}
	if err := guard.Check(g.attempt, request); err != nil {
		return nil, err
	}
	return g.next.RoundTrip(req)
}
