package inventory

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/eksflow/eksflow/internal/kube"
)

// Store reads and writes one cluster's records.
type Store struct {
	configMaps typedcorev1.ConfigMapInterface
}

// NewStore returns the store for a cluster's inventory.
func NewStore(client *kube.Client) Store {
	return Store{client.Typed().CoreV1().ConfigMaps(metav1.NamespaceSystem)}
}

func configMapName(id string) string { return "eksflow." + id }

// Get returns the record with an ID. If there is none, the result's Format is zero.
func (s Store) Get(ctx context.Context, id string) (Record, error) {
	object, err := s.configMaps.Get(ctx, configMapName(id), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return Record{ID: id}, nil
	}
	if err != nil {
		return Record{}, err
	}
	return decode(object)
}

// List returns every record, sorted by ID.
func (s Store) List(ctx context.Context) ([]Record, error) {
	var records []Record
	var decodeErr error
	err := kube.Each(ctx, s.configMaps.List, metav1.ListOptions{LabelSelector: recordLabel},
		func(object *corev1.ConfigMap) {
			record, err := decode(object)
			records = append(records, record)
			decodeErr = errors.Join(decodeErr, err)
		})
	return records, errors.Join(err, decodeErr)
}

// Put creates or replaces a record.
func (s Store) Put(ctx context.Context, record Record) error {
	object := applycorev1.ConfigMap(configMapName(record.ID), metav1.NamespaceSystem).
		WithLabels(map[string]string{recordLabel: "true"}).WithData(map[string]string{dataKey: encode(record)})
	_, err := s.configMaps.Apply(ctx, object, metav1.ApplyOptions{FieldManager: kube.FieldManager, Force: true})
	return err
}

// Delete deletes a record, if it exists.
func (s Store) Delete(ctx context.Context, id string) error {
	return kube.IgnoreNotFound(s.configMaps.Delete(ctx, configMapName(id), metav1.DeleteOptions{}))
}
