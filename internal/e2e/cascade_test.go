package e2e_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/workflows/api"
)

// newKubeClient returns the product's own Kubernetes client, with the sandbox administrator's access.
func (h *harness) newKubeClient() *kube.Client {
	config, err := clientcmd.BuildConfigFromFlags("", h.adminKubeconfig())
	require.NoError(h.t, err)
	token := func(context.Context) (string, error) { return config.BearerToken, nil }
	client, err := kube.Connect(h.ctx, kube.Endpoint{URL: config.Host, CA: config.CAData, Token: token})
	require.NoError(h.t, err)
	h.t.Cleanup(client.Close)
	return client
}

// deletionsOf returns all that deleting the objects would delete. Each is given as "API-VERSION KIND
// [NAMESPACE/]NAME".
func (h *harness) deletionsOf(client *kube.Client, objects ...string) []api.Deletion {
	var roots []*kube.Object
	for _, object := range objects {
		words := strings.Fields(object)
		ref := api.ObjectRef{APIVersion: words[0], Kind: words[1], Name: words[2]}
		if namespace, name, namespaced := strings.Cut(ref.Name, "/"); namespaced {
			ref.Namespace, ref.Name = namespace, name
		}
		live, err := client.Get(h.ctx, ref)
		require.NoError(h.t, err)
		require.NotNil(h.t, live, object)
		roots = append(roots, live)
	}
	deletions, err := client.DeletionsOfAll(h.ctx, roots)
	require.NoError(h.t, err)
	return deletions
}

// deletionNames names each deletion, and appends "!" to those that lose data.
func deletionNames(deletions []api.Deletion) (names []string) {
	for _, d := range deletions {
		names = append(names, d.Kind+" "+d.Name+strings.Repeat("!", min(len(d.Data), 1)))
	}
	return names
}

func crdOf(group, plural, kind, scope string) string {
	definition := strings.NewReplacer("example.com", group, "K"+plural, kind, "Namespaced", scope).
		Replace(crd(plural, "d"))
	return withMetadata(definition, "annotations: {api-approved.kubernetes.io: unapproved}")
}

func boundClaim(name string) string {
	return strings.Replace(plainClaim(name), "spec: {", "spec: {volumeName: "+name+", ", 1)
}

func (h *harness) volumeBoundTo(claim, policy string) string {
	return fmt.Sprintf(
		`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {capacity: {storage: 1Gi},`+
			` accessModes: [ReadWriteOnce], persistentVolumeReclaimPolicy: %s, csi: {driver: example.com, `+
			`volumeHandle: %[1]s},`+
			` claimRef: {namespace: cascade, name: %[1]s, uid: %[3]s}}}`, claim, policy, h.uid("cascade", "pvc/"+claim))
}

