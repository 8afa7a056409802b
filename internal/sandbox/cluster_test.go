package sandbox_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kubetypes "k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/internal/sandbox/workloads"
)

const defaultNamespacePath = "/api/v1/namespaces/default/"

// testCluster is one cluster that subtests share.
type testCluster struct {
	name    string
	aws     aws.Config
	client  kubernetes.Interface
	raw     rest.Interface
	objects workloads.Cluster
}

func startTestCluster(t *testing.T, spec scenario.Cluster) testCluster {
	c := testCluster{name: spec.Name, aws: adminConfig()}
	c.aws.Region = spec.Region
	addCluster(t, spec)
	config := must(clientcmd.RESTConfigFromKubeConfig(must(testSandbox.Kubeconfig(t.Context(), c.name))(t)))(t)
	config.QPS = -1
	c.client = kubernetes.NewForConfigOrDie(config)
	c.raw = c.client.CoreV1().RESTClient()
	c.objects = must(workloads.Connect(config, c.client))(t)
	return c
}

func TestSimulatedControllers(t *testing.T) {
	t.Parallel()
	const region = "eu-west-2" // away from the other tests' load balancers
	c := startTestCluster(t, scenario.Cluster{
		Name: "everyday", Version: "1.33", Region: region, NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1}},
		Manifests: fixtures.LoadBalancerController + fixtures.TargetGroupBindingCRD + fixtures.ACK +
			fixtures.Karpenter +
			fixtures.ArgoCD + fixtures.ApplicationSetController + fixtures.FluxOperator,
	})

	for name, test := range map[string]func(*testing.T){
		"a webhook admits only with a Ready endpoint":           c.webhookAdmitsOnlyWithAReadyEndpoint,
		"a webhook needs the certificate of its bundle":         c.webhookNeedsTheCertificateOfItsBundle,
		"conversion needs a Ready endpoint":                     c.conversionNeedsAReadyEndpoint,
		"an APIService is available only with a Ready endpoint": c.apiServiceIsAvailableOnlyWithAReadyEndpoint,
		"ACK deletes a resource with its object":                c.ackDeletesAResourceWithItsObject,
		"deletion protection blocks deletion":                   c.deletionProtectionBlocksDeletion,
		"deleting a binding deregisters its targets":            c.deletingABindingDeregistersTargets,
		"external-dns deletes records only while it runs":       c.externalDNSDeletesRecordsOnlyWhileItRuns,
		"an ApplicationSet undoes edits":                        c.applicationSetUndoesEdits,
		"RollingSync syncs without automated sync":              c.rollingSyncSyncsWithoutAutomatedSync,
		"a ResourceSet recreates objects":                       c.resourceSetRecreatesObjects,
		"Karpenter needs DNS":                                   c.karpenterNeedsDNS,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func (c testCluster) apply(t *testing.T, manifests string) {
	t.Helper()
	require.NoError(t, c.objects.Apply(t.Context(), must(workloads.Parse(manifests))(t)))
}

func (c testCluster) patch(t *testing.T, path, change string) {
	t.Helper()
	require.NoError(t, c.raw.Patch(kubetypes.MergePatchType).AbsPath(path).Body([]byte(change)).Do(t.Context()).Error())
}

func (c testCluster) remove(t *testing.T, path string) {
	t.Helper()
	require.NoError(t, c.raw.Delete().AbsPath(path).Do(t.Context()).Error())
}

// scale scales a Deployment, and waits until it has exactly that many Ready pods.
func (c testCluster) scale(t *testing.T, namespace, name string, replicas int) {
	t.Helper()
	path := "/apis/apps/v1/namespaces/" + namespace + "/deployments/" + name
	c.patch(t, path, fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))
	waitFor(t, "the pods of "+name, func() bool {
		return strings.Contains(c.getJSON(t, path), `"readyReplicas":1`) == (replicas == 1)
	})
}

func (c testCluster) exists(t *testing.T, path string) bool {
	return !apierrors.IsNotFound(c.raw.Get().AbsPath(path).Do(t.Context()).Error())
}

// getJSON returns an object as JSON, or the body of the error response.
func (c testCluster) getJSON(t *testing.T, path string) string {
	body, _ := c.raw.Get().AbsPath(path).DoRaw(t.Context())
	return string(body)
}

func (c testCluster) waitForText(t *testing.T, path, part string) {
	t.Helper()
	waitFor(t, part+" in "+path, func() bool { return strings.Contains(c.getJSON(t, path), part) })
}

func (c testCluster) waitForDeletion(t *testing.T, path string) {
	t.Helper()
	waitFor(t, path+" to go", func() bool { return !c.exists(t, path) })
}

// hasEvent reports whether the journal has a controller's operation on a resource.
func (c testCluster) hasEvent(t *testing.T, operation, resource string) bool {
	t.Helper()
	events := readJournal(t, journal.EventsFile, func(e journal.Event) bool { return e.Cluster == c.name })
	return slices.ContainsFunc(events, func(e journal.Event) bool {
		return e.Operation == operation && e.Resource == resource
	})
}
