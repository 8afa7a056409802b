package controlplane

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// isForSystemConfigMaps reports whether a request reads or writes ConfigMaps in kube-system. Watches are not included.
func isForSystemConfigMaps(r *http.Request) bool {
	return strings.HasPrefix(r.URL.Path, "/api/v1/namespaces/kube-system/configmaps") && !r.URL.Query().Has("watch")
}

// namespaceMapper sends requests for kube-system to another namespace, and hides that in the replies. Tools keep their
// records of a cluster there, so each relay needs its own.
type namespaceMapper struct {
	next   http.RoundTripper
	client kubernetes.Interface
	// namespace is as long as kube-system, so that a protobuf body stays valid when one replaces the other.
	namespace string
}

func (m namespaceMapper) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodPost || r.Method == http.MethodPatch {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: m.namespace}}
		_, err := m.client.CoreV1().Namespaces().Create(r.Context(), namespace, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return nil, err
		}
	}
	r = r.Clone(r.Context())
	r.URL.Path = strings.Replace(r.URL.Path, metav1.NamespaceSystem, m.namespace, 1)
	r.Header.Del("Accept-Encoding")
	var err error
	if r.Body != nil {
		if r.Body, err = replaceInBody(r.Body, metav1.NamespaceSystem, m.namespace); err != nil {
			return nil, err
		}
	}
	response, err := m.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if response.Body, err = replaceInBody(response.Body, m.namespace, metav1.NamespaceSystem); err != nil {
		return nil, err
	}
	return response, nil
}

func replaceInBody(body io.ReadCloser, from, to string) (io.ReadCloser, error) {
	defer func() { _ = body.Close() }()
	data, err := io.ReadAll(body)
	return io.NopCloser(bytes.NewReader(bytes.ReplaceAll(data, []byte(from), []byte(to)))), err
}
