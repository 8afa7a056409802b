package items

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/helm"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/source"
	"github.com/eksflow/eksflow/internal/spec"
)

// release is a Helm release in the cluster. Helm renders it and stores its revisions. Its objects and hooks are
// written here, since Helm can neither resume an operation, nor spare an object, nor report a failed delete.
type release struct {
	Work
	id      helm.ID
	history *helm.History
	// keep are objects that must not be deleted, and take are those that another release of the file gives up.
	keep, take []guard.Ref
	// defined are the kinds that the release's own CRDs bring, and redefined those whose CRD a plan changes.
	defined, redefined []kube.Definition
	// decoded has the objects of each revision that has been looked into.
	decoded map[*helm.Revision][]releaseObject
}

func (r *release) String() string { return r.id.String() }

func (r *release) namespace() spec.ObjectRef {
	return spec.ObjectRef{APIVersion: "v1", Kind: "Namespace", Name: r.id.Namespace}
}

// read loads the history. With no way into the cluster, that is empty.
func (r *release) read() (err error) {
	r.decoded = map[*helm.Revision][]releaseObject{}
	if r.Kube == nil {
		r.history = &helm.History{}
		return nil
	}
	r.history, err = helm.ReadHistory(r.Kube, r.id.Namespace, r.id.Name)
	return err
}

// awaitTurn reads the history once no other client is at work on it. This run holds the cluster's lock, so an
// unfinished revision of eksflow's cannot be a live one.
func (r *release) awaitTurn() error {
	return r.Await(func() error {
		if err := r.read(); err != nil {
			return err
		}
		if last := r.history.Last(); last != nil && last.UnderWay() && !last.Ours() {
			return problem.Await("another Helm client to finish with %s, whose revision %d is %s "+
				"(if that client has died, run helm rollback or helm uninstall)", r, last.Number(), last.Status())
		}
		return nil
	})
}

// releaseItem is a release of the file.
type releaseItem struct {
	release
	spec.Release
	kubernetes spec.Version
	chart      helm.Chart
	facts      helm.Facts
	values     helm.Values
}

func (w Work) openRelease(ctx context.Context, request Request) (_ kind, err error) {
	id := helm.ID{Namespace: request.Release.Namespace, Name: request.Release.HelmName()}
	r := &releaseItem{
		release: release{Work: w, id: id, keep: request.Keep, take: request.Take},
		Release: *request.Release, kubernetes: request.Version,
	}
	if r.chart, err = r.download(ctx); err != nil {
		return nil, err
	}
	r.values = r.asWritten()
	w.Secrets.RememberIn(r.values)
	if _, err := w.Secrets.Tree(ctx, r.values); err != nil {
		return nil, err
	}
	r.facts, err = r.chart.Read(r.values)
	return r, err
}

// asWritten is the values with their references unresolved. Every number is a float64, as it is for helm -f.
func (r *releaseItem) asWritten() helm.Values {
	values := helm.Values{}
	if spec.Given(r.Values) {
		_ = json.Unmarshal(r.Values, &values) // Validation has seen that it is an object.
	}
	return values
}

func (r *releaseItem) download(ctx context.Context) ([]byte, error) {
	from, address := r.fetcher(r.Remote), r.Chart
	switch {
	case r.IsLocal():
		data, err := r.Content.Bytes()
		if err != nil {
			return nil, problem.New(problem.BadInput, "release %s: its content is not base64", r.Name)
		}
		return data, nil
	case r.Repo != "":
		index, err := from.Index(ctx, r.Repo)
		if err != nil {
			return nil, err
		}
		var listed string
		if address, listed, err = helm.Find(index, r.Repo, r.Chart, r.Version); err != nil {
			return nil, err
		}
		from.Digest = cmp.Or(from.Digest, listed)
		if origin(address) != origin(r.Repo) {
			from.Username, from.Password = "", "" // They were given for the repository alone.
		}
		if !strings.HasPrefix(address, "http") && !strings.HasPrefix(address, "oci://") {
			return nil, problem.New(problem.BadInput, "%s lists chart %s at %s, which is not a web address", r.Repo, r.Chart, address)
		}
		if strings.HasPrefix(address, "oci://") {
			from.Digest = "" // The index has the archive's digest, not the artifact's.
		}
	case strings.HasPrefix(address, "oci://") && r.Version != "":
		address += ":" + strings.ReplaceAll(r.Version, "+", "_") // A tag cannot hold a plus.
	}
	return from.Get(ctx, address)
}

func origin(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.Scheme + "://" + parsed.Host
}

func (r *releaseItem) content() string {
	return source.Digest(fmt.Appendf(nil, "%s %s %s %t %s", r.chart.Digest(), r.CRDs, r.StoredValues, waits(r.Wait), r.Values))
}

func (r *releaseItem) record(old inventory.Record) inventory.Record {
	adopted := !r.history.InstalledByUs()
	if old.Release != nil {
		adopted = old.Release.Adopted
	}
	adopted = adopted && r.history.Last() != nil
	return inventory.Record{Release: &inventory.Release{Namespace: r.id.Namespace, Name: r.id.Name, Adopted: adopted}}
}
