package helm

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/workflows/api"
)

// Storage is a resource in which Helm keeps releases.
type Storage string

// The storage backends that are inside a cluster.
const (
	InSecrets    Storage = "secrets"
	InConfigMaps Storage = "configmaps"
)

const (
	// parallelReads is how many revisions are read at once. Each is at most 1 MB compressed.
	parallelReads = 8
	// maxRecordSize limits the uncompressed size of a record, which any client may have written.
	maxRecordSize = 64 << 20
)

var gzipMagic = []byte{0x1f, 0x8b}

// These errors never quote the record, which holds values and rendered Secrets.
var (
	errBadRecord      = errors.New("its record cannot be decoded")
	errRecordTooLarge = errors.New("its record unpacks to more than 64 MB")
	errBadManifest    = errors.New("its manifest is not valid YAML")
)

// StoredRevision is one undecoded revision of a release that any client installed.
type StoredRevision struct {
	Namespace, Name string
	Revision        int

	objectName string
	status     release.Status
	record     []byte
}

// ForEachCurrentRevision calls visit, one at a time, for the revisions that the next helm upgrade of each release would
// read. Helm's own List would decode every revision at once.
func ForEachCurrentRevision(
	ctx context.Context, client *kube.Client, storage Storage, visit func(StoredRevision),
) error {
	var revisions []StoredRevision
	err := client.EachMetadata(ctx, corev1.SchemeGroupVersion.WithResource(string(storage)), "owner=helm",
		func(object *metav1.PartialObjectMetadata) {
			if revision, err := strconv.Atoi(object.Labels["version"]); err == nil && object.Labels["name"] != "" {
				revisions = append(revisions, StoredRevision{
					Namespace: object.Namespace, Name: object.Labels["name"], Revision: revision,
					objectName: object.Name, status: release.Status(object.Labels["status"]),
				})
			}
		})
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(currentRevisions(revisions), parallelReads) {
		var reads errgroup.Group
		gone := make([]bool, len(batch))
		for i := range batch {
			reads.Go(func() (err error) {
				batch[i].record, err = storage.read(ctx, client, batch[i].Namespace, batch[i].objectName)
				gone[i] = apierrors.IsNotFound(err) // It was uninstalled since the list.
				return kube.IgnoreNotFound(err)
			})
		}
		if err := reads.Wait(); err != nil {
			return err
		}
		for i, stored := range batch {
			if !gone[i] {
				visit(stored)
			}
		}
		clear(batch)
	}
	return nil
}

// currentRevisions returns each installed release's last revision, and its last deployed one.
func currentRevisions(revisions []StoredRevision) []StoredRevision {
	histories := map[string][]StoredRevision{}
	for _, s := range revisions {
		name := s.Namespace + "/" + s.Name
		histories[name] = append(histories[name], s)
	}
	var kept []StoredRevision
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		history := histories[name]
		slices.SortFunc(history, func(a, b StoredRevision) int { return cmp.Compare(b.Revision, a.Revision) })
		if history[0].status == release.StatusUninstalled {
			continue
		}
		kept = append(kept, history[0])
		if i := slices.IndexFunc(history, func(s StoredRevision) bool {
			return s.status == release.StatusDeployed
		}); i > 0 {
			kept = append(kept, history[i])
		}
	}
	return kept
}

func (s Storage) read(ctx context.Context, client *kube.Client, namespace, key string) ([]byte, error) {
	if s == InSecrets {
		secret, err := client.Typed().CoreV1().Secrets(namespace).Get(ctx, key, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return secret.Data["release"], nil
	}
	configMap, err := client.Typed().CoreV1().ConfigMaps(namespace).Get(ctx, key, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return []byte(configMap.Data["release"]), nil
}

// Contents is what a stored revision says about the Kubernetes versions that it needs.
type Contents struct {
	// KubeVersion is its chart's kubeVersion range, if that has one.
	KubeVersion string
	// Objects are those in the manifest and the hooks that use one of the API versions that were asked for.
	Objects []api.ObjectRef
}

// Read decodes the revision, and looks for objects that use one of the API versions.
func (s StoredRevision) Read(apiVersions []string) (Contents, error) {
	record, err := s.decode()
	if err != nil {
		return Contents{}, err
	}
	manifests := []string{record.Manifest}
	for _, hook := range record.Hooks {
		manifests = append(manifests, hook.Manifest)
	}
	objects, err := objectsUsing(apiVersions, manifests)
	return Contents{KubeVersion: record.Chart.Metadata.KubeVersion, Objects: objects}, err
}

func objectsUsing(apiVersions, manifests []string) ([]api.ObjectRef, error) {
	// Parsing YAML is the costly part, and few documents need it.
	irrelevant := func(text string) bool {
		return !slices.ContainsFunc(apiVersions, func(v string) bool { return strings.Contains(text, v) })
	}
	var refs []api.ObjectRef
	var anchors strict.Anchors
	for _, manifest := range slices.DeleteFunc(manifests, irrelevant) {
		for _, document := range releaseutil.SplitManifests(manifest) {
			if irrelevant(document) {
				continue
			}
			var object storedObject
			err := anchors.Check([]byte(document))
			if errors.Is(err, strict.ErrAnchors) {
				return nil, err
			}
			if err != nil || yaml.Unmarshal([]byte(document), &object) != nil {
				return nil, errBadManifest
			}
			refs = append(refs, object.refs()...)
		}
	}
	refs = slices.DeleteFunc(refs, func(ref api.ObjectRef) bool {
		return !slices.Contains(apiVersions, ref.APIVersion)
	})
	slices.SortFunc(refs, func(a, b api.ObjectRef) int { return cmp.Compare(a.String(), b.String()) })
	return refs, nil
}

type storedObject struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"metadata"`
	Items []storedObject `json:"items"`
}

func (o storedObject) refs() []api.ObjectRef {
	refs := []api.ObjectRef{
		{APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Metadata.Namespace, Name: o.Metadata.Name},
	}
	for _, item := range o.Items {
		refs = append(refs, item.refs()...)
	}
	return refs
}

// storedRecord is a part of Helm's record. It leaves out the chart's templates and the values.
type storedRecord struct {
	Manifest string
	Hooks    []struct{ Manifest string }
	Chart    struct{ Metadata struct{ KubeVersion string } }
}

func (s StoredRevision) decode() (*storedRecord, error) {
	data, err := base64.StdEncoding.AppendDecode(nil, s.record)
	if err != nil {
		return nil, errBadRecord
	}
	// Early Helm 3 did not compress.
	if bytes.HasPrefix(data, gzipMagic) {
		unzipped, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, errBadRecord
		}
		data, err = io.ReadAll(io.LimitReader(unzipped, maxRecordSize+1))
		if err != nil {
			return nil, errBadRecord
		}
	}
	if len(data) > maxRecordSize {
		return nil, errRecordTooLarge
	}
	var record storedRecord
	if json.Unmarshal(data, &record) != nil {
		return nil, errBadRecord
	}
	return &record, nil
}
