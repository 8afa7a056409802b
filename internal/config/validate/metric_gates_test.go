package validate_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/workflows/api"
)

func upgradeWithCheck(fields string) string {
	return `{` + shop + `,"version":"1.34","healthChecks":[{"name":"a",` + fields + `}]}`
}

func prometheusCheck(fields string) string {
	return `"prometheus":{"url":"https://prom.example.com",` + fields + `}`
}

func TestValidMetricGatesAreAccepted(t *testing.T) {
	for _, fields := range []string{
		`"alarm":"${cluster} 5xx > 1%"`,
		`"alarm":"arn:aws-us-gov:cloudwatch:us-gov-west-1:123456789012:alarm:${cluster}:errors"`,
		`"prometheus":{"url":"https://${cluster}.example.com/?key=${ssm:/${cluster}/key}","query":"up == 0"}`,
		prometheusCheck(`"query":"up{cluster=\"${cluster}\",job=~\"^a$|^b$\"} == 0","token":"${ssm:/${cluster}/t}"`),
		prometheusCheck(`"query":"label_replace(up, \"a\", \"${name}\", \"b\", \"(?P<name>.*)\") == 0","sigv4":true`),
		prometheusCheck(`"query":"up == 0","username":"12345","token":"${secretsmanager:a#b}","tenant":"a|b"`),
	} {
		_, err := decodeUpgrade(t, upgradeWithCheck(fields))
		require.NoError(t, err, fields)
	}
}

func TestMistakesInMetricGatesNameTheirField(t *testing.T) {
	for _, c := range []struct{ fields, want string }{
		{`"alarm":"a","url":"https://a.example.com"`, "healthChecks[0]: needs exactly one of"},
		{`"alarm":"arn:aws:sns:us-west-2:123456789012:topic"`, "is not an alarm's name"},
		{`"alarm":"a\u001b[2J"`, "is not an alarm's name"},
		{`"prometheus":{"query":"up"}`, "prometheus.url: is missing"},
		{`"prometheus":{"url":"prom:9090","query":"up"}`, "prometheus.url: is not an http"},
		{`"prometheus":{"url":"https://a:hunter2@prom","query":"up"}`, "give username and token"},
		{`"prometheus":{"url":"https://prom?token=hunter2","query":"up"}`, "prometheus.url: has a literal secret"},
		{prometheusCheck(`"query":" "`), "prometheus.query: is missing"},
		{prometheusCheck(`"query":"up{cluster=\"$cluster\"} == 0"`), `has "$cluster", and only ${cluster}`},
		{prometheusCheck(`"query":"` + strings.Repeat("a", 17<<10) + `"`), "over 16 KiB"},
		{prometheusCheck(`"query":"up","token":"hunter2"`), "prometheus.token: is a literal secret"},
		{prometheusCheck(`"query":"up","token":"${ssm:/a"`), "prometheus.token: has a broken secret reference"},
		{prometheusCheck(`"query":"up","token":"${ssm:/a}","sigv4":true`), "has both token and sigv4"},
		{prometheusCheck(`"query":"up","username":"a"`), "prometheus.token: is missing"},
		{prometheusCheck(`"query":"up","username":"a:hunter2","token":"${ssm:/a}"`), "not a plain user name"},
		{prometheusCheck(`"query":"up","tenant":"a b"`), "prometheus.tenant"},
	} {
		_, err := decodeUpgrade(t, upgradeWithCheck(c.fields))
		require.ErrorContains(t, err, c.want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestEncryptedRequestMayHoldALiteralToken(t *testing.T) {
	var in validate.Input[api.UpgradeInput]
	request := upgradeWithCheck(prometheusCheck(`"query":"up == 0","token":"hunter2"`))
	require.NoError(t, json.Unmarshal([]byte(request), &in))
	in.MarkEncrypted()
	require.NoError(t, in.Validate())
}
