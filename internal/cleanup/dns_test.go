package cleanup

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/kube/kubetest"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestExternalDNSSettingsComeFromArgumentsOrTheEnvironment(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]teardown.DNSController{
		`{}`: {Policy: "sync", Interval: api.Duration(time.Minute)},
		`{args: [--interval, 5m, --policy=upsert-only, --domain-filter=Shop.Example.]}`: {
			Policy: "upsert-only", Interval: api.Duration(5 * time.Minute), Domains: []string{"shop.example"},
		},
		`{env: [{name: EXTERNAL_DNS_INTERVAL, value: 10s}, {name: EXTERNAL_DNS_POLICY, value: create-only}], args: ` +
			`[--policy=sync]}`: {
			Policy: "sync", Interval: api.Duration(10 * time.Second),
		},
	} {
		require.Equal(t, want, parseExternalDNS([]corev1.Container{*parse[corev1.Container](t, source)}), source)
	}
}

func TestDNSNamesAreReadFromGatewaysAndRoutesOfAnyShape(t *testing.T) {
	t.Parallel()
	for fields, want := range map[string][]string{
		`spec: {listeners: [{hostname: a.example.com}, {port: 80}]}`: {"a.example.com"},
		`spec: {hostnames: [b.example.com], rules: [{matches: []}]}`: {"b.example.com"},
		`spec: {hostnames: b.example.com, rules: {host: 1}}`:         nil,
	} {
		require.Equal(t, want, requestedDNSNames(kubetest.Parse(t, `{kind: Gateway, `+fields+`}`)), fields)
	}
	gateway := kubetest.Parse(t, `{kind: Gateway, status: {addresses: [{value: NLB.example.com}]}}`)
	require.Equal(t, []string{"nlb.example.com"}, loadBalancerHosts(gateway))
}
