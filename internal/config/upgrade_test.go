package config_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/workflows/api"
)

const upgradeHead = "apiVersion: eksflow/v1\nkind: Upgrade\n"

func loadUpgrade(t *testing.T, dir, content string) (api.Upgrade, error) {
	file, err := config.Read(write(t, dir, "upgrade.yaml", content))
	require.NoError(t, err)
	return file.Upgrade(config.Options{})
}

func TestUpgradeFileIsTheSameInEverySavedFormAndInAFleet(t *testing.T) {
	example, err := os.ReadFile("../../examples/upgrade.yaml")
	require.NoError(t, err)
	dir := t.TempDir()
	write(t, dir, "values.yaml", "replicas: 3\n")
	clean := strings.Replace(string(example), "    crds: update\n", "    valuesFiles: [values.yaml]\n", 1)
	want, err := loadUpgrade(t, dir, clean)
	require.NoError(t, err)
	require.Equal(t, "1.9.0", want.Releases[0].Versions[35])
	require.JSONEq(t, `{"replicas":3}`, string(want.Releases[0].Values))

	forms := savedForms(t)
	forms["unquoted minors"] = strings.NewReplacer(`"1.33"`, "1.33", `"1.35"`, "1.35", `"1.36"`, "v1.36").Replace
	for name, save := range forms {
		got, err := loadUpgrade(t, dir, save(clean))
		require.NoError(t, err, name)
		require.JSONEq(t, toJSON(t, want), toJSON(t, got), name)
	}

	file, err := config.Read(write(t, dir, "fleet.yaml", strings.Replace(cleanFleet, "1.30", "1.36", 1)+
		"upgrade:\n  "+strings.ReplaceAll(clean, "\n", "\n  ")))
	require.NoError(t, err)
	fleet, err := file.Fleet(config.Options{})
	require.NoError(t, err)
	require.Equal(t, want, fleet.Upgrade)
}

func toJSON(t *testing.T, value any) string {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}

func TestMistakesInAnUpgradeFileAreNamed(t *testing.T) {
	release := func(fields string) string {
		return `releases: [{name: a, namespace: a, chart: "oci://example.com/a", ` + fields + "}]"
	}
	hook := func(fields string) string { return "hooks: [{name: a, when: afterNodes, " + fields + "}]" }
	const app = "apiVersion: v1, kind: Service, name: a"
	for body, want := range map[string]string{
		release(`version: 1.0.0`):                                "releases[0].versions: is missing",
		release(`versions: {"1.33": 1.0.0, "1.35": 2.0.0}`):      "has no chart version for 1.34",
		release(`versions: {"1.33": 2.0.0, "1.34": 1.0.0}`):      "older than the 2.0.0 of 1.33",
		release(`versions: {"1.33": "^1.0"}`):                    "is not an exact chart version",
		release(`versions: {"1.33": }`):                          "is not an exact chart version",
		release(`versions: {"1.33.2": 1.0.0}`):                   `:3: releases[0].versions.1.33.2: "1.33.2"`,
		release(`versions: {"1.33": 1.0.0, v1.33: 2.0.0}`):       "is given twice",
		release(`versions: {"1.33": 1.0.0}, when: afterAddons`):  `releases[0].when: "afterAddons" is not allowed`,
		release(`versions: {"1.33": 1.0.0}, password: hunter22`): "releases[0].password: it holds a literal secret",
		release(`versions: {"1.33": 1.0.0}, valuesFiles: [no]`):  "there is no such file",
		release(`versions: {"1.33": 1.0.0}, dependsOn: [b]}, {name: b, namespace: a, chart: "oci://example.com/b", ` +
			`when: afterNodes, versions: {"1.33": 1.0.0}`): "b moves at afterNodes, which is later",
		`releases: [{name: a, namespace: a, chart: ./a, versions: {"1.33": 1.0.0}}]`: "only with repo",
		`hooks: [{name: a, url: "https://example.com"}]`:                             "hooks[0].when: is missing",
		hook(`timeout: 1h`): "needs exactly one of job, url and waitFor",
		hook(`url: "https://example.com", token: hunter22`):                      "token: holds a literal",
		hook(`url: "https://hooks.slack.com/services/T0000/B0000/abcdefgh1234"`): "url: holds a literal",
		hook(`job: {apiVersion: v1, kind: Pod}`):                                 "is not a Job",
		hook(`waitFor: {` + app + `}`):                                           "needs a field with its value",
		hook(`waitFor: {` + app + `, field: ".a[", value: b}`):                   "is not a JSONPath",
		hook(`waitFor: {` + app + `, field: .a, value: "${version}"}`):           "has an unknown placeholder",
		hook(`waitFor: {apiVersion: v1, kind: Secret, name: a, condition: A}`):   "is a Secret",
		`version: "1.34"`: "version: unknown field",
	} {
		_, err := loadUpgrade(t, t.TempDir(), upgradeHead+body+"\n")
		require.ErrorContains(t, err, "upgrade.yaml", body)
		require.ErrorContains(t, err, want, body)
		require.NotContains(t, err.Error(), "hunter22")
	}
	_, err := loadUpgrade(t, t.TempDir(), cleanFleet)
	require.ErrorContains(t, err, "this is a fleet file")
	_, err = loadUpgrade(t, t.TempDir(), upgradeHead+hook(`url: "${ssm:/webhook}"`))
	require.NoError(t, err)
}
