package redact_test

import (
	"bytes"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/secrets/redact"
)

func TestMessagesLoseQueriesAndUserInfo(t *testing.T) {
	for message, want := range map[string]string{
		"https://b.test/a.yaml?X-Amz-Signature=hunter2&x=1 answered 403": "https://b.test/a.yaml answered 403",
		"cannot download http://b.test:80/a?sig=hunter2: refused":        "cannot download http://b.test:80/a: refused",
		`Get "https://b.test/v2/?token=hunter2": EOF`:                    `Get "https://b.test/v2/": EOF`,
		"see postgres://app:hunter2@db:5432/shop.":                       "see postgres://db:5432/shop.",
		"redis://:hun@ter/2@cache and https://hunter2@git.test/a":        "redis://cache and https://git.test/a",
		"https://hooks.slack.com/services/T0000/B0000/hunter2hunter2":    "https://hooks.slack.com/services/(hidden)",
		"oci://host:5000/chart@sha256:ab; is it https://b.test/a?": "oci://host:5000/chart@sha256:ab; " +
			"is it https://b.test/a?",
	} {
		require.Equal(t, want, redact.Text(message))
	}
}

func TestLogsAreRedacted(t *testing.T) {
	var out bytes.Buffer
	logger := slog.New(slog.NewJSONHandler(&out, &slog.HandlerOptions{ReplaceAttr: redact.LogAttr}))
	logger.Warn("GET http://a.test/?t=hunter2", "Error", errors.New("http://u:hunter2@b.test failed"), "Attempt", 3)
	require.Contains(t, out.String(), `"msg":"GET http://a.test/","Error":"http://b.test failed","Attempt":3`)
}

func TestKubernetesErrorsQuoteNoObjectOrSecretField(t *testing.T) {
	for message, want := range map[string]string{
		`spec.template: Invalid value: {"env":[{"value":"hunter2}"}]}: field is immutable`: `spec.template: ` +
			`Invalid value: (hidden): field is immutable`,
		`spec: Invalid value: ` +
			`core.PodSpec{Env:[]core.EnvVar{{Value:"hunter2"}}}: no`: `spec: Invalid value: (hidden): no`,
		`spec.selector: Invalid value: ` +
			`map[string]string{"a":"hunter2"}: no`: `spec.selector: Invalid value: (hidden): no`,
		`args: Invalid value: ["-p","hunter2"]: no`: `args: Invalid value: (hidden): no`,
		`patch: Invalid value: ` +
			`"{\"a\":\"hunter2\"}": bad`: `patch: Invalid value: (hidden): bad`,
		`[spec.env[0].value: Invalid value: "hunter2": no, spec.port: ` +
			`Invalid value: 0: no]`: `[spec.env[0].value: Invalid value: (hidden): no, spec.port: ` +
			`Invalid value: 0: no]`,
		`spec.adminPassword: Invalid value: ` +
			`"hunter2": too short`: `spec.adminPassword: Invalid value: (hidden): too short`,
		"The order in patch list:\n[map[name:A value:hunter2]]\n doesn't match": "The order in " +
			"patch list:\n[(hidden)]\n doesn't match",
		`.data.a: expected string, ` +
			`got &value.valueUnstructured{Value:123456}`: `.data.a: expected string, got (hidden)`,
		"pod updates may not change fields\n@@ -5,7 +5,7 @@\n   \"Value\": " +
			"\"hunter2\"\n-  a\n+": "pod updates may not change fields (hidden)",
		"spec is immutable\n\u00a0\u00a0core.PodSpec{\n\u00a0\u00a0\tValue: " +
			"\"hunter2\",\n  }": "spec is immutable (hidden)",
		`spec.accessModes: Unsupported value: "ReadWriteonce": supported values: "ReadOnlyMany"`: `spec.accessModes: ` +
			`Unsupported value: "ReadWriteonce": supported values: "ReadOnlyMany"`,
		`cannot unmarshal number into a field of type map[string]string`: `cannot unmarshal ` +
			`number into a field of type map[string]string`,
	} {
		require.Equal(t, want, redact.Text(message))
	}
}

func credentialPaths(t *testing.T, document string) (found []string) {
	t.Helper()
	var tree any
	require.NoError(t, yaml.Unmarshal([]byte(document), &tree), document)
	for _, credential := range redact.Credentials(tree) {
		found = append(found, credential.Path)
	}
	return slices.Compact(found)
}

