// Package workloads installs add-ons and a scenario's manifests in a cluster, and waits for them to roll out.
package workloads

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

//go:embed addon.yaml.tmpl
var addonText string

var addonTemplate = template.Must(template.New("addon").Funcs(template.FuncMap{"json": toJSON}).Parse(addonText))

// CoreAddons run in every cluster, managed or not, unless it was created without them.
var CoreAddons = []string{"vpc-cni", "kube-proxy", "coredns"}

// Addon is one add-on as it should run.
type Addon struct {
	Name, Version, RoleARN string
	Values                 Values
	// EC2Only adds the annotation that kept CoreDNS off Fargate in old clusters.
	EC2Only bool
}

// Values is the part of configurationValues that has an effect here.
type Values struct {
	Env          map[string]string `json:"env"`
	ReplicaCount *int              `json:"replicaCount"`
}

// ParseValues reads configurationValues, in JSON or YAML.
func ParseValues(text string) (Values, error) {
	var values Values
	// Convert to JSON first, so that a number is rejected where the schema wants a string.
	data, err := yaml.YAMLToJSONStrict([]byte(text))
	if err != nil {
		return values, err
	}
	return values, json.Unmarshal(data, &values)
}

// addonLayout describes an add-on's workload in kube-system.
type addonLayout struct {
	Kind, Workload, ServiceAccount, App, Repository string
	Replicas                                        int
	Env                                             map[string]string
}

var layouts = map[string]addonLayout{
	"vpc-cni": {Kind: "DaemonSet", Workload: "aws-node", Repository: "amazon-k8s-cni", Env: map[string]string{
		"WARM_ENI_TARGET": "1", "WARM_PREFIX_TARGET": "1", "ENABLE_PREFIX_DELEGATION": "false",
		"AWS_VPC_K8S_CNI_LOGLEVEL": "DEBUG",
	}},
	"kube-proxy":             {Kind: "DaemonSet"},
	"eks-pod-identity-agent": {Kind: "DaemonSet"},
	"coredns":                {App: "kube-dns", Replicas: 2},
	"metrics-server":         {Replicas: 2},
	"aws-ebs-csi-driver":     {Workload: "ebs-csi-controller", ServiceAccount: "ebs-csi-controller-sa", Replicas: 2},
}

// layoutOf returns an add-on's layout with defaults filled in. An unknown add-on is a Deployment of the same name.
func layoutOf(name string) addonLayout {
	s := layouts[name]
	s.Kind = cmp.Or(s.Kind, "Deployment")
	s.Workload = cmp.Or(s.Workload, strings.ToLower(strings.ReplaceAll(name, "_", "-")))
	s.ServiceAccount = cmp.Or(s.ServiceAccount, s.Workload)
	s.App = cmp.Or(s.App, s.Workload)
	s.Repository = cmp.Or(s.Repository, "eks/"+name)
	s.Replicas = cmp.Or(s.Replicas, 1)
	return s
}

func (a Addon) objects() ([]*unstructured.Unstructured, error) {
	s := layoutOf(a.Name)
	env := map[string]string{}
	maps.Copy(env, s.Env)
	maps.Copy(env, a.Values.Env)
	s.Env = env
	if a.Values.ReplicaCount != nil {
		s.Replicas = *a.Values.ReplicaCount
	}
	var text bytes.Buffer
	if err := addonTemplate.Execute(&text, struct {
		Addon
		Shape addonLayout
	}{a, s}); err != nil {
		return nil, fmt.Errorf("render %s: %w", a.Name, err)
	}
	return Parse(text.String())
}

func toJSON(value string) (string, error) {
	data, err := json.Marshal(value)
	return string(data), err
}
