package cleanup

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
	"github.com/eksflow/eksflow/internal/problem"
)

const (
	webIngress = `{kind: Ingress, spec: {rules: [{host: Shop.Example.com}, {}]},
	  status: {loadBalancer: {ingress: [{hostname: alb.example.com}]}},
	  metadata: {namespace: shop, name: web, finalizers: [ingress.k8s.aws/resources],
	    annotations: {alb.ingress.kubernetes.io/load-balancer-attributes: "a=b,deletion_protection.enabled=true"}}}`
	apiService = `{kind: Service, spec: {type: LoadBalancer},
	  metadata: {namespace: shop, name: api,
	    annotations: {external-dns.alpha.kubernetes.io/hostname: "api.example.com,v2.example.com."}}}`
	internalService = `{kind: Service, metadata: {namespace: shop, name: db}, spec: {type: ClusterIP}}`
	userBinding     = `{apiVersion: elbv2.k8s.aws/v1beta1, kind: TargetGroupBinding, metadata: {namespace: shop, ` +
		`name: mine}, spec: {targetGroupARN: tg-1}}`
	controllerBinding = `{apiVersion: elbv2.k8s.aws/v1beta1, kind: TargetGroupBinding, spec: {targetGroupARN: tg-2},
	  metadata: {namespace: shop, name: generated, labels: {ingress.k8s.aws/stack-name: web}}}`
)

func TestLoadBalancerObjectsAreDeletedInWaves(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, webIngress, apiService, internalService, userBinding, controllerBinding)
	cleaner := newCleaner(t, cluster, approveAll(cluster))

	for range 2 {
		requireWaiting(t, cleaner.DeleteLoadBalancers(t.Context()),
			"Ingress shop/web (held by finalizer ingress.k8s.aws/resources)")
	}
	require.Equal(t, []string{"delete Ingress shop/web"}, cluster.Writes())
	cluster.Remove("Ingress shop/web")
	requireWaiting(t, cleaner.DeleteLoadBalancers(t.Context()), "Service shop/api")
	requireWaiting(t, cleaner.DeleteLoadBalancers(t.Context()), "TargetGroupBinding shop/mine")
	require.NoError(t, cleaner.DeleteLoadBalancers(t.Context()))
	require.NoError(t, cleaner.CheckLoadBalancersDeleted(t.Context()))
	require.Equal(t, []string{"Service shop/db", "TargetGroupBinding shop/generated"}, cluster.Names())

	cluster.Add(apiService)
	requirePermanent(t, cleaner.CheckLoadBalancersDeleted(t.Context()), problem.Failed,
		"Service shop/api comes back after it is deleted")
}

func TestLoadBalancerCreatedAfterThePlanIsNotDeleted(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, apiService)
	requirePermanent(t, newCleaner(t, cluster, guard.Approval{}).DeleteLoadBalancers(t.Context()), problem.Refused,
		"Service shop/api")
	require.Empty(t, cluster.Writes())
}
