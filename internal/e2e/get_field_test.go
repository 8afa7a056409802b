package e2e_test

import (
	"strings"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/util/jsonpath"
)

// getField returns what `kubectl get --ignore-not-found -n NAMESPACE TARGET -o jsonpath=TEMPLATE` prints. The target is
// TYPE/NAME, or a list of types with commas. Tests poll this, so it does not start kubectl.
func (h *harness) getField(namespace, target, template string) string {
	h.t.Helper()
	types, name, isSingle := strings.Cut(target, "/")
	var content map[string]any
	if isSingle {
		object, err := h.resourceClient(namespace, types).Get(h.ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return ""
		}
		require.NoError(h.t, err)
		content = object.Object
	} else {
		var items []any
		for resource := range strings.SplitSeq(types, ",") {
			list := must(h.resourceClient(namespace, resource).List(h.ctx, metav1.ListOptions{}))(h)
			for _, item := range list.Items {
				items = append(items, item.Object)
			}
		}
		if len(items) == 0 {
			return ""
		}
		content = map[string]any{"items": items}
	}
	path := jsonpath.New(target).AllowMissingKeys(true)
	require.NoError(h.t, path.Parse(template))
	var printed strings.Builder
	require.NoError(h.t, path.Execute(&printed, content))
	return printed.String()
}

// resourceClient returns an administrator's client for a resource type, given by its plural, singular or short name.
func (h *harness) resourceClient(namespace, resource string) dynamic.ResourceInterface {
	h.t.Helper()
	config := h.adminConfig()
	groups := memory.NewMemCacheClient(discovery.NewDiscoveryClientForConfigOrDie(config))
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(groups), groups, nil)
	kind := must(mapper.KindFor(schema.GroupVersionResource{Resource: resource}))(h)
	mapping := must(mapper.RESTMapping(kind.GroupKind(), kind.Version))(h)
	client := dynamic.NewForConfigOrDie(config).Resource(mapping.Resource)
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return client
	}
	return client.Namespace(namespace)
}