func testCascadingDeletes(h *harness) {
	const snapshots, crossplane = "snapshot.storage.k8s.io", "apiextensions.crossplane.io"
	h.kubectlApply(yamlStream(namespaceNamed("cascade"), namespaceNamed("vacant"),
		crdOf("example.com", "repositories", "Repository", "Namespaced"),
		crdOf(snapshots, "volumesnapshots", "VolumeSnapshot", "Namespaced"),
		crdOf(snapshots, "volumesnapshotcontents", "VolumeSnapshotContent", "Cluster"),
		crdOf(crossplane, "compositeresourcedefinitions", "CompositeResourceDefinition", "Cluster")))
	stale := h.newKubeClient()
	require.Equal(h.t, []string{"Namespace vacant"}, deletionNames(h.deletionsOf(stale, "v1 Namespace vacant")))
	h.kubectlApply(yamlStream(crdOf("example.com", "xdatabases", "XDatabase", "Cluster"),
		crdOf("example.com", "policies", "Policy", "Cluster")))
	h.kubectl("wait", "--for", "condition=Established", "crd", "--all")

	h.kubectlApply(yamlStream(
		boundClaim("deleted"), boundClaim("retained"), configMap("left", "1"), configMap("right", "1"),
		deployment("app", "app", 1),
		statefulSetWith("going", 1, "whenDeleted: Delete"), statefulSetWith("keeping", 1, ""),
		`{apiVersion: example.com/v1, kind: Repository, metadata: {name: code, finalizers: [example.com/cleanup]}}`,
		`{apiVersion: example.com/v1, kind: XDatabase, metadata: {name: orders}}`,
		`{apiVersion: example.com/v1, kind: Policy, metadata: {name: strict}}`,
		`{apiVersion: `+crossplane+`/v1, kind: CompositeResourceDefinition, metadata: {name: xdatabases.example.com},`+
			` spec: {group: example.com, names: {kind: XDatabase, plural: xdatabases}, versions: [{name: v1, `+
			`served: true}]}}`,
		`{apiVersion: `+snapshots+
			`/v1, kind: VolumeSnapshot, metadata: {name: nightly}, status: {boundVolumeSnapshotContentName: nightly}}`,
		`{apiVersion: `+snapshots+
			`/v1, kind: VolumeSnapshotContent, metadata: {name: nightly}, spec: {deletionPolicy: Delete}}`,
	), "-n", "cascade")
	ownedBy := func(names ...string) string {
		var owners []string
		for _, name := range names {
			owners = append(owners,
				fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, name: %s, uid: %s}", name,
					h.uid("cascade", "configmap/"+name)))
		}
		return "ownerReferences: [" + strings.Join(owners, ", ") + "]"
	}
	h.kubectlApply(yamlStream(withMetadata(plainClaim("of-left"), ownedBy("left")),
		withMetadata(configMap("of-both", "1"), ownedBy("left", "right")),
		h.volumeBoundTo("deleted", "Delete"), h.volumeBoundTo("retained", "Retain")), "-n", "cascade")
	h.kubectl("wait", "-n", "cascade", "--for", "create", "pvc/data-going-0", "pvc/data-keeping-0")

	client := h.newKubeClient()
	for roots, want := range map[string]string{
		"v1 Namespace vacant":                       "Namespace vacant",
		"apps/v1 Deployment cascade/app":            "Deployment app",
		"v1 PersistentVolumeClaim cascade/deleted":  "PersistentVolumeClaim deleted!, PersistentVolume deleted!",
		"v1 PersistentVolumeClaim cascade/retained": "PersistentVolumeClaim retained!",
		"apps/v1 StatefulSet cascade/going":         "StatefulSet going, PersistentVolumeClaim data-going-0!",
		"apps/v1 StatefulSet cascade/keeping":       "StatefulSet keeping",
		"v1 ConfigMap cascade/left":                 "ConfigMap left, PersistentVolumeClaim of-left!",
		"v1 ConfigMap cascade/left, v1 ConfigMap cascade/right": "ConfigMap left, PersistentVolumeClaim of-left!, " +
			"ConfigMap right, ConfigMap of-both",
		snapshots + "/v1 VolumeSnapshot cascade/nightly": "VolumeSnapshot nightly!, VolumeSnapshotContent nightly!",
		"apiextensions.k8s.io/v1 CustomResourceDefinition " +
			"repositories.example.com": "CustomResourceDefinition repositories.example.com!, " +
			"Repository code!",
		crossplane + "/v1 CompositeResourceDefinition xdatabases.example.com": "CompositeResourceDefinition " +
			"xdatabases.example.com!, " +
			"XDatabase orders",
	} {
		require.Equal(h.t, want,
			strings.Join(deletionNames(h.deletionsOf(client, strings.Split(roots, ", ")...)), ", "))
	}
	contents := h.deletionsOf(client, "v1 Namespace cascade")
	require.ElementsMatch(h.t,
		strings.Split("Namespace cascade!, ConfigMap left, ConfigMap right, ConfigMap of-both, Deployment app, "+
			"StatefulSet going, StatefulSet keeping, Repository code!, VolumeSnapshot nightly!, "+
			"VolumeSnapshotContent nightly!, "+
			"PersistentVolumeClaim of-left!, PersistentVolumeClaim data-going-0!, "+
			"PersistentVolumeClaim data-keeping-0!, "+
			"PersistentVolumeClaim deleted!, PersistentVolume deleted!, PersistentVolumeClaim retained!", ", "),
		deletionNames(contents))
	for _, d := range contents[1:] {
		require.Equal(h.t, "Namespace cascade", d.Via)
	}

	// A kind that discovery lacks is found by its CRD, whatever its plural.
	var policies []string
	visit := func(object *kube.Object) { policies = append(policies, object.GetName()) }
	require.NoError(h.t, stale.EachOfKind(h.ctx, schema.GroupKind{Group: "example.com", Kind: "Policy"}, visit))
	require.NoError(h.t, stale.EachOfKind(h.ctx, schema.GroupKind{Group: "example.com", Kind: "Absent"}, visit))
	require.Equal(h.t, []string{"strict"}, policies)
}

// testUnlistableKinds leaves the cluster with APIs that are down, so it is the last case.
func testUnlistableKinds(h *harness) {
	serveNothing := func(group string) {
		h.kubectlApply(fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService,
  metadata: {name: v1.%[1]s}, `+
			`spec: {group: %[1]s,`+
			` version: v1, groupPriorityMinimum: 100, versionPriority: 100, service: {namespace: default, `+
			`name: absent}}}`, group))
		eventually(h.t, group+" to be down", func() bool {
			_, _, err := h.adminClient().Discovery().ServerGroupsAndResources()
			return err != nil && strings.Contains(err.Error(), group)
		})
	}
	h.kubectlApply(yamlStream(namespaceNamed("unknown"), configMap("plain", "1")))
	serveNothing("external.metrics.k8s.io")
	require.Equal(h.t, []string{"Namespace unknown"},
		deletionNames(h.deletionsOf(h.newKubeClient(), "v1 Namespace unknown")))

	serveNothing("records.example.com")
	deletions := h.deletionsOf(h.newKubeClient(), "v1 Namespace unknown", "v1 ConfigMap default/plain")
	require.Equal(h.t, []string{"Namespace unknown!", "ConfigMap plain"}, deletionNames(deletions))
	require.Contains(h.t, deletions[0].Data, "API group records.example.com could not be listed")
}
