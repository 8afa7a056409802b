package preflight

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// deprecatesIPVS is the minor that deprecates kube-proxy's IPVS mode.
const deprecatesIPVS api.Version = 35

// kubeProxyIPVSCheck only warns. EKS's notes for 1.35 say that 1.36 removes the mode, but kube-proxy 1.37 still has it
// on by default.
var kubeProxyIPVSCheck = check{
	name:    "kube-proxy-ipvs",
	applies: func(scope plan.PreflightScope) bool { return isUpgrade(scope) && scope.To >= deprecatesIPVS },
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		where, err := s.findIPVSMode(ctx)
		if where == "" {
			return notCheckedIfDenied(nil, err, "whether kube-proxy runs in IPVS mode")
		}
		return []api.Finding{newFinding(api.SeverityWarning, "DaemonSet kube-system/kube-proxy",
			"set the mode to nftables or iptables in "+where,
			"it runs in IPVS mode, which %s deprecates; Kubernetes plans to turn it off by default in 1.40, and "+
				"EKS's release notes announce its removal for 1.36", deprecatesIPVS)}, nil
	},
}

var (
	ipvsFlag   = regexp.MustCompile(`--proxy-mode[= ]["']?ipvs\b`)
	configFlag = regexp.MustCompile(`--config[= ]`)
)

// findIPVSMode names what puts kube-proxy in IPVS mode, or returns "".
func (s *clusterState) findIPVSMode(ctx context.Context) (string, error) {
	const name = "kube-proxy"
	if slices.Contains(s.Scope.Addons, name) {
		addon, err := s.Cluster.AWS.Addon(ctx, s.Cluster.Name, name)
		if err != nil && !aws.IsNotFound(err) {
			return "", err
		}
		if err == nil && addon.ConfigurationValues != nil && selectsIPVS(*addon.ConfigurationValues) {
			return "the add-on's configuration values", nil
		}
	}
	client, err := s.kube()
	if err != nil {
		return "", err
	}
	proxy, err := client.Typed().AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", kube.IgnoreNotFound(err)
	}
	spec := proxy.Spec.Template.Spec
	if slices.ContainsFunc(spec.Containers, hasIPVSFlag) {
		return "its arguments", nil
	}
	for _, volume := range spec.Volumes {
		if volume.ConfigMap == nil {
			continue
		}
		config, err := client.Typed().CoreV1().ConfigMaps(metav1.NamespaceSystem).
			Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{})
		if kube.IgnoreNotFound(err) != nil {
			return "", err
		}
		if err == nil && slices.ContainsFunc(slices.Collect(maps.Values(config.Data)), selectsIPVS) {
			return "ConfigMap kube-system/" + config.Name, nil
		}
	}
	return "", nil
}

// hasIPVSFlag reports whether the arguments select IPVS. A configuration file overrides them.
func hasIPVSFlag(container corev1.Container) bool {
	command := strings.Join(slices.Concat(container.Command, container.Args), " ")
	return ipvsFlag.MatchString(command) && !configFlag.MatchString(command)
}

// selectsIPVS reads a KubeProxyConfiguration or the add-on's values, which name the mode alike.
func selectsIPVS(document string) bool {
	var config struct {
		Mode string `json:"mode"`
	}
	return yaml.Unmarshal([]byte(document), &config) == nil && config.Mode == "ipvs"
}
