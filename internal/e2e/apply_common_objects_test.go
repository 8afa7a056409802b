package e2e_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// commonObjects returns objects that the API server or a controller changes after they are written.
func commonObjects(name string) string {
	const pod = `{metadata: {creationTimestamp: null, labels: {app: NAME}}, spec: {tolerations: [], nodeSelector: {},
  containers: [{name: main, image: web, env: [{name: EMPTY, value: ""}], resources: {requests: {cpu: 0.1,
    memory: 0.125Gi}}}]}}`
	return strings.ReplaceAll(yamlStream(
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: NAME}, spec: {selector: {matchLabels: {app: NAME}},`+
			` template: `+pod+`}}`,
		`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: NAME},
 spec: {minReplicas: 2, maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: NAME}}}`,
		`{apiVersion: v1, kind: Service, metadata: {name: NAME}, spec: {type: NodePort, selector: {app: NAME}, `+
			`ports: [{port: 80}]}}`,
		`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: NAME-db}, spec: {serviceName: NAME,
  selector: {matchLabels: {app: NAME-db}},
 template: {metadata: {labels: {app: NAME-db}}, spec: {containers: [{name: main, image: db}]}},
 volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce],
   resources: {requests: {storage: 1024Mi}}}}]}}`,
		`{apiVersion: batch/v1, kind: CronJob, metadata: {name: NAME}, spec: {schedule: "* * * * *",
 jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: report}]}}}}}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NAME}, rules: [],
 aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: NAME},
  webhooks: [{name: NAME.example.com,
 sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {namespace: default,
   name: NAME}}}]}`,
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: NAME}}`,
		`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
 metadata: {name: NAME, annotations: {kubernetes.io/service-account.name: NAME}}}`,
	), "NAME", name)
}

func TestCommonObjectsConvergeAndArePrunedWithoutWarnings(t *testing.T) {
	h := setupCluster(t, basicCluster())
	h.writeFile("app/objects.yaml", commonObjects("app"))
	file := func(setting string) string {
		h.writeFile("app/kustomization.yaml",
			"resources: [objects.yaml]\nconfigMapGenerator: [{name: settings, literals: [mode="+setting+"]}]\n")
		chart := h.writeChart("web", "templates/all.yaml", commonObjects("web"), "templates/mode.yaml",
			yamlStream(configMap("mode", setting)))
		return "manifests: [{name: app, path: app, wait: false}]\n" +
			"releases: [{name: web, namespace: default, wait: false, chart: " + chart + "}]\n" +
			"patches: [{name: tuned, dependsOn: [web], type: strategic, target: {apiVersion: apps/v1, kind: " +
			"Deployment, namespace: default, name: web}," +
			" apply: {spec: {template: {spec: {containers: [{name: main, image: tuned}]}}}}}]"
	}
	h.apply(file("a")).wantExit(0)
	h.kubectl("scale", "deployment/app", "deployment/web", "--replicas", "2") // As their autoscalers would.
	h.kubectl("rollout", "restart", "deployment/app", "deployment/web")
	h.kubectl("patch", "validatingwebhookconfiguration", "app", "web", "--field-manager", "cainjector",
		"--type", "json",
		"-p", `[{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Y2E="}]`)
	h.requireNoWrites(func() {
		require.NotContains(t,
			h.apply(file("a"), "--prune").wantExit(0).wantOutput("Nothing to do").output(), "WARNING")
	})

	h.apply(file("b"), "--prune").wantExit(0).wantOutput("- delete ConfigMap default/settings-")
	require.Equal(t, "2 tuned", h.getField("default", "deployment/web", "{.spec.replicas} {..containers[0].image}"))
	require.Equal(t, "b", h.getField("default", "configmaps", "{.items[*].data.mode}"))

	h.apply("", "--prune").wantExit(0)
	require.Empty(t, h.getField("default", "deployments,statefulsets,cronjobs,secrets", "{.items[*].metadata.name}"))
	require.Equal(t, "data-app-db-0 data-web-db-0", h.getField("default", "pvc", "{.items[*].metadata.name}"))
}
