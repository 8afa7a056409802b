package inventory

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/kubernetes/scheme"
	corev1fake "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"
)

func newFakeStore(t *testing.T, objects ...runtime.Object) Store {
	t.Helper()
	tracker := clienttesting.NewFieldManagedObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder(),
		managedfields.NewDeducedTypeConverter())
	for _, object := range objects {
		require.NoError(t, tracker.Add(object))
	}
	client := &corev1fake.FakeCoreV1{Fake: &clienttesting.Fake{}}
	client.AddReactor("*", "*", clienttesting.ObjectReaction(tracker))
	return Store{client.ConfigMaps(metav1.NamespaceSystem)}
}

func TestRecordIsStoredReplacedAndDeleted(t *testing.T) {
	ctx := t.Context()
	store := newFakeStore(t,
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "coredns"}})
	require.NoError(t, store.Put(ctx, Record{ID: "manifest.base"}))
	require.NoError(t, store.Put(ctx, Record{ID: "manifest.base", Ready: true}))
	records, err := store.List(ctx)
	require.NoError(t, err)
	require.Equal(t, []Record{{Format: Format, ID: "manifest.base", Ready: true}}, records)

	for range 2 {
		require.NoError(t, store.Delete(ctx, "manifest.base"))
	}
	record, err := store.Get(ctx, "manifest.base")
	require.NoError(t, err)
	require.Equal(t, Record{ID: "manifest.base"}, record)
}

func TestUnreadableRecordIsAnErrorAndNotAnAbsence(t *testing.T) {
	for content, want := range map[string]string{
		"{": "is damaged", "{}": "is damaged", `{"format":2}`: "newer eksflow",
	} {
		store := newFakeStore(t, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: metav1.NamespaceSystem, Name: "eksflow.a", Labels: map[string]string{recordLabel: "true"},
			},
			Data: map[string]string{dataKey: content},
		})
		_, err := store.Get(t.Context(), "a")
		require.ErrorContains(t, err, want)
		_, err = store.List(t.Context())
		require.ErrorContains(t, err, want)
	}
}
