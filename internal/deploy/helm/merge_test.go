package helm

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/kube"
)

func parseObject(t *testing.T, text string) *kube.Object {
	t.Helper()
	objects, err := decodeManifest(text)
	require.NoError(t, err)
	require.Len(t, objects, 1)
	return objects[0]
}

func TestMergePatchesTheLiveObject(t *testing.T) {
	const (
		deployment = "apiVersion: apps/v1\nkind: Deployment\n"
		service    = "apiVersion: v1\nkind: Service\n"
		custom     = "apiVersion: example.com/v1\nkind: Widget\n"
		webhook    = "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\n"
		scaled     = `[{manager: kube-controller-manager, subresource: scale, fieldsV1: {"f:spec": ` +
			`{"f:replicas": {}}}}]`
	)
	containers := func(list string) string { return "spec: {template: {spec: {containers: [" + list + "]}}}" }
	for name, c := range map[string]struct {
		kind, live, managers, target, patch string
		earlier                             []string
		takeOver, leaveRemoved              bool
		yielded                             []ControllerField
	}{
		"a custom resource gets a value that only the stored revision has": {
			kind: custom, earlier: []string{"spec: {size: 2}"}, live: "spec: {size: 1, other: x}",
			target: "spec: {size: 2}",
			patch:  `{"spec":{"size":2}}`,
		},
		"a field that only a failed revision set is removed": {
			kind: custom, earlier: []string{"spec: {size: 1}", "spec: {size: 1, tried: x}"},
			live:   "spec: {size: 1, tried: x}",
			target: "spec: {size: 1}", patch: `{"spec":{"tried":null}}`,
		},
		"an injected container and a null in the chart change nothing": {
			kind: deployment, live: containers("{name: proxy}, {name: app, image: a, workingDir: /}"),
			target: containers("{name: app, image: a, workingDir: null}"),
		},
		"an autoscaler keeps its replicas": {
			kind: deployment, earlier: []string{"spec: {replicas: 2}"}, live: "spec: {replicas: 7}", managers: scaled,
			target: "spec: {replicas: 2, paused: true}", patch: `{"spec":{"paused":true}}`,
		},
		"an autoscaler keeps replicas that the chart stops setting": {
			kind: deployment, earlier: []string{"spec: {replicas: 2}"}, live: "spec: {replicas: 7}", managers: scaled,
			target: "spec: {}",
		},
		"new replicas in the file are written despite an autoscaler": {
			kind: deployment, earlier: []string{"spec: {replicas: 2}"}, live: "spec: {replicas: 7}", managers: scaled,
			target: "spec: {replicas: 3}", patch: `{"spec":{"replicas":3}}`,
		},
		"replicas set by hand are put back": {
			kind: deployment, live: "spec: {replicas: 7}", target: "spec: {replicas: 2}",
			patch:    `{"spec":{"replicas":2}}`,
			managers: `[{manager: kubectl, subresource: scale, fieldsV1: {"f:spec": {"f:replicas": {}}}}]`,
		},
		"an injected caBundle stays, and another controller's field is reported": {
			kind: webhook, live: "webhooks: [{name: a, failurePolicy: Fail, clientConfig: {caBundle: bmV3}}]",
			managers: `[{manager: injector, fieldsV1: {"f:webhooks": {'k:{"name":"a"}': ` +
				`{"f:failurePolicy": {}, "f:clientConfig": {"f:caBundle": {}}}}}}]`,
			target:  "webhooks: [{name: a, failurePolicy: Ignore, clientConfig: {caBundle: b2xk}}]",
			yielded: []ControllerField{{Path: `webhooks[name="a"].failurePolicy`, Manager: "injector"}},
		},
		"a placeholder does not replace a caBundle, whoever set it": {
			kind: webhook, live: "webhooks: [{name: a, clientConfig: {caBundle: bmV3}}]",
			target: "webhooks: [{name: a, clientConfig: {caBundle: Cg==}}]",
		},
		"a port gains a second protocol": {
			kind: service, earlier: []string{"spec: {ports: [{name: t, port: 53}]}"},
			live:   "spec: {ports: [{name: t, port: 53, protocol: TCP}]}",
			target: "spec: {ports: [{name: t, port: 53}, {name: u, port: 53, protocol: UDP}]}",
			patch:  `{"spec":{"ports":[{"name":"t","port":53},{"name":"u","port":53,"protocol":"UDP"}]}}`,
		},
		"a variable that is set twice keeps its order": {
			kind: deployment,
			live: containers(
				"{name: proxy}, {name: app, env: [{name: A, value: a}, {name: B}, {name: A, value: b}]}"),
			target: containers("{name: app, env: [{name: A, value: a}, {name: B}, {name: A, value: b}]}"),
		},
		"a variable that was set twice loses the value that won": {
			kind:    deployment,
			earlier: []string{containers("{name: app, env: [{name: A, value: a}, {name: A, value: b}]}")},
			live:    containers("{name: app, env: [{name: A, value: a}, {name: A, value: b}]}"),
			target:  containers("{name: app, env: [{name: A, value: a}]}"),
			patch:   `{"spec":{"template":{"spec":{"containers":[{"env":[{"name":"A","value":"a"}],"name":"app"}]}}}}`,
		},
		"a new strategy loses the old one's defaults": {
			kind: deployment, earlier: []string{"spec: {}"},
			live:   "spec: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}}",
			target: "spec: {strategy: {type: Recreate, rollingUpdate: null}}",
			patch:  `{"spec":{"strategy":{"rollingUpdate":null,"type":"Recreate"}}}`,
		},
		"a member that a controller added to a custom resource's list stays": {
			kind: custom, earlier: []string{"spec: {routes: [{name: a}]}"},
			live: "spec: {routes: [{name: a}, {name: b, weight: 1}]}",
			managers: `[{manager: router, fieldsV1: {"f:spec": {"f:routes": {'k:{"name":"b"}': {"f:name": {}, ` +
				`"f:weight": {}}}}}}]`,
			target: "spec: {routes: [{name: a}]}",
		},
		"a takeover removes what the manifest set, and nobody else's": {
			kind: custom, takeOver: true, live: "spec: {size: 1, old: {a: b}, theirs: x}", target: "spec: {size: 1}",
			managers: `[{manager: eksflow, operation: Apply, fieldsV1: {"f:spec": {"f:size": {}, "f:old": ` +
				`{"f:a": {}}}}}]`,
			patch: `{"spec":{"old":null}}`,
		},
		"what a patch removed stays away, and other drift does not": {
			kind: custom, leaveRemoved: true, live: "spec: {size: 9}",
			target: "spec: {size: 1, removed: x}", patch: `{"spec":{"size":1}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			head := c.kind + "metadata: {name: a}\n"
			u := Merge{Live: parseObject(t, head+c.live), Target: parseObject(t, head+c.target)}
			u.TakeOver = c.takeOver
			u.SkipMissing = c.leaveRemoved
			for _, earlier := range c.earlier {
				u.Previous = append(u.Previous, parseObject(t, head+earlier))
			}
			if c.managers != "" {
				u.Live.Object["metadata"].(jsonObject)["managedFields"] =
					parseObject(t, head+"list: "+c.managers).Object["list"]
			}
			patch, yielded, err := u.Patch()
			require.NoError(t, err)
			require.Equal(t, c.patch, string(patch))
			require.Equal(t, c.yielded, yielded)
		})
	}
}
