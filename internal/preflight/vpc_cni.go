package preflight

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/kube"
)

var vpcCNIWorkload = workload{"DaemonSet", metav1.NamespaceSystem, "aws-node"}

// prefixSize is the addresses in a delegated /28.
const prefixSize = 16

// vpcCNI has the VPC CNI's settings that decide how many addresses a node takes, and from which subnets.
type vpcCNI struct {
	ipv6, prefixDelegation, customNetworking, subnetDiscovery bool
	warmENIs, warmPrefixes, warmIPs, minimumIPs               int
	eniConfigLabel, eniConfigAnnotation                       string
	// indirect is set if a setting may come from a ConfigMap or a Secret, and so is unknown.
	indirect bool
	// podSubnets has each ENIConfig's subnet, with custom networking.
	podSubnets map[string]string
}

// readVPCCNI returns nil if the cluster has no VPC CNI.
func (s *clusterState) readVPCCNI(ctx context.Context) (*vpcCNI, error) {
	client, err := s.kube()
	if err != nil {
		return nil, err
	}
	daemon, err := client.Typed().AppsV1().DaemonSets(vpcCNIWorkload.namespace).
		Get(ctx, vpcCNIWorkload.name, metav1.GetOptions{})
	if err != nil {
		return nil, kube.IgnoreNotFound(err)
	}
	containers := daemon.Spec.Template.Spec.Containers
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == vpcCNIWorkload.name })
	if i < 0 {
		return nil, nil
	}
	cni := vpcCNIOf(containers[i])
	if cni.customNetworking && !cni.ipv6 {
		cni.podSubnets = map[string]string{}
		resource := schema.GroupVersionResource{
			Group: "crd.k8s.amazonaws.com", Version: "v1alpha1", Resource: "eniconfigs",
		}
		err = client.EachOfResource(ctx, resource, func(config *kube.Object) {
			cni.podSubnets[config.GetName()], _, _ = unstructured.NestedString(config.Object, "spec", "subnet")
		})
	}
	return cni, kube.IgnoreNotFound(err)
}

func vpcCNIOf(container corev1.Container) *vpcCNI {
	indirect := len(container.EnvFrom) > 0
	text := func(name string) (value string) {
		for _, variable := range container.Env {
			if variable.Name == name {
				value = variable.Value
				indirect = indirect || variable.ValueFrom != nil
			}
		}
		return value
	}
	flag := func(name string, fallback bool) bool {
		if value, err := strconv.ParseBool(text(name)); err == nil {
			return value
		}
		return fallback
	}
	number := func(name string, fallback int) int {
		if value, err := strconv.ParseUint(text(name), 10, 16); err == nil {
			return int(value)
		}
		return fallback
	}
	const eniConfigKey = "k8s.amazonaws.com/eniConfig"
	cni := &vpcCNI{
		ipv6:                flag("ENABLE_IPv6", false),
		prefixDelegation:    flag("ENABLE_PREFIX_DELEGATION", false),
		customNetworking:    flag("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", false),
		subnetDiscovery:     flag("ENABLE_SUBNET_DISCOVERY", true),
		warmENIs:            number("WARM_ENI_TARGET", 1),
		warmPrefixes:        number("WARM_PREFIX_TARGET", 1),
		warmIPs:             number("WARM_IP_TARGET", 0),
		minimumIPs:          number("MINIMUM_IP_TARGET", 0),
		eniConfigLabel:      cmp.Or(text("ENI_CONFIG_LABEL_DEF"), eniConfigKey),
		eniConfigAnnotation: cmp.Or(text("ENI_CONFIG_ANNOTATION_DEF"), eniConfigKey),
	}
	cni.indirect = indirect
	return cni
}

// podSubnetOf returns the subnet of a node's ENIConfig, or "" if that is unknown.
func (c *vpcCNI) podSubnetOf(n *node) string {
	name := cmp.Or(n.labels["vpc.amazonaws.com/externalEniConfig"], n.annotations[c.eniConfigAnnotation],
		n.labels[c.eniConfigLabel], "default")
	return c.podSubnets[name]
}

// likelyAddresses estimates what the interfaces that carry pods take on a node like n: an address each, the pods' and
// the warm pool.
func (c *vpcCNI) likelyAddresses(n *node, pods int) int {
	wanted := max(pods+c.warmIPs, c.minimumIPs)
	hasIPTarget := c.warmIPs > 0 || c.minimumIPs > 0
	perENI := podAddressesPerENI(n.labels[corev1.LabelInstanceTypeStable])
	switch {
	case c.prefixDelegation && hasIPTarget:
		return 1 + prefixSize*ceilDiv(wanted, prefixSize)
	case c.prefixDelegation:
		return 1 + prefixSize*max(ceilDiv(pods, prefixSize)+c.warmPrefixes, 1)
	case hasIPTarget:
		return wanted + ceilDiv(wanted, perENI)
	}
	// A node's limit on pods allows for two on the host's network.
	interfaces := min(ceilDiv(pods, perENI)+c.warmENIs, ceilDiv(max(n.maxPods-2, pods), perENI))
	return max(interfaces, 1) * (perENI + 1)
}

// leastAddresses returns what those interfaces need for a node to run its DaemonSets' pods, or any pod.
func (c *vpcCNI) leastAddresses(daemonPods int) int {
	if c.prefixDelegation {
		return 1 + prefixSize
	}
	return 1 + max(daemonPods, 1)
}

// podAddressesPerENI returns the secondary addresses of one interface, as is usual for an instance's size. Some
// families differ, so it serves only for estimates.
func podAddressesPerENI(instanceType string) int {
	_, size, _ := strings.Cut(instanceType, ".")
	multiple, _ := strconv.Atoi(strings.TrimSuffix(size, "xlarge")) // Any other size gives 0.
	switch {
	case size == "nano", size == "micro":
		return 1
	case size == "small", size == "medium":
		return 3
	case multiple >= 16, strings.HasPrefix(size, "metal"):
		return 49
	case multiple >= 4:
		return 29
	case strings.HasSuffix(size, "xlarge"):
		return 14
	}
	return 9
}