func TestLiteralCredentialsAreFound(t *testing.T) {
	for document, want := range map[string]string{
		"grafana: {adminPassword: hunter2}":                                      "grafana.adminPassword",
		"password: 123456":                                                       "password",
		"password: pa$$word":                                                     "password",
		"password: password1":                                                    "password",
		"password: {value: hunter2}":                                             "password.value",
		"env: {PGPASSWORD: hunter2}":                                             "env.PGPASSWORD",
		"env: [{name: A, value: b}, {name: API_TOKEN, value: abc}]":              "env[1].value",
		"aws: {secretAccessKey: /k3J+abc/Def}":                                   "aws.secretAccessKey",
		"s3: {secretKey: hunter2}":                                               "s3.secretKey",
		"datadog: {apiKey: abc123}":                                              "datadog.apiKey",
		"oidc: {client_secret: letters}":                                         "oidc.client_secret",
		"secret: hunter2":                                                        "secret",
		"githubSecret: 0d4f6a1c-77aa-4be1-9c1d-5e2f":                             "githubSecret",
		`config: '{"db":{"password":"hunter2"}}'`:                                "config",
		"config: Server=db;Password=hunter2;":                                    "config",
		"config: 'Authorization: Bearer hunter2'":                                "config",
		"tokens: [abc]":                                                          "tokens[0]",
		"dsn: postgres://app:hunter2@db/shop":                                    "dsn",
		"dsn: postgres://app:hunter2@${ssm:/host}/shop":                          "dsn",
		"cache: redis://:123456@cache":                                           "cache",
		"from: https://b.test/a?v=1&X-Amz-Signature=abc":                         "from",
		"from: https://b.test/a?access_token=abcdef":                             "from",
		"to: https://hooks.slack.com/services/T000/B000/XXXXXXXXXXXX":            "to",
		"args: [--db-password=hunter2]":                                          "args[0]",
		"args: [--password, hunter2, --verbose]":                                 "args[1]",
		"config: |\n  connectors:\n  - clientSecret: hunter2\n":                  "config",
		"key: |\n  -----BEGIN EC PRIVATE KEY-----\n  AAAAAAAAAAAAAAAAAAAAAAAA\n": "key",
		"extraObjects: [{kind: Secret, stringData: {a: b}}]":                     "extraObjects[0].stringData.a",
	} {
		require.Equal(t, []string{want}, credentialPaths(t, document), document)
	}
}

func TestNamesOfSecretsAreNotCredentials(t *testing.T) {
	require.Empty(t, credentialPaths(t, `
existingSecret: argocd-redis2
secretName: tls
passwordKey: admin-password
automountServiceAccountToken: true
mountServiceAccountToken: "false"
tokenExpiration: 3600
bearerTokenFile: /var/run/secrets/token
imagePullSecrets: [regcred, {name: ecr2}]
imagePullSecret: ecr2
envFromSecret: env2
tls: {secret: shop-tls-2024}
webhook: {secret: k8s-hook}
passwordSecret: postgres
annotations: {checksum/secret: 87daa00d, nginx.ingress.kubernetes.io/auth-secret: shop/basic-auth}
authorization: Webhook
header: "Authorization: Bearer ${ssm:/a}"
awsAccessSecret: {name: aws-secret, keyId: key_id, accessKey: access_key}
db: {existingSecret: db, secretKey: pg}
auth: {secretKeys: {password: pg-pass}}
data: [{secretKey: a, remoteRef: {key: b}}]
empty: {password: "", token: null, apiKey: " "}
references: {password: "${ssm:/a}", url: "postgres://app:${secretsmanager:db#password}@db",
  link: "https://a.test/?token=${ssm:/a}"}
variables: [{password: $DB_PASSWORD}, {password: $(DB_PASSWORD)}, {clientSecret: $dex.github.secret},
  {token: "{{ .Values.a }}"}]
placeholder: {apiKey: <DATADOG_API_KEY>}
privateKey: /etc/tls/tls.key
env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: a, key: token}}}]
tolerations: [{key: dedicated, value: infra}]
args: [--token-file=/etc/token, --use-token, --verbose]
repo: ssh://git@github.test:22/a/b
config: |
  # password: example
  password: ${PASSWORD}
  proxy_pass: http://backend
`))
}

func TestCredentialsOfALiveObjectAreHiddenInAnyMessage(t *testing.T) {
	var secrets redact.Secrets
	secrets.RememberIn(map[string]any{"env": []any{
		map[string]any{"name": "DB_PASSWORD", "value": "hunter2"}, map[string]any{"name": "MODE", "value": "denied"},
	}})
	require.Equal(t, "the webhook denied (hidden)", secrets.Redact("the webhook denied hunter2"))
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{
		`a: Invalid value: []x.Y{{"\`, "map[", "&a.B{", "Invalid value: ", "x\n@@ -1", "password: ${",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, before string) {
		if strings.Contains(before, "hunter2") {
			return
		}
		message := before + " https://me:hunter2@a.test/b?c=hunter2"
		require.NotContains(t, redact.Text(message), "hunter2")
		require.NotContains(t, redact.FromFile.Show(nil, message, message), "hunter2")
	})
}

func TestPlanShowsAValueAccordingToItsSource(t *testing.T) {
	for _, test := range []struct {
		source           redact.Source
		path, text, want string
	}{
		{redact.FromSecret, "image", "nginx", redact.Hidden},
		{redact.FromCluster, "spec.image", "nginx", "nginx"},
		{redact.FromCluster, "spec.motd", "hello", redact.Hidden},
		{redact.FromCluster, "data.name", "hello", redact.Hidden},
		{redact.FromFile, "data.motd", "hello", "hello"},
		{redact.FromFile, "db.password", "hunter2", redact.Hidden},
		{redact.FromFile, "db.password", "${ssm:/a}", "${ssm:/a}"},
		{redact.FromAWS, "tags.token", "blue", "blue"},
	} {
		require.Equal(t, test.want, test.source.Show(strings.Split(test.path, "."), test.text, test.text), "%+v", test)
	}
}
