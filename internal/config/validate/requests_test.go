package validate_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/workflows/api"
)

const role = `"arn:aws:iam::123456789012:role/a"`

func check[T any](t *testing.T, request string, encrypted bool) error {
	t.Helper()
	in := validate.Input[T]{Encrypted: encrypted}
	require.NoError(t, json.Unmarshal([]byte(request), &in))
	return in.Validate()
}

// requireMistakes puts each fragment in place of the template's @, and requires the mistake that it is filed under.
func requireMistakes[T any](t *testing.T, template string, fragments map[string]string) {
	t.Helper()
	for want, fragment := range fragments {
		require.ErrorContains(t, check[T](t, strings.Replace(template, "@", fragment, 1), false), want, fragment)
	}
}

const applyTemplate = `{"spec": {"name": "shop", "region": "us-west-2", @}}`

func TestMistakesInClusterSettingsNameTheirField(t *testing.T) {
	requireMistakes[api.ApplyInput](t, applyTemplate, map[string]string{
		"spec.apiVersion: is":         `"apiVersion": "eksflow/v2"`,
		"give Cluster":                `"kind": "Fleet"`,
		"spec.roleArn: ":              `"roleArn": "admin"`,
		"spec.tags.aws:a: ":           `"tags": {"aws:a": "b"}`,
		"subnetIds: needs at least":   `"resourcesVpcConfig": {"subnetIds": ["a"]}`,
		"nothing could reach":         `"resourcesVpcConfig": {"endpointPublicAccess": false}`,
		"publicAccessCidrs[0]: ":      `"resourcesVpcConfig": {"publicAccessCidrs": ["192.0.2.1"]}`,
		"api is listed twice":         `"logging": {"clusterLogging": [{"types": ["api", "api"], "enabled": true}]}`,
		"provider.keyArn: ":           `"encryptionConfig": [{"provider": {"keyArn": "key"}}]`,
		"computeConfig.enabled: Auto": `"storageConfig": {"blockStorage": {"enabled": true}}`,
	})
}

func TestMistakesInAccessNameTheirField(t *testing.T) {
	const entry = `{"principalArn": ` + role
	requireMistakes[api.ApplyInput](t, applyTemplate, map[string]string{
		"is also accessEntries[0]": `"accessEntries": [` + entry + `}, ` + entry + `}]`,
		"takes no username":        `"accessEntries": [` + entry + `, "type": "EC2_LINUX", "username": "a"}]`,
		"kubernetesGroups[0]: ":    `"accessEntries": [` + entry + `, "kubernetesGroups": ["system:masters"]}]`,
		"belongs under mapRoles":   `"awsAuth": {"mapUsers": [{"rolearn": ` + role + `}]}`,
		"[0].roleArn: is missing":  `"podIdentities": [{"namespace": "a", "serviceAccount": "a"}]`,
		"accessScope.namespaces: ": `"accessEntries": [` + entry + `,
			"accessPolicies": [{"accessScope": {"type": "namespace"}}]}]`,
		"in authentication mode API": `"accessConfig": {"authenticationMode": "API"},
			"awsAuth": {"mapRoles": [{"rolearn": ` + role + `}]}`,
	})
}

func TestMistakesInComputeNameTheirField(t *testing.T) {
	requireMistakes[api.ApplyInput](t, applyTemplate, map[string]string{
		"[0].scalingConfig: needs":  `"nodeGroups": [{"name": "a", "scalingConfig": {"minSize": 3, "maxSize": 2}}]`,
		"needs an id or a name":     `"nodeGroups": [{"name": "a", "launchTemplate": {"version": "1"}}]`,
		"[0].diskSize: cannot":      `"nodeGroups": [{"name": "a", "launchTemplate": {"id": "a"}, "diskSize": 9}]`,
		"[0].labels.a b: ":          `"nodeGroups": [{"name": "a", "labels": {"a b": "c"}}]`,
		"taints[0].effect: is":      `"nodeGroups": [{"name": "a", "taints": [{"key": "a"}]}]`,
		"selectors: has 0":          `"fargateProfiles": [{"name": "a", "podExecutionRoleArn": ` + role + `}]`,
		"addons[0].version: ":       `"addons": [{"name": "coredns", "version": "newest"}]`,
		"[0].configurationValues: ": `"addons": [{"name": "coredns", "configurationValues": {"a": "${ssm:/a}"}}]`,
	})
}

func TestMistakesInItemsNameTheirField(t *testing.T) {
	const release = `"namespace": "a", "repo": "https://charts.invalid", "chart": "c"`
	requireMistakes[api.ApplyInput](t, applyTemplate, map[string]string{
		"exactly one of path, url":     `"manifests": [{"name": "a"}]`,
		"[0].path: names a local file": `"manifests": [{"name": "a", "path": "k8s"}]`,
		"[0].digest: is missing":       `"manifests": [{"name": "a", "url": "https://host.invalid/a.yaml"}]`,
		"patches[0].apply: must be":    `"patches": [{"name": "a", "type": "json", "apply": {}}]`,
		"[0].version: is missing":      `"releases": [{"name": "a", ` + release + `}]`,
		"is also the name of":          `"manifests": [{"name": "a"}], "patches": [{"name": "a"}]`,
		`did you mean "crds"?`:         `"manifests": [{"name": "a", "dependsOn": ["crd"]}, {"name": "crds"}]`,
		"forms a cycle: a -> b -> a": `"manifests": [
			{"name": "a", "dependsOn": ["b"]}, {"name": "b", "dependsOn": ["a"]}]`,
		"goes after an upgrade": `"manifests": [
			{"name": "a", "beforeUpgrade": true, "dependsOn": ["b"]}, {"name": "b"}]`,
		"is the same Helm release": `"releases": [
			{"name": "a", ` + release + `}, {"name": "b", "releaseName": "a", ` + release + `}]`,
	})
}

