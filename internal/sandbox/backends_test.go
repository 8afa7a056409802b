package sandbox_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	certutil "k8s.io/client-go/util/cert"
)

// backend returns a Service and its Deployment, with no replicas yet.
func backend(name string) string {
	return fmt.Sprintf(`
---
{apiVersion: v1, kind: Service, metadata: {name: %[1]s},
  spec: {selector: {app: %[1]s}, ports: [{port: 443, targetPort: 9443}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: 0
  selector: {matchLabels: {app: %[1]s}}
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: app, image: app}]}}
---
`, name)
}

// admissionWebhook returns a webhook that is called for the ConfigMap of the same name.
func admissionWebhook(name string, caBundle []byte) string {
	return fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: hook.example.com
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: {service: {namespace: default, name: %[1]s, path: /mutate}, caBundle: %[2]q}
    objectSelector: {matchLabels: {name: %[1]s}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
`, name, base64.StdEncoding.EncodeToString(caBundle))
}

func (c testCluster) waitForAdmission(t *testing.T, name, refusal string) {
	t.Helper()
	body := fmt.Appendf(nil, `{"metadata":{"name":%[1]q,"labels":{"name":%[1]q}}}`, name)
	waitFor(t, "the webhook's answer "+refusal, func() bool {
		err := c.raw.Post().AbsPath(defaultNamespacePath+"configmaps").Param("dryRun", "All").Body(body).
			Do(t.Context()).Error()
		if refusal == "" {
			return err == nil
		}
		return err != nil && strings.Contains(err.Error(), refusal)
	})
}

func (c testCluster) webhookAdmitsOnlyWithAReadyEndpoint(t *testing.T) {
	c.apply(t, backend("policy")+admissionWebhook("policy", nil))
	c.waitForAdmission(t, "policy", `no endpoints available for service "policy"`)
	c.scale(t, "default", "policy", 1)
	c.waitForAdmission(t, "policy", "")
	c.scale(t, "default", "policy", 0)
	c.waitForAdmission(t, "policy", `no endpoints available for service "policy"`)
}

func (c testCluster) webhookNeedsTheCertificateOfItsBundle(t *testing.T) {
	chain, key, err := certutil.GenerateSelfSignedCertKey("signed.default.svc", nil, nil)
	require.NoError(t, err)
	c.apply(t, backend("signed")+admissionWebhook("signed", chain))
	c.scale(t, "default", "signed", 1)
	c.waitForAdmission(t, "signed", "certificate signed by unknown authority")
	c.apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: signed},
  stringData: {tls.crt: %q, tls.key: %q}}`, chain, key))
	c.waitForAdmission(t, "signed", "")
}

func (c testCluster) conversionNeedsAReadyEndpoint(t *testing.T) {
	c.apply(t, backend("converter")+`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: converter}}}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
    - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: one}}`)
	const newer = "/apis/example.com/v2/widgets/one"
	require.ErrorContains(t, c.raw.Get().AbsPath(newer).Do(t.Context()).Error(), "no endpoints available")
	c.scale(t, "default", "converter", 1)
	c.waitForText(t, newer, `"apiVersion":"example.com/v2"`)
}

func (c testCluster) apiServiceIsAvailableOnlyWithAReadyEndpoint(t *testing.T) {
	c.apply(t, backend("metrics")+`
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io}
spec:
  group: metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: default, name: metrics}`)
	const service = "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io"
	c.waitForText(t, service, "MissingEndpoints")
	c.scale(t, "default", "metrics", 1)
	c.waitForText(t, service, `"type":"Available","status":"True"`)
	c.waitForText(t, "/apis/metrics.k8s.io/v1beta1/namespaces/default/pods", "PodMetricsList")
	waitFor(t, "discovery", func() bool {
		_, lists, err := c.client.Discovery().ServerGroupsAndResources()
		return err == nil && strings.Contains(fmt.Sprint(lists), "PodMetrics")
	})
	c.scale(t, "default", "metrics", 0)
	c.waitForText(t, service, "MissingEndpoints")
}

func TestTheEndpointReportsTheVersionOfAnEKSBuild(t *testing.T) {
	t.Parallel()
	info := must(login(t, sharedCluster, loginToken(t, adminConfig(), sharedCluster, "60")).Discovery().
		ServerVersion())(t)
	require.Regexp(t, `^v1\.33\.\d+-eks-[0-9a-f]{7}$`, info.GitVersion)
	require.Equal(t, "33", info.Minor)
}
