package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"
)

const (
	podsPerNode, maxPods  = 100, 20000
	podsPerWorkload       = 5
	workloadsPerNamespace = 50
	statefulEvery         = 10
	// nameLabel has the name of a pod's workload.
	nameLabel = "app.kubernetes.io/name"
)

// podTemplate is an everyday service with a sidecar.
const podTemplate = `
metadata:
  labels: {app.kubernetes.io/name: %[1]s, app.kubernetes.io/instance: %[1]s, app.kubernetes.io/version: 1.2.3,
    helm.sh/chart: app-1.2.3}
  annotations: {checksum/config: x%[2]x, prometheus.io/scrape: "true", prometheus.io/port: "9090"}
spec:
  volumes: [{name: config, configMap: {name: %[1]s}}, {name: tmp, emptyDir: {}}]
  containers:
    - &app
      name: app
      image: 123456789012.dkr.ecr.us-west-2.amazonaws.com/%[1]s:1.2.3
      args: [--config=/etc/app/config.yaml, --log-format=json]
      ports: [{name: http, containerPort: 8080}]
      env: [%[3]s]
      resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {memory: 256Mi}}
      readinessProbe: {httpGet: {path: /ready, port: 8080}}
      livenessProbe: {httpGet: {path: /live, port: 8080}}
      securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: config, mountPath: /etc/app}, {name: tmp, mountPath: /tmp}]
    - {<<: *app, name: proxy, ports: [{name: metrics, containerPort: 9090}]}
`

// load describes a cluster's workloads.
type load struct {
	workloads, replicas int
	// With hasStatefulSets, one workload in statefulEvery is a StatefulSet. The others are Deployments.
	hasStatefulSets bool
	// pinnedTo is a managed group. Each workload names one of its nodes, which saves the scheduler's time.
	pinnedTo   string
	readyAfter time.Duration
	// One workload in budgetEvery has a budget, with this maxUnavailable. With 0, none has.
	budgetEvery int
	budget      intstr.IntOrString
}

func (l load) isStateful(i int) bool { return l.hasStatefulSets && i%statefulEvery == 0 }

// loadedCluster is a cluster with many workloads. Its client connects directly to the API server, so the journal does
// not see it.
type loadedCluster struct {
	load
	client kubernetes.Interface
}

func workloadMeta(i int) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: fmt.Sprint("app-", i), Namespace: fmt.Sprint("team-", i/workloadsPerNamespace)}
}

// createWorkloads creates the workloads, and waits until every pod is Ready.
func (t *tenant) createWorkloads(ctx context.Context, l load) (*loadedCluster, error) {
	kubeconfig, err := t.control.Kubeconfig(ctx, t.name)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	c := &loadedCluster{load: l}
	if c.client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	nodes, err := c.pinnedNodes(ctx)
	if err != nil {
		return nil, err
	}
	for i := 0; i < c.workloads; i += workloadsPerNamespace {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: workloadMeta(i).Namespace}}
		if _, err := c.client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
			return nil, err
		}
	}
	var group errgroup.Group
	group.SetLimit(4)
	for i := range c.workloads {
		group.Go(func() error { return c.create(ctx, i, nodes[i%len(nodes)]) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return c, c.waitForReady(ctx)
}

// pinnedNodes returns the nodes that workloads name in turn. Without pinning, that is one empty name.
func (c *loadedCluster) pinnedNodes(ctx context.Context) (names []string, err error) {
	if c.pinnedTo == "" {
		return []string{""}, nil
	}
	list, err := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{
		LabelSelector: "eks.amazonaws.com/nodegroup=" + c.pinnedTo,
	})
	if err != nil {
		return nil, err
	}
	for _, node := range list.Items {
		names = append(names, node.Name)
	}
	return names, nil
}

func (c *loadedCluster) create(ctx context.Context, i int, node string) (err error) {
	var env strings.Builder
	for n := range 12 {
		fmt.Fprintf(&env, "{name: SETTING_%d, value: x%016x},", n, rand.Uint64())
	}
	meta, replicas := workloadMeta(i), new(int32(c.replicas))
	var template corev1.PodTemplateSpec
	if err := yaml.Unmarshal(fmt.Appendf(nil, podTemplate, meta.Name, rand.Uint64(), env.String()),
		&template); err != nil {
		return err
	}
	template.Spec.NodeName = node
	if c.readyAfter > 0 {
		template.Annotations["sandbox.eksflow.io/ready-after"] = c.readyAfter.String()
	}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{nameLabel: meta.Name}}
	if c.budgetEvery > 0 && i%c.budgetEvery == 0 {
		if _, err := c.client.PolicyV1().PodDisruptionBudgets(meta.Namespace).Create(ctx, &policyv1.PodDisruptionBudget{
			ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: &c.budget},
		}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	if c.isStateful(i) {
		_, err = c.client.AppsV1().StatefulSets(meta.Namespace).
			Create(ctx, &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{
				Replicas: replicas, Selector: selector, Template: template,
				PodManagementPolicy: appsv1.ParallelPodManagement,
			}}, metav1.CreateOptions{})
		return err
	}
	_, err = c.client.AppsV1().Deployments(meta.Namespace).Create(ctx, &appsv1.Deployment{
		ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: replicas, Selector: selector, Template: template},
	}, metav1.CreateOptions{})
	return err
}

// waitForReady asks for one workload at a time, since lists would slow down the controllers that it waits for.
func (c *loadedCluster) waitForReady(ctx context.Context) error {
	for i := 0; i < c.workloads; {
		ready, err := c.readyPods(ctx, i)
		if err == nil && int(ready) < c.replicas {
			err = sleep(ctx, time.Second)
		} else if i++; i%200 == 0 {
			log.Printf("%d workloads are Ready", i)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *loadedCluster) readyPods(ctx context.Context, i int) (int32, error) {
	meta := workloadMeta(i)
	if c.isStateful(i) {
		set, err := c.client.AppsV1().StatefulSets(meta.Namespace).Get(ctx, meta.Name, metav1.GetOptions{})
		return set.Status.ReadyReplicas, err
	}
	deployment, err := c.client.AppsV1().Deployments(meta.Namespace).Get(ctx, meta.Name, metav1.GetOptions{})
	return deployment.Status.ReadyReplicas, err
}

// keepScaling scales a Deployment up or down by one pod twice a second, so that the health watch always has changes to
// process.
func (c *loadedCluster) keepScaling(ctx context.Context) {
	for n := 0; sleep(ctx, 500*time.Millisecond) == nil; n++ {
		meta := workloadMeta(1 + n/2*statefulEvery%(c.workloads-c.workloads%statefulEvery))
		patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, c.replicas+1-n%2)
		// The API server is away during its upgrade.
		_, _ = c.client.AppsV1().Deployments(meta.Namespace).
			Patch(ctx, meta.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
}
