package e2e_test

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const (
	roles = "arn:aws:iam::123456789012:role/"
	// creatable is what a file needs where there is no cluster yet.
	creatable = "version: 1.34\nroleArn: " + roles + "cluster\nresourcesVpcConfig: {subnetIds: [subnet-a, subnet-b]}\n"
	asAdmin   = "accessPolicies: [{policyArn: 'arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy', " +
		"accessScope: {type: cluster}}]"
)

// plain is a cluster that can run pods.
func plain() scenario.Cluster {
	return scenario.Cluster{Version: "1.34", NodeGroups: []scenario.NodeGroup{{Name: "base", Size: 1}}}
}

// spec writes the world's cluster file. ROLE/ in it begins a role's ARN, and SELF is the worker's.
func (w *world) spec(body string) string {
	body = strings.NewReplacer("ROLE/", roles, "SELF", w.user.ARN).Replace(body)
	return w.file("cluster.yaml",
		fmt.Sprintf("apiVersion: eksflow/v1\nkind: Cluster\nname: %s\nregion: %s\n%s", w.name, region, body))
}

// apply approves whatever the plan is, unless it is a dry run.
func (w *world) apply(body string, args ...string) *process {
	w.t.Helper()
	return w.eksflow(append([]string{"apply", "-f", w.spec(body), "--yes"}, args...)...)
}

// kubeWrites names every write that the worker sent to Kubernetes.
func (w *world) kubeWrites() (writes []string) {
	for _, request := range w.kubeRequests() {
		if request.Write && request.Principal == w.user.ARN {
			writes = append(writes, request.Method+" "+request.Path)
		}
	}
	return writes
}

// writesNothing requires that the worker sends no write, to AWS or to Kubernetes, during do.
func (w *world) writesNothing(do func()) {
	w.t.Helper()
	aws, kube := len(w.writes()), len(w.kubeWrites())
	do()
	require.Empty(w.t, w.writes()[aws:])
	require.Empty(w.t, w.kubeWrites()[kube:])
}

// get prints one field of an object, or nothing if there is no such object.
func (w *world) get(namespace, object, jsonPath string) string {
	w.t.Helper()
	return w.kubectl("get", "--ignore-not-found", "-n", namespace, object, "-o", "jsonpath="+jsonPath)
}

func (w *world) create(manifest string, flags ...string) {
	w.t.Helper()
	w.kubectl(append([]string{"apply", "--server-side", "-f", w.file("theirs.yaml", manifest)}, flags...)...)
}

// helm is the real CLI, through the back door.
func (w *world) helm(args ...string) *process {
	w.t.Helper()
	return w.start("helm", append([]string{"--kubeconfig", w.backDoor()}, args...)...)
}

func (w *world) aws(args ...string) string {
	w.t.Helper()
	return strings.TrimSpace(w.with(sandbox.env).start("aws", args...).exits(0).stdout.String())
}

func webChart() string { return filepath.Join(sandbox.root, "examples/shop/charts/web") }

// chart writes a chart from pairs of a file's name and content, and returns its path.
func (w *world) chart(name string, files ...string) string {
	path := w.file(name+"/Chart.yaml", fmt.Sprintf("apiVersion: v2\nname: %s\nversion: 1.0.0\n", name))
	for i := 0; i < len(files); i += 2 {
		w.file(name+"/"+files[i], files[i+1])
	}
	return filepath.Dir(path)
}

func configMap(name, value string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %q}}`, name, value)
}

func deployment(name, image string, replicas int) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {replicas: %[3]d, `+
		`selector: {matchLabels: {app: %[1]s}},`+
		` template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: %[2]q}]}}}}`, name,
		image, replicas)
}

func budget(name string, minAvailable int) string {
	return fmt.Sprintf(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %[1]s}, spec: `+
		`{minAvailable: %d, selector: {matchLabels: {app: %[1]s}}}}`, name, minAvailable)
}

func crd(plural, description string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: `+
		`%[1]s.example.com}, spec: {group: example.com,`+
		` scope: Namespaced, names: {plural: %[1]s, kind: K%[1]s}, versions: [{name: v1, served: true, storage: true,`+
		` schema: {openAPIV3Schema: {type: object, description: %[2]q, x-kubernetes-preserve-unknown-fields: `+
		`true}}}]}}`, plural, description)
}

// documents is a YAML stream.
func documents(objects ...string) string { return "---\n" + strings.Join(objects, "\n---\n") + "\n" }
