package e2e_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// everydayObjects are those that the API server or a controller changes after they are written.
func everydayObjects(name string) string {
	const pod = `{metadata: {creationTimestamp: null, labels: {app: NAME}}, spec: {tolerations: [], nodeSelector: {},
  containers: [{name: main, image: web, env: [{name: EMPTY, value: ""}], resources: {requests: {cpu: 0.1, memory: 0.125Gi}}}]}}`
	return strings.ReplaceAll(documents(
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: NAME}, spec: {selector: {matchLabels: {app: NAME}},`+
			` template: `+pod+`}}`,
		`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: NAME},
 spec: {minReplicas: 2, maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: NAME}}}`,
		`{apiVersion: v1, kind: Service, metadata: {name: NAME}, spec: {type: NodePort, selector: {app: NAME}, `+
			`ports: [{port: 80}]}}`,
		`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: NAME-db}, spec: {serviceName: NAME, selector: {matchLabels: {app: NAME-db}},
 template: {metadata: {labels: {app: NAME-db}}, spec: {containers: [{name: main, image: db}]}},
 volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}]}}`,
		`{apiVersion: batch/v1, kind: CronJob, metadata: {name: NAME}, spec: {schedule: "* * * * *",
 jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: report}]}}}}}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NAME}, rules: [],
 aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: NAME}, webhooks: [{name: NAME.example.com,
 sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {namespace: default, name: NAME}}}]}`,
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: NAME}}`,
		`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
 metadata: {name: NAME, annotations: {kubernetes.io/service-account.name: NAME}}}`,
	), "NAME", name)
}

func TestEverydayObjectsConvergeAndGoWithoutAFalseAlarm(t *testing.T) {
	w := withCluster(t, plain())
	w.file("app/objects.yaml", everydayObjects("app"))
	file := func(setting string) string {
		w.file("app/kustomization.yaml",
			"resources: [objects.yaml]\nconfigMapGenerator: [{name: settings, literals: [mode="+setting+"]}]\n")
		chart := w.chart("web", "templates/all.yaml", everydayObjects("web"), "templates/mode.yaml",
			documents(configMap("mode", setting)))
		return "manifests: [{name: app, path: app, wait: false}]\n" +
			"releases: [{name: web, namespace: default, wait: false, chart: " + chart + "}]\n" +
			"patches: [{name: tuned, dependsOn: [web], type: strategic, target: {apiVersion: apps/v1, kind: " +
			"Deployment, namespace: default, name: web}," +
			" apply: {spec: {template: {spec: {containers: [{name: main, image: tuned}]}}}}}]"
	}
	w.apply(file("a")).exits(0)
	w.kubectl("scale", "deployment/app", "deployment/web", "--replicas", "2") // As their autoscalers would.
	w.kubectl("rollout", "restart", "deployment/app", "deployment/web")
	w.kubectl("patch", "validatingwebhookconfiguration", "app", "web", "--field-manager", "cainjector",
		"--type", "json",
		"-p", `[{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Y2E="}]`)
	w.writesNothing(func() {
		require.NotContains(t, w.apply(file("a"), "--prune").exits(0).says("Nothing to do").output(), "WARNING")
	})

	w.apply(file("b"), "--prune").exits(0).says("- delete ConfigMap default/settings-")
	require.Equal(t, "2 tuned", w.get("default", "deployment/web", "{.spec.replicas} {..containers[0].image}"))
	require.Equal(t, "b", w.get("default", "configmaps", "{.items[*].data.mode}"))

	w.apply("", "--prune").exits(0)
	require.Empty(t, w.get("default", "deployments,statefulsets,cronjobs,secrets", "{.items[*].metadata.name}"))
	require.Equal(t, "data-app-db-0 data-web-db-0", w.get("default", "pvc", "{.items[*].metadata.name}"))
}
