package health

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/eksflow/eksflow/internal/guard/fence"
	"github.com/eksflow/eksflow/internal/kube"
)

// connectTo returns a client, which may write, for a fake API server.
func connectTo(t *testing.T, handler http.HandlerFunc) *kube.Client {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	client, err := kube.Connect(fence.NewContext(t.Context(), func(context.Context) error { return nil }),
		kube.Endpoint{
			URL: server.URL, CA: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			Token: func(context.Context) (string, error) { return "token", nil },
		})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// configMapStore serves one ConfigMap, with the API server's optimistic locking.
type configMapStore struct {
	mu     sync.Mutex
	stored *corev1.ConfigMap
	writes int
}

func (s *configMapStore) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Method != http.MethodGet {
		var sent corev1.ConfigMap
		body, _ := io.ReadAll(r.Body)
		_, _, _ = scheme.Codecs.UniversalDeserializer().Decode(body, nil, &sent)
		if s.stored != nil && sent.ResourceVersion != s.stored.ResourceVersion {
			w.WriteHeader(http.StatusConflict)
			return
		}
		s.writes++
		sent.ResourceVersion = strconv.Itoa(s.writes)
		s.stored = &sent
	}
	if s.stored == nil {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	_ = json.NewEncoder(w).Encode(s.stored)
}

func (s *configMapStore) writeCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writes
}

func mustLoad(t *testing.T, client *kube.Client, cluster string) *Record {
	t.Helper()
	record, err := LoadRecord(t.Context(), client, cluster)
	require.NoError(t, err)
	return record
}

// storeWithOpenRecord has an open record of cluster shop.
func storeWithOpenRecord(t *testing.T) (*configMapStore, *kube.Client) {
	store := &configMapStore{}
	client := connectTo(t, store.serve)
	record := mustLoad(t, client, "shop")
	require.False(t, record.Open)
	record.Open = true
	record.Baseline.Levels = map[string]Level{"Deployment shop/web": {Ready: 1, Wanted: 2}}
	require.NoError(t, record.Save(t.Context(), client))
	return store, client
}

func TestSavedRecordIsLoadedAndNotWrittenAgainUnchanged(t *testing.T) {
	store, client := storeWithOpenRecord(t)
	record := mustLoad(t, client, "shop")
	require.True(t, record.Open)
	require.Equal(t, Level{Ready: 1, Wanted: 2}, record.Baseline.Levels["Deployment shop/web"])
	require.NoError(t, record.Save(t.Context(), client))
	require.Equal(t, 1, store.writeCount())
}

func TestRecordCanBeSavedTwice(t *testing.T) {
	_, client := storeWithOpenRecord(t)
	record := mustLoad(t, client, "shop")
	for _, open := range []bool{false, true} {
		record.Open = open
		require.NoError(t, record.Save(t.Context(), client))
		require.Equal(t, open, mustLoad(t, client, "shop").Open)
	}
}

func TestStaleRecordDoesNotOverwriteANewerOne(t *testing.T) {
	_, client := storeWithOpenRecord(t)
	stale := mustLoad(t, client, "shop")
	newer := mustLoad(t, client, "shop")
	newer.Rollout = 34
	require.NoError(t, newer.Save(t.Context(), client))

	stale.Open = false
	for range 2 {
		require.True(t, apierrors.IsConflict(stale.Save(t.Context(), client)), "a retry must not pass for a write")
	}
	require.True(t, mustLoad(t, client, "shop").Open)
}

func TestRecordRestoredFromAnotherClusterIsIgnoredAndReplaced(t *testing.T) {
	_, client := storeWithOpenRecord(t)
	record := mustLoad(t, client, "restored")
	require.False(t, record.Open)
	require.Empty(t, record.Baseline.Levels)
	record.Open = true
	record.Baseline.Levels = map[string]Level{}
	require.NoError(t, record.Save(t.Context(), client))
	require.True(t, mustLoad(t, client, "restored").Open)
}

func TestViewFollowsChangesAndReportsAClosedWatch(t *testing.T) {
	const deployment = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"namespace":"shop","name":"web"},` +
		`"spec":{"replicas":`
	client := connectTo(t, func(w http.ResponseWriter, r *http.Request) {
		isDeployments := path.Base(r.URL.Path) == "deployments"
		switch isWatch := r.URL.Query().Has("watch"); {
		case isWatch && isDeployments:
			_, _ = io.WriteString(w, `{"type":"MODIFIED","object":`+deployment+`3}}}`)
		case isWatch:
			<-r.Context().Done()
		case isDeployments:
			_, _ = io.WriteString(w, `{"items":[`+deployment+`2}}]}`)
		default:
			_, _ = io.WriteString(w, `{"items":[]}`)
		}
	})
	view, err := List(t.Context(), client)
	require.NoError(t, err)
	defer view.Close()
	desired := func() int {
		snapshot, err := view.TakeSnapshot(t.Context(), Baseline{}, time.Now())
		require.NoError(t, err)
		return snapshot.Workloads["Deployment shop/web"].Wanted
	}
	require.Equal(t, 2, desired())
	require.NoError(t, view.WatchError())

	view.Watch()
	require.Eventually(t, func() bool { return view.WatchError() != nil }, 10*time.Second, time.Millisecond)
	require.Equal(t, 3, desired())
}
