package eksctl

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/internal/secrets/redact"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	setAfterwards = "the cluster file has no such setting; once the cluster exists, set it with: "
	holdsSecret   = "it seems to hold a literal secret, so it is not copied; if it holds none, add it to the new file"
)

func (c *converter) convertMetadata(options config.Options) {
	metadata := c.root.get("metadata")
	c.out = api.Cluster{
		APIVersion: api.APIVersion, Kind: api.ClusterKind,
		Name:       cmp.Or(options.Override.Name, metadata.get("name").text()),
		Region:     cmp.Or(options.Override.Region, metadata.get("region").text(), options.Region),
		Account:    options.Override.Account,
		AssumeRole: options.Override.AssumeRole,
	}
	switch version := metadata.get("version"); peek[string](version) {
	case "auto", "default":
		version.accept()
	case "latest":
		version.drop(LeftOut, "the cluster gets EKS's default version; for the newest, set version to its number")
	default:
		c.out.Version = read[api.Version](version)
	}
	c.out.Tags = readTags(metadata.get("tags"))
	metadata.dropEach(LeftOut, "only eksctl reads it; there is nothing to do", "annotations")
	metadata.dropEach(LeftOut, "it applies to an upgrade or a rollback, not to a new cluster; see: eksflow upgrade -h",
		"forceUpdateVersion", "rollbackConfig")
}

// readTags returns AWS tags, without eksctl's own and any that hold a secret.
func readTags(f *field) map[string]string {
	return readTextMap(f, func(key, _ string) string {
		if strings.HasPrefix(key, "alpha.eksctl.io/") || strings.HasPrefix(key, "eksctl.") {
			return "it would mark the resource as eksctl's; there is nothing to do"
		}
		return ""
	})
}

// readTextMap returns a map without the entries that hold a secret, or for which refuse gives a reason.
func readTextMap(f *field, refuse func(key, value string) string) map[string]string {
	var result map[string]string
	for _, entry := range f.entries() {
		value := entry.text()
		reason := refuse(entry.key, value)
		if len(redact.Credentials(map[string]any{entry.key: value})) > 0 {
			reason = holdsSecret
		}
		if reason != "" {
			entry.note(LeftOut, reason)
			continue
		}
		result = mergeMaps(result, map[string]string{entry.key: value})
	}
	return result
}

// mergeMaps adds the entries of from to into, which may be nil, and returns it.
func mergeMaps(into, from map[string]string) map[string]string {
	if into == nil {
		return maps.Clone(from)
	}
	maps.Copy(into, from)
	return into
}

// readEnum returns the value of an enum that a field names in any case.
func readEnum[T interface {
	~string
	Values() []T
}](f *field) T {
	var choices T
	for _, choice := range choices.Values() {
		if strings.EqualFold(string(choice), peek[string](f)) {
			f.accept()
			return choice
		}
	}
	if !f.isSet() {
		f.text()
		return ""
	}
	return read[T](f) // This reports it, with the choices.
}

func (c *converter) convertSettings() {
	root := c.root
	c.out.UpgradePolicy.SupportType = readEnum[types.SupportType](root.get("upgradePolicy").get("supportType"))
	c.out.DeletionProtection = read[*bool](root.get("deletionProtection"))
	if key := root.get("secretsEncryption").get("keyARN").text(); key != "" {
		c.out.EncryptionConfig = []api.EncryptionConfig{
			{Resources: []string{"secrets"}, Provider: api.KeyProvider{KeyARN: key}},
		}
	}
	c.convertLogging(root.get("cloudWatch").get("clusterLogging"))

	root.dropEach(NotEquivalent, "eksflow creates no clusters on Outposts, so this one would run in the region; "+
		"create it with eksctl", "outpost")
	root.dropEach(NotEquivalent, "eksflow sets up no hybrid nodes; create the cluster with eksctl, or add the remote "+
		"networks, their routes and the nodes' role afterwards", "remoteNetworkConfig")
	root.get("zonalShiftConfig").dropEach(LeftOut, setAfterwards+"aws eks update-cluster-config", "enabled")
	root.dropEach(LeftOut, setAfterwards+"aws eks update-cluster-config",
		"controlPlaneScalingConfig", "kubeAPIServerConfig", "kubeSchedulerConfig", "kubeControllerManagerConfig")
	root.dropEach(LeftOut, setAfterwards+"aws eks associate-identity-provider-config", "identityProviders")
	root.dropEach(LeftOut, setAfterwards+"aws eks create-capability", "capabilities")
	root.dropEach(LeftOut, "eksflow does not bootstrap Flux; once the cluster exists, run: flux bootstrap", "gitops")
	root.dropEach(LeftOut, "eksflow has no installer for Karpenter; add its chart to releases and its roles to "+
		"iam.roles, and create its queue yourself", "karpenter")
}

func (c *converter) convertLogging(logging *field) {
	var enabled []types.LogType
	for _, item := range logging.get("enableTypes").items() {
		named := types.LogType("").Values()
		if name := peek[string](item); name == "*" || name == "all" {
			item.accept()
		} else {
			named = []types.LogType{readEnum[types.LogType](item)}
		}
		enabled = appendNew(enabled, named...)
	}
	if len(enabled) > 0 {
		c.out.Logging.ClusterLogging = []api.LogSetup{{Types: enabled, Enabled: new(true)}}
	}
	logging.dropEach(LeftOut, "eksflow does not manage the log group, so logs never expire; once the cluster exists, "+
		"run: aws logs put-retention-policy", "logRetentionInDays")
}

// appendNew appends the values that a list lacks, other than zero.
func appendNew[T comparable](list []T, values ...T) []T {
	var zero T
	for _, value := range values {
		if value != zero && !slices.Contains(list, value) {
			list = append(list, value)
		}
	}
	return list
}

func (c *converter) convertAutoMode() {
	auto := c.root.get("autoModeConfig")
	if !auto.get("enabled").isTrue() {
		auto.dropEach(LeftOut, "Auto Mode is not enabled; enable it, or remove this",
			"nodePools", "nodeRoleARN", "permissionsBoundaryARN")
		return
	}
	compute := api.ComputeConfig{
		Enabled: new(true), NodePools: read[[]string](auto.get("nodePools")),
		NodeRoleARN: auto.get("nodeRoleARN").text(),
	}
	if compute.NodePools == nil {
		compute.NodePools = []string{"general-purpose", "system"}
	}
	if compute.NodeRoleARN == "" && len(compute.NodePools) > 0 {
		compute.NodeRoleARN = c.iam.useBuiltIn(api.AutoModeRole, auto.get("permissionsBoundaryARN"))
	}
	auto.dropEach(LeftOut, roleNotCreated, "permissionsBoundaryARN")
	c.out.ComputeConfig = compute
}

func (c *converter) isAutoMode() bool { return c.out.ComputeConfig.Enabled != nil }
