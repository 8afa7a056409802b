package sandbox_test

import (
	"context"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func listPods(ctx context.Context, client kubernetes.Interface) error {
	return client.CoreV1().RESTClient().Get().Resource("pods").MaxRetries(0).Do(ctx).Error()
}

func createConfigMap(ctx context.Context, client kubernetes.Interface, name string) error {
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}}}
	_, err := client.CoreV1().ConfigMaps("default").Create(ctx, object, metav1.CreateOptions{})
	return err
}

func TestOnlyAValidTokenLogsIn(t *testing.T) {
	_, stranger := newUser(t, "stranger")
	for name, bearer := range map[string]string{
		"not a token":     "k8s-aws-v1.garbage",
		"another cluster": loginToken(t, adminConfig(), "other", "60"),
		"wrong secret": loginToken(t, configFor(testSandbox.env["AWS_ACCESS_KEY_ID"], "wrong", ""),
			sharedCluster, "60"),
		"long expiry":   loginToken(t, adminConfig(), sharedCluster, "901"),
		"unmapped user": loginToken(t, stranger, sharedCluster, "60"),
	} {
		err := listPods(t.Context(), login(t, sharedCluster, bearer))
		require.True(t, apierrors.IsUnauthorized(err), "%s: %v", name, err)
	}
	client := login(t, sharedCluster, loginToken(t, adminConfig(), sharedCluster, "60"))
	require.NoError(t, listPods(t.Context(), client))

	require.NoError(t,
		testSandbox.SetBehavior(t.Context(), sharedCluster, scenario.Behavior{TokenLifetime: duration(0)}))
	err := listPods(t.Context(), client)
	require.NoError(t, testSandbox.SetBehavior(t.Context(), sharedCluster, scenario.Behavior{
		TokenLifetime: duration(15 * time.Minute),
	}))
	require.True(t, apierrors.IsUnauthorized(err), "a token that has just worked still expires: %v", err)
}

