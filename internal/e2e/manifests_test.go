package e2e_test

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const (
	rolePrefix = "arn:aws:iam::123456789012:role/"
	// newClusterFields are the fields that a cluster file needs to create a cluster.
	newClusterFields = "version: 1.34\nroleArn: " + rolePrefix +
		"cluster\nresourcesVpcConfig: {subnetIds: [subnet-a, subnet-b]}\n"
	adminPolicy = "accessPolicies: [{policyArn: " +
		"'arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy', " +
		"accessScope: {type: cluster}}]"
)

// basicCluster returns a cluster with one node, so that it can run pods.
func basicCluster() scenario.Cluster {
	return scenario.Cluster{Version: "1.34", NodeGroups: []scenario.NodeGroup{{Name: "base", Size: 1}}}
}

// writeClusterFile writes the cluster file, and returns its path. In body, ROLE/ expands to the start of a role's ARN,
// and SELF to the worker's ARN.
func (h *harness) writeClusterFile(body string) string {
	body = strings.NewReplacer("ROLE/", rolePrefix, "SELF", h.user.ARN).Replace(body)
	return h.writeFile("cluster.yaml",
		fmt.Sprintf("apiVersion: eksflow/v1\nkind: Cluster\nname: %s\nregion: %s\n%s", h.name, region, body))
}

// apply starts eksflow apply --yes on a cluster file with that body.
func (h *harness) apply(body string, args ...string) *process {
	h.t.Helper()
	return h.eksflow(append([]string{"apply", "-f", h.writeClusterFile(body), "--yes"}, args...)...)
}

// kubeWrites lists every write that the worker sent to Kubernetes.
func (h *harness) kubeWrites() (writes []string) {
	for _, request := range h.kubeRequests() {
		if request.Write && request.Principal == h.user.ARN {
			writes = append(writes, request.Method+" "+request.Path)
		}
	}
	return writes
}

// requireNoWrites requires that the worker sends no write, to AWS or to Kubernetes, during do.
func (h *harness) requireNoWrites(do func()) {
	h.t.Helper()
	aws, kube := len(h.awsWrites()), len(h.kubeWrites())
	do()
	require.Empty(h.t, h.awsWrites()[aws:])
	require.Empty(h.t, h.kubeWrites()[kube:])
}

func (h *harness) kubectlApply(manifest string, flags ...string) {
	h.t.Helper()
	path := h.writeFile("theirs.yaml", manifest)
	// Validation in kubectl downloads the OpenAPI schema, which is slow. The server checks an apply in any case.
	h.kubectl(append([]string{"apply", "--server-side", "--validate=false", "-f", path}, flags...)...)
}

// helm starts the Helm CLI as the sandbox's administrator.
func (h *harness) helm(args ...string) *process {
	h.t.Helper()
	return h.start("helm", append([]string{"--kubeconfig", h.adminKubeconfig()}, args...)...)
}

func (h *harness) aws(args ...string) string {
	h.t.Helper()
	return strings.TrimSpace(h.withEnv(sandbox.env).start("aws", args...).wantExit(0).stdout.String())
}

func webChart() string { return filepath.Join(sandbox.root, "examples/shop/charts/web") }

// writeChart writes a chart from pairs of a file's name and content, and returns its path.
func (h *harness) writeChart(name string, files ...string) string {
	path := h.writeFile(name+"/Chart.yaml", fmt.Sprintf("apiVersion: v2\nname: %s\nversion: 1.0.0\n", name))
	for i := 0; i < len(files); i += 2 {
		h.writeFile(name+"/"+files[i], files[i+1])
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

func pdb(name string, minAvailable int) string {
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

// yamlStream joins objects into a YAML stream.
func yamlStream(objects ...string) string { return "---\n" + strings.Join(objects, "\n---\n") + "\n" }