func TestLiteralSecretIsAcceptedOnlyEncryptedAndIsNeverQuoted(t *testing.T) {
	const secret = "made-up-for-this-test"
	release := func(fields string) string {
		return `"releases": [{"name": "a", "namespace": "a", "chart": "oci://host.invalid/c", "version": "1", ` +
			fields + `}]`
	}
	apply := func(fragment string, encrypted bool) error {
		return check[api.ApplyInput](t, strings.Replace(applyTemplate, "@", fragment, 1), encrypted)
	}
	values := `"values": {"db": {"password": "` + secret + `"}}`
	for path, fragment := range map[string]string{
		"releases[0].password":           release(`"password": "` + secret + `"`),
		"releases[0].values.db.password": release(values),
		"manifests[0].objects[0]": `"manifests": [{"name": "a",
			"objects": [{"apiVersion": "v1", "kind": "Secret", "stringData": {"a": "` + secret + `"}}]}]`,
	} {
		err := apply(fragment, false)
		require.ErrorContains(t, err, "spec."+path+": holds a literal secret")
		require.NotContains(t, err.Error(), secret)
		require.NoError(t, apply(fragment, true))
	}
	require.NoError(t, apply(release(values+`, "harmless": ["db"]`), false))
	require.NoError(t, apply(release(`"password": "${ssm:/a}"`), false))
}

func TestMistakesInUpgradeOptionsNameTheirField(t *testing.T) {
	requireMistakes[api.UpgradeInput](t, `{`+shop+`, "version": "1.34", @}`, map[string]string{
		"addons.a: has both":        `"addons": {"a": {"skip": true, "version": "latest"}}`,
		"nodeGroups.a: has skip":    `"nodeGroups": {"a": {"skip": true, "force": true}}`,
		"is not CHECK:OBJECT":       `"waive": ["pdb"]`,
		"steady: is 2h":             `"steady": "2h"`,
		"planHash: ":                `"planHash": "abc"`,
		"needs exactly one of url":  `"healthChecks": [{"name": "a"}]`,
		"[0].url: holds a user":     `"healthChecks": [{"name": "a", "url": "https://a:b@host.invalid"}]`,
		"[0].url: has a literal":    `"healthChecks": [{"name": "a", "url": "https://host.invalid?token=made-up-one"}]`,
		"[0].job: is not a Job":     `"healthChecks": [{"name": "a", "job": {"kind": "Pod"}}]`,
		"windows[0].timeZone: ":     `"windows": [{"start": "1:00", "end": "2:00", "timeZone": "Berlin"}]`,
		"windows[0].end: equals":    `"windows": [{"start": "1:00", "end": "01:00", "timeZone": "UTC"}]`,
		"windows[0].days: is empty": `"windows": [{"days": [], "start": "1:00", "end": "2:00", "timeZone": "UTC"}]`,
	})
}

func TestMistakesInAFleetNameTheirStageAndCluster(t *testing.T) {
	const member = `{"name": "shop", "region": "us-west-2"`
	const stage = `{"name": "a", "clusters": [` + member
	requireMistakes[api.FleetInput](t, `{"fleet": {"name": "all", "version": "1.34", @}}`, map[string]string{
		"fleet.stages[0].clusters: is missing": `"stages": [{"name": "a"}]`,
		"is also stages[0].clusters[0]":        `"stages": [` + stage + `}, ` + member + `}]}]`,
		"stages[0].toleratedFailures: ":        `"stages": [` + stage + `}], "toleratedFailures": 1}]`,
		"stages[0].clusters[0].waive: ":        `"stages": [` + stage + `, "waive": ["pdb"]}]}]`,
		"fleet.upgrade.nodeGroups: ":           `"upgrade": {"nodeGroups": {"a": {}}}`,
		"the name of one under upgrade": `"upgrade": {"healthChecks": [{"name": "a"}]},
			"stages": [` + stage + `, "healthChecks": [{"name": "a"}]}]}]`,
	})
}

func TestOnlyADryRunOfATeardownNeedsNoConfirmation(t *testing.T) {
	require.NoError(t, check[api.TeardownInput](t, `{`+shop+`, "dryRun": true}`, false))
	requireMistakes[api.TeardownInput](t, `{`+shop+`, @}`, map[string]string{
		"confirm: is missing": `"autoApprove": true`, "volumes: ": `"volumes": "destroy"`,
	})
}

func TestMalformedPauseStillPausesAndAMalformedResumeDoesNotResume(t *testing.T) {
	require.NoError(t, check[api.Pause](t, `{"why": 1}`, false))
	require.ErrorContains(t, check[api.Resume](t, `{"skpi": true}`, false), `did you mean "skip"?`)
	require.NoError(t, check[api.Skip](t, `"shop"`, false))
	require.ErrorContains(t, check[api.Skip](t, `{}`, false), "cluster: is missing")
}