func TestAWSAuthAndRBACDecideAccess(t *testing.T) {
	ctx, admin := t.Context(), adminKubeClient(t, sharedCluster)
	client := login(t, sharedCluster,
		loginToken(t, assumeRole(t, "arn:aws:iam::123456789012:role/team/dev"), sharedCluster, "60"))
	mapRole := func(arn string) {
		config, err := admin.CoreV1().ConfigMaps("kube-system").Get(ctx, "aws-auth", metav1.GetOptions{})
		require.NoError(t, err)
		config.Data["mapRoles"] += "- {rolearn: '" + arn + "', username: dev, groups: [viewers]}\n"
		_, err = admin.CoreV1().ConfigMaps("kube-system").Update(ctx, config, metav1.UpdateOptions{})
		require.NoError(t, err)
	}
	mapRole("arn:aws:iam::123456789012:role/team/dev")
	require.True(t, apierrors.IsUnauthorized(listPods(ctx, client)), "a role's path must be stripped")
	mapRole("arn:aws:iam::123456789012:role/dev")
	require.True(t, apierrors.IsForbidden(listPods(ctx, client)))

	_, err := admin.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "viewers"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
		Subjects:   []rbacv1.Subject{{Kind: "Group", Name: "viewers"}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	waitFor(t, "the binding", func() bool { return listPods(ctx, client) == nil })
	require.True(t, apierrors.IsForbidden(createConfigMap(ctx, client, "forbidden")))
}

func TestARoleInMapUsersLogsIn(t *testing.T) {
	const role = "arn:aws:iam::123456789012:role/listed-as-user"
	ctx := t.Context()
	client := login(t, sharedCluster, loginToken(t, assumeRole(t, role), sharedCluster, "60"))
	require.True(t, apierrors.IsUnauthorized(listPods(ctx, client)))
	patch := []byte(`{"data":{"mapUsers":"- {userarn: '` + role + `', username: listed}"}}`)
	must(adminKubeClient(t, sharedCluster).CoreV1().ConfigMaps("kube-system").
		Patch(ctx, "aws-auth", types.MergePatchType, patch, metav1.PatchOptions{}))(t)
	require.True(t, apierrors.IsForbidden(listPods(ctx, client)))
}

func TestWatchesStreamThroughTheEndpoint(t *testing.T) {
	client := login(t, sharedCluster, loginToken(t, adminConfig(), sharedCluster, "60"))
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	watch, err := client.CoreV1().ConfigMaps("default").Watch(ctx, metav1.ListOptions{LabelSelector: "name=watched"})
	require.NoError(t, err)
	require.NoError(t, createConfigMap(ctx, client, "watched"))
	require.IsType(t, &corev1.ConfigMap{}, (<-watch.ResultChan()).Object)
}

func TestRequestFaultsTakeEffectOnlyAsDescribed(t *testing.T) {
	client := login(t, sharedCluster, loginToken(t, adminConfig(), sharedCluster, "60"))
	admin := adminKubeClient(t, sharedCluster)
	for kind, takesEffect := range map[scenario.FaultKind]bool{
		scenario.KubeError: false, scenario.KubeReset: false, scenario.KubeHold: false, scenario.KubeLoseReply: true,
	} {
		name := strings.ToLower(string(kind))
		addFault(t, scenario.Fault{
			Kind: kind, Cluster: sharedCluster, Operation: "POST", Resource: "/configmaps", Times: 1,
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		require.Error(t, createConfigMap(ctx, client, name), kind)
		cancel()
		waitFor(t, "the journal", func() bool {
			return len(readJournal(t, journal.KubeFile, func(r journal.KubeRequest) bool {
				return r.Fault == string(kind) && r.Write
			})) == 1
		})
		_, err := admin.CoreV1().ConfigMaps("default").Get(t.Context(), name, metav1.GetOptions{})
		require.Equal(t, takesEffect, err == nil, kind)
	}
}

func TestConnectionFaultsLastUntilRemoved(t *testing.T) {
	client := login(t, sharedCluster, loginToken(t, adminConfig(), sharedCluster, "60"))
	addr := strings.TrimPrefix(*describeCluster(t, sharedCluster).Endpoint, "https://")
	for _, kind := range scenario.ConnectionFaults {
		_, remove := addFault(t, scenario.Fault{Kind: kind, Cluster: sharedCluster})
		conn, err := net.DialTimeout("tcp", addr, 200*time.Millisecond)
		if kind == scenario.KubeHangDial {
			require.ErrorContains(t, err, "timeout")
		} else if err == nil {
			require.NoError(t, conn.Close())
		}
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		require.Error(t, listPods(ctx, client), kind)
		cancel()
		remove()
		waitFor(t, "the endpoint", func() bool { return listPods(t.Context(), client) == nil })
	}
}

func TestOnlyWebhooksAtTheLoopbackAddressAreDialled(t *testing.T) {
	var dials atomic.Int32
	listener := httptest.NewUnstartedServer(http.NotFoundHandler())
	listener.Listener = countingListener{listener.Listener, &dials}
	listener.StartTLS()
	defer listener.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: listener.Certificate().Raw})

	admin := adminKubeClient(t, sharedCluster)
	_, err := admin.CoreV1().Services("default").Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "hook"},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "127.0.0.1"},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	service := &admissionv1.ServiceReference{
		Namespace: "default", Name: "hook", Port: new(int32(listener.Listener.Addr().(*net.TCPAddr).Port)),
	}
	for name, target := range map[string]admissionv1.WebhookClientConfig{
		"address":  {URL: &listener.URL, CABundle: ca},
		"hostname": {URL: new(strings.Replace(listener.URL, "127.0.0.1", "localhost", 1))},
		"service":  {Service: service},
	} {
		before := dials.Load()
		_, err := admin.AdmissionregistrationV1().ValidatingWebhookConfigurations().
			Create(t.Context(), &admissionv1.ValidatingWebhookConfiguration{
				ObjectMeta: metav1.ObjectMeta{Name: name},
				Webhooks: []admissionv1.ValidatingWebhook{{
					Name: "hook.example.com", ClientConfig: target,
					SideEffects: new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
					ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"name": name}},
					Rules: []admissionv1.RuleWithOperations{{
						Operations: []admissionv1.OperationType{admissionv1.Create},
						Rule: admissionv1.Rule{
							APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"},
						},
					}},
				}},
			}, metav1.CreateOptions{})
		require.NoError(t, err)
		waitFor(t, "the webhook to fail", func() bool {
			err = createConfigMap(t.Context(), admin, name)
			return apierrors.IsInternalError(err)
		})
		require.Equal(t, name == "address", dials.Load() > before, name)
		require.Equal(t, name == "address", strings.Contains(err.Error(), "could not find the requested resource"),
			"the server's 404: %v", err)
	}
}

type countingListener struct {
	net.Listener
	accepted *atomic.Int32
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	l.accepted.Add(1)
	return conn, err
}
