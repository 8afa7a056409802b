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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"
)

const (
	podsPerNode, maxPods  = 100, 20000
	podsPerWorkload       = 5
	workloadsPerNamespace = 50
	// One workload in statefulEvery is a StatefulSet, and the others are Deployments.
	statefulEvery = 10
)

// podTemplate is an everyday service with a sidecar. It names its node, which saves the scheduler's time.
const podTemplate = `
metadata:
  labels: {app.kubernetes.io/name: %[1]s, app.kubernetes.io/instance: %[1]s, app.kubernetes.io/version: 1.2.3,
    helm.sh/chart: app-1.2.3}
  annotations: {checksum/config: x%[3]x, prometheus.io/scrape: "true", prometheus.io/port: "9090"}
spec:
  nodeName: %[2]s
  volumes: [{name: config, configMap: {name: %[1]s}}, {name: tmp, emptyDir: {}}]
  containers:
    - &app
      name: app
      image: 123456789012.dkr.ecr.us-west-2.amazonaws.com/%[1]s:1.2.3
      args: [--config=/etc/app/config.yaml, --log-format=json]
      ports: [{name: http, containerPort: 8080}]
      env: [%[4]s]
      resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {memory: 256Mi}}
      readinessProbe: {httpGet: {path: /ready, port: 8080}}
      livenessProbe: {httpGet: {path: /live, port: 8080}}
      securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: config, mountPath: /etc/app}, {name: tmp, mountPath: /tmp}]
    - {<<: *app, name: proxy, ports: [{name: metrics, containerPort: 9090}]}
`

// loadedCluster is a cluster with many workloads. Its client connects directly to the API server, so the journal does
// not see it.
type loadedCluster struct {
	client    kubernetes.Interface
	workloads int
}

func workloadMeta(i int) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: fmt.Sprint("app-", i), Namespace: fmt.Sprint("team-", i/workloadsPerNamespace)}
}

// createWorkloads creates the workloads, and waits until every pod is Ready.
func (t *tenant) createWorkloads(ctx context.Context) (*loadedCluster, error) {
	kubeconfig, err := t.control.Kubeconfig(ctx, t.name)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	c := &loadedCluster{workloads: t.pods / podsPerWorkload}
	if c.client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	nodes, err := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{
		LabelSelector: "eks.amazonaws.com/nodegroup=" + workloadGroup,
	})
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
		group.Go(func() error { return c.create(ctx, i, nodes.Items[i%len(nodes.Items)].Name) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return c, c.waitForReady(ctx)
}

func (c *loadedCluster) create(ctx context.Context, i int, node string) (err error) {
	var env strings.Builder
	for n := range 12 {
		fmt.Fprintf(&env, "{name: SETTING_%d, value: x%016x},", n, rand.Uint64())
	}
	meta, replicas := workloadMeta(i), new(int32(podsPerWorkload))
	var template corev1.PodTemplateSpec
	if err := yaml.Unmarshal(fmt.Appendf(nil, podTemplate, meta.Name, node, rand.Uint64(), env.String()),
		&template); err != nil {
		return err
	}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app.kubernetes.io/name": meta.Name}}
	if i%statefulEvery == 0 {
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
		if err == nil && ready < podsPerWorkload {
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
	if i%statefulEvery == 0 {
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
		patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, podsPerWorkload+1-n%2)
		// The API server is away during its upgrade.
		_, _ = c.client.AppsV1().Deployments(meta.Namespace).
			Patch(ctx, meta.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
}
