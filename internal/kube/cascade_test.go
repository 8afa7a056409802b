package kube

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	shopNamespace = `{kind: Namespace, metadata: {name: shop}}`
	dataClaim     = `{kind: PersistentVolumeClaim, metadata: {namespace: shop, name: data-db-0},
	  spec: {volumeName: disk}}`
	widget    = `{apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: w}}`
	widgetCRD = `{kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
	  spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
	    versions: [{name: v1, served: true}]},
	  status: {acceptedNames: {kind: Widget}, conditions: [{type: Established, status: "True"}]}}`
)

func diskWithPolicy(policy string) string {
	return `{kind: PersistentVolume, metadata: {name: disk}, spec: {persistentVolumeReclaimPolicy: ` + policy +
		`, claimRef: {uid: data-db-0}}}`
}

func statefulSet(retention string, replicas int) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: shop, name: db},
	  spec: {replicas: %d, persistentVolumeClaimRetentionPolicy: {%s},
	    volumeClaimTemplates: [{metadata: {name: data}}]}}`,
		replicas, retention)
}

// owned returns an object in namespace shop. Each owner is "apiVersion Kind name".
func owned(kind, name string, owners ...string) string {
	var references []string
	for _, owner := range owners {
		parts := strings.Fields(owner)
		references = append(references,
			fmt.Sprintf("{apiVersion: %s, kind: %s, name: %[3]s, uid: %[3]s, controller: true}", parts[0],
				parts[1], parts[2]))
	}
	return fmt.Sprintf(`{kind: %s, metadata: {namespace: shop, name: %s, ownerReferences: [%s]}}`, kind, name,
		strings.Join(references, ", "))
}

// summarize names each deletion, with a "!" after those that lose data.
func summarize(deletions []api.Deletion) (names []string) {
	for _, deletion := range deletions {
		name := deletion.String()
		if deletion.Data != "" {
			name += "!"
		}
		names = append(names, name)
	}
	return names
}

func TestCascadeListsWhatIsDeletedWithAnObject(t *testing.T) {
	t.Parallel()
	const claim, disk = "PersistentVolumeClaim shop/data-db-0!", "PersistentVolume disk!"
	for name, test := range map[string]struct {
		objects []string
		// want starts with the object that is deleted.
		want []string
	}{
		"a claim takes its Delete volume":  {[]string{dataClaim, diskWithPolicy("Delete")}, []string{claim, disk}},
		"a claim leaves its Retain volume": {[]string{dataClaim, diskWithPolicy("Retain")}, []string{claim}},
		"a StatefulSet leaves its claims":  {[]string{statefulSet("", 1), dataClaim}, []string{"StatefulSet shop/db"}},
		"unless its policy deletes them": {
			[]string{statefulSet("whenDeleted: Delete", 2), dataClaim, diskWithPolicy("Delete")},
			[]string{"StatefulSet shop/db", claim, disk},
		},
		"a Namespace with contents holds data": {
			[]string{shopNamespace, settings, dataClaim, diskWithPolicy("Delete")},
			[]string{"Namespace shop!", "ConfigMap shop/settings", claim, disk},
		},
		"a Namespace with only what churns is empty": {
			[]string{
				shopNamespace, owned("ServiceAccount", "default"), owned("Event", "e"),
				owned("Pod", "p", "apps/v1 ReplicaSet gone"),
			},
			[]string{"Namespace shop"},
		},
		"a CRD takes its objects": {
			[]string{widgetCRD, widget}, []string{"CustomResourceDefinition widgets.example.com!", "Widget shop/w"},
		},
		"a dependent stays while another owner does": {
			[]string{
				widget, settings, owned("Secret", "own", "example.com/v1 Widget w"),
				owned("Secret", "shared", "example.com/v1 Widget w", "v1 ConfigMap settings"),
				owned("Secret", "stale", "example.com/v1 Widget w", "v1 ConfigMap gone"),
			},
			[]string{"Widget shop/w", "Secret shop/own", "Secret shop/stale"},
		},
		"a CronJob's Job churns, but that Job's claim does not": {
			[]string{
				owned("CronJob", "cron"), owned("Job", "run", "batch/v1 CronJob cron"),
				owned("PersistentVolumeClaim", "out", "batch/v1 Job run"),
			},
			[]string{"CronJob shop/cron", "PersistentVolumeClaim shop/out!"},
		},
		"a custom resource with a finalizer holds data": {
			[]string{
				`{apiVersion: example.com/v1, kind: Bucket, metadata: {name: b, finalizers: [example.com/delete]}}`,
			}, []string{"Bucket b!"},
		},
		"a NodePool with nodes holds data": {
			[]string{
				`{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool}}`,
				`{apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: node, ownerReferences: ` +
					`[{uid: pool}]}}`,
			},
			[]string{"NodePool pool!"},
		},
		"a snapshot takes its Delete content": {
			[]string{
				`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {namespace: shop, name: s},` +
					` status: {boundVolumeSnapshotContentName: c}}`,
				`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotContent, metadata: {name: c}, spec: ` +
					`{deletionPolicy: Delete}}`,
			},
			[]string{"VolumeSnapshot shop/s!", "VolumeSnapshotContent c!"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := kubetest.New(t, test.objects...)
			deletions, err := connect(t, cluster, guard.Approval{}).
				Deletions(t.Context(), cluster.Get(strings.TrimSuffix(test.want[0], "!")))
			require.NoError(t, err)
			require.Equal(t, test.want, summarize(deletions))
		})
	}
}

func TestSharedDependentIsDeletedWithTheLastOfItsOwners(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, widget, settings,
		owned("Secret", "shared", "example.com/v1 Widget w", "v1 ConfigMap settings"))
	owners := []*Object{cluster.Get("Widget shop/w"), cluster.Get("ConfigMap shop/settings")}
	deletions, err := connect(t, cluster, guard.Approval{}).DeletionsOfAll(t.Context(), owners)
	require.NoError(t, err)
	require.Equal(t, []string{"Widget shop/w", "ConfigMap shop/settings", "Secret shop/shared"}, summarize(deletions))
	require.Equal(t, "ConfigMap shop/settings", deletions[2].Via)
}

func TestKindThatCannotBeListedIsNotTakenToBeEmpty(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, shopNamespace)
	client := connect(t, cluster, guard.Approval{})
	const secrets = "/api/v1/namespaces/shop/secrets"

	cluster.Fail(http.MethodGet, secrets, errServer)
	_, err := client.Deletions(t.Context(), cluster.Get("Namespace shop"))
	require.ErrorContains(t, err, "etcd is down")

	cluster.Fail(http.MethodGet, secrets, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")))
	deletions, err := client.Deletions(t.Context(), cluster.Get("Namespace shop"))
	require.NoError(t, err)
	require.Contains(t, deletions[0].Data, "Secret could not be listed")
}

func TestUpdatesThatLoseData(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, statefulSet("", 1), dataClaim, diskWithPolicy("Retain"), widgetCRD, widget)
	cluster.Patch("PersistentVolume disk", `status: {phase: Released}`)
	client := connect(t, cluster, guard.Approval{})
	for after, want := range map[string][]string{
		statefulSet("whenScaled: Delete", 0):                           {"PersistentVolumeClaim shop/data-db-0!"},
		statefulSet("whenScaled: Delete", 2):                           nil,
		statefulSet("whenScaled: Retain", 0):                           nil,
		diskWithPolicy("Delete"):                                       {"PersistentVolume disk!"},
		diskWithPolicy("Retain"):                                       nil,
		strings.Replace(widgetCRD, "served: true", "served: false", 1): {"Widget shop/w!"},
	} {
		updated := kubetest.Parse(t, after)
		live := cluster.Get(refOf(updated).String())
		updated.SetAPIVersion(live.GetAPIVersion())
		require.True(t, UpdateMayDelete(refOf(live)))
		deletions, err := client.UpdateDeletions(t.Context(), live, updated)
		require.NoError(t, err)
		require.Equal(t, want, summarize(deletions), after)
	}
}

func TestAddonTakesOnlyTheCRDsThatEKSInstalledForIt(t *testing.T) {
	t.Parallel()
	const crd = "CustomResourceDefinition widgets.example.com"
	cluster := kubetest.New(t, widgetCRD, widget)
	client := connect(t, cluster, guard.Approval{})
	deletedWith := func(addon string) []string {
		deletions, err := client.AddonDeletions(t.Context(), addon)
		require.NoError(t, err)
		return summarize(deletions)
	}
	cluster.Patch(crd, `metadata: {labels: {app.kubernetes.io/name: widgets}, managedFields: [{manager: helm}]}`)
	require.Empty(t, deletedWith("widgets"))
	cluster.Patch(crd, `metadata: {managedFields: [{manager: eks}]}`)
	require.Equal(t, []string{crd + "!", "Widget shop/w"}, deletedWith("widgets"))
	require.Empty(t, deletedWith("vpc-cni"))
}
