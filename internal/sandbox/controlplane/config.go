package controlplane

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

var environment = []string{
	// Trade memory for CPU, which is what a sandbox runs short of.
	"GOGC=400",
	// A webhook or APIService with no caBundle then trusts the cluster's CA, as if an injector had filled it in.
	"SSL_CERT_FILE=ca.crt",
}

// There is no node lifecycle controller, so simulated nodes need no heartbeats.
var controllers = strings.Fields(`deployment replicaset replicationcontroller daemonset statefulset job cronjob
	disruption garbagecollector namespace serviceaccount endpoint endpointslice clusterrole-aggregation podgc
	root-ca-cert-publisher persistentvolume-binder pvc-protection pv-protection resourcequota ttl-after-finished`)

var controllerManagerArgs = []string{
	"--kubeconfig=admin.kubeconfig", "--leader-elect=false", "--secure-port=0",
	"--kube-api-qps=500", "--kube-api-burst=1000",
	"--root-ca-file=ca.crt", "--flex-volume-plugin-dir=volume-plugins",
	"--controllers=" + strings.Join(controllers, ","),
}

var schedulerArgs = []string{
	"--kubeconfig=admin.kubeconfig", "--leader-elect=false", "--secure-port=0",
	"--kube-api-qps=500", "--kube-api-burst=1000",
}

func (p *Plane) apiServerArgs() []string {
	return []string{
		"--bind-address=127.0.0.1", "--secure-port=" + p.port.Number(),
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--egress-selector-config-file=egress.yaml",
		// As on EKS, a Service is reached through one of its Ready endpoints, not its cluster IP.
		"--enable-aggregator-routing",
		"--tls-cert-file=serving.crt", "--tls-private-key-file=serving.key",

		"--etcd-servers=http://" + p.host.etcd.Clients[0].Addr().String(), "--etcd-prefix=/" + p.id,
		// etcd is shared, so it compacts itself.
		"--etcd-compaction-interval=0", "--etcd-count-metric-poll-period=0", "--etcd-db-metric-poll-interval=0",

		"--token-auth-file=tokens.csv",
		"--authentication-token-webhook-config-file=authenticate.kubeconfig",
		"--authentication-token-webhook-version=v1", "--authentication-token-webhook-cache-ttl=0",
		"--authorization-mode=RBAC,Webhook",
		"--authorization-webhook-config-file=authorize.kubeconfig", "--authorization-webhook-version=v1",
		"--authorization-webhook-cache-authorized-ttl=1ns", "--authorization-webhook-cache-unauthorized-ttl=1ns",

		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=service-account.key", "--service-account-signing-key-file=service-account.key",
		"--service-cluster-ip-range=10.100.0.0/16", "--allow-privileged",
		// Only the node lifecycle controller would remove the taint that this plugin adds.
		"--disable-admission-plugins=TaintNodesByCondition",
		"--enable-priority-and-fairness=false", "--profiling=false",
		"--watch-cache=" + strconv.FormatBool(p.WatchCache),
	}
}

// egressConfig routes webhooks given by URL through "controlplane", and Services, pods and nodes through "cluster".
const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- {name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %[1]q}}}}
- {name: controlplane, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %[2]q}}}}
`

func (p *Plane) writeFiles(webhookAddr, podSocket, loopbackSocket string) error {
	_, serviceAccountKey, err := newKey()
	if err != nil {
		return err
	}
	for name, content := range map[string][]byte{
		"ca.crt":                  p.PKI.CA,
		"serving.crt":             p.PKI.Cert,
		"serving.key":             p.PKI.Key,
		"service-account.key":     serviceAccountKey,
		"tokens.csv":              []byte(p.Config.BearerToken + ",eks:sandbox,sandbox,system:masters\n"),
		"admin.kubeconfig":        p.Kubeconfig(),
		"authenticate.kubeconfig": kubeconfig("http://"+webhookAddr+"/authenticate", nil, ""),
		"authorize.kubeconfig":    kubeconfig("http://"+webhookAddr+"/authorize", nil, ""),
		"egress.yaml":             fmt.Appendf(nil, egressConfig, podSocket, loopbackSocket),
	} {
		if err := os.WriteFile(filepath.Join(p.dir, name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Kubeconfig returns an administrator's kubeconfig that connects directly to the API server.
func (p *Plane) Kubeconfig() []byte {
	return kubeconfig(p.Config.Host, p.PKI.CA, p.Config.BearerToken)
}

func kubeconfig(server string, ca []byte, token string) []byte {
	return fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: sandbox
contexts: [{name: sandbox, context: {cluster: sandbox, user: sandbox}}]
clusters: [{name: sandbox, cluster: {server: %q, certificate-authority-data: %q}}]
users: [{name: sandbox, user: {token: %q}}]
`, server, base64.StdEncoding.EncodeToString(ca), token)
}
