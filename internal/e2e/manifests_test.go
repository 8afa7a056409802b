package e2e_test

import (
	"fmt"
	"path/filepath"
	"strings"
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
	admin := h.withEnv(sandbox.env).withEnv(map[string]string{
		"AWS_ACCESS_KEY_ID": h.admin.AccessKeyID, "AWS_SECRET_ACCESS_KEY": h.admin.SecretAccessKey,
	})
	return strings.TrimSpace(admin.start("aws", args...).wantExit(0).stdout.String())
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

// deploymentWith returns a Deployment with more fields in its pod spec.
func deploymentWith(name string, replicas int, fields string) string {
	return strings.Replace(deployment(name, name, replicas), "spec: {containers:", "spec: {"+fields+", containers:", 1)
}

// deploymentOnNodes returns a Deployment that runs only on nodes with a label.
func deploymentOnNodes(name string, replicas int, selector string) string {
	return deploymentWith(name, replicas, "nodeSelector: {"+selector+"}")
}

// deploymentCrashingOn returns a Deployment whose pods crash on kubelets of one minor.
func deploymentCrashingOn(name, version string) string {
	return strings.Replace(deployment(name, name, 2), "template: {metadata: {",
		`template: {metadata: {annotations: {sandbox.eksflow.io/breaks-on: "`+version+`"}, `, 1)
}

// withMetadata adds fields to an object's own metadata.
func withMetadata(object, fields string) string {
	return strings.Replace(object, "metadata: {", "metadata: {"+fields+", ", 1)
}
