package eks

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/sandbox/catalog"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// schema is the part of JSON Schema that the sandbox's add-ons use.
type schema struct {
	Draft       string            `json:"$schema,omitempty"`
	Ref         string            `json:"$ref,omitempty"`
	Definitions map[string]schema `json:"definitions,omitempty"`
	Type        string            `json:"type,omitempty"`
	Enum        []string          `json:"enum,omitempty"`
	Properties  map[string]schema `json:"properties,omitempty"`
	// AdditionalProperties is false, or the schema of any other property.
	AdditionalProperties any `json:"additionalProperties,omitempty"`
}

// schemaSections lists the top-level objects that each add-on accepts, in addition to those in valuesSchema.
var schemaSections = map[string][]string{
	"vpc-cni":                {"eniConfig", "init", "livenessProbe", "nodeAgent", "readinessProbe"},
	"coredns":                {"autoScaling", "podDisruptionBudget"},
	"kube-proxy":             {"conntrack", "ipvs"},
	"aws-ebs-csi-driver":     {"controller", "defaultStorageClass", "node", "sidecars", "volumeModificationFeature"},
	"eks-pod-identity-agent": {"agent", "daemonsets"},
	"metrics-server":         {"podDisruptionBudget"},
}

// valuesSchema returns a shortened form of EKS's schema for one add-on version. Like EKS's, it is draft 6 and rejects
// unknown top-level keys.
func valuesSchema(addon, build string) string {
	properties := map[string]schema{
		"env":          {Type: "object", AdditionalProperties: schema{Type: "string"}},
		"replicaCount": {Type: "integer"},
		"tolerations":  {Type: "array"},
	}
	common := []string{"affinity", "nodeSelector", "podAnnotations", "podLabels", "resources"}
	for _, name := range slices.Concat(common, schemaSections[addon]) {
		properties[name] = schema{Type: "object"}
	}
	switch addon {
	case "vpc-cni":
		properties["enableNetworkPolicy"] = schema{Type: "string"}
	case "coredns":
		properties["corefile"] = schema{Type: "string"}
	case "kube-proxy":
		// This schema change is not from EKS. It provides a value that becomes invalid after an upgrade.
		modes := []string{"iptables", "ipvs"}
		if catalog.Minor(build) < 33 {
			modes = append(modes, "userspace")
		} else {
			modes = append(modes, "nftables")
		}
		properties["mode"] = schema{Type: "string", Enum: modes}
	}
	data, _ := json.Marshal(schema{ // it always encodes
		Draft: "http://json-schema.org/draft-06/schema#", Ref: "#/definitions/Values",
		Definitions: map[string]schema{"Values": {Type: "object", Properties: properties, AdditionalProperties: false}},
	})
	return string(data)
}

func (s *Service) describeAddonConfiguration(r *request) (any, error) {
	name := r.query.Get("addonName")
	build := r.query.Get("addonVersion")
	addon, _ := s.catalogOf(r.Region).Addon(name)
	if !slices.ContainsFunc(addon.Versions, func(v scenario.CatalogVersion) bool { return v.Version == build }) {
		return nil, notFound("Addon %s with version %s was not found", name, build)
	}
	return struct {
		Name       string                  `json:"addonName"`
		Version    string                  `json:"addonVersion"`
		Schema     string                  `json:"configurationSchema"`
		Identities []identityConfiguration `json:"podIdentityConfiguration,omitempty"`
	}{name, build, valuesSchema(name, build), addonServiceAccounts[name]}, nil
}

// checkValues validates the add-on's values against the schema of its version.
func (a addonShape) checkValues() error {
	if a.Values == "" {
		return nil
	}
	data, err := yaml.YAMLToJSONStrict([]byte(a.Values))
	if err != nil {
		return err
	}
	values, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return err
	}
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(valuesSchema(a.Name, a.Version)))
	if err != nil {
		return err
	}
	const id = "urn:values"
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource(id, document); err != nil {
		return err
	}
	return compiler.MustCompile(id).Validate(values)
}
