package validate

import (
	"fmt"
	"net/netip"
	"regexp"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

func checkApplyInput(ps *strict.Problems, a api.ApplyInput, encrypted bool) {
	inSpec := Cluster(a.Spec)
	for _, item := range spec.Items(a.Spec) {
		if m := item.Manifest; m != nil && m.Path != "" && m.Content == "" {
			inSpec.Add(item.Path+".path",
				"names a local file, which only the eksflow command can send; give objects, or url and digest")
		}
		if r := item.Release; r != nil && (r.IsLocal() && r.Content == "" || len(r.ValuesFiles) > 0) {
			inSpec.Add(item.Path,
				"names local files, which only the eksflow command can send; give a repo or an address, and values")
		}
	}
	if !encrypted {
		for _, literal := range LiteralSecrets(a.Spec) {
			ps.Add("spec."+literal.Path, "holds a literal secret. %s%s", RotateAdvice, literal.Otherwise())
		}
	}
	for _, p := range inSpec {
		ps.Add("spec."+p.Path, "%s", p.Message)
	}
	checkStrategy(a.UpgradeStrategy, ps)
	checkUnsigned(ps, encrypted, "", a.HealthChecks)
	checkRunOptions(a.RunOptions, ps)
}

// Cluster reports every mistake in the file itself.
func Cluster(c api.Cluster) strict.Problems {
	var ps strict.Problems
	if c.APIVersion != "" && c.APIVersion != api.APIVersion {
		ps.Add("apiVersion", "is %.60q; this eksflow reads %s", c.APIVersion, api.APIVersion)
	}
	if c.Kind != "" && c.Kind != api.ClusterKind {
		ps.Add("kind", "is %.60q; give %s", c.Kind, api.ClusterKind)
	}
	checkClusterRef(c.Ref(), &ps, "")
	checkSettings(c.ClusterSettings, &ps)
	checkAccess(c, &ps)
	checkCompute(c, &ps)
	checkItems(c, &ps)
	return ps
}

var keyARN = regexp.MustCompile(`^arn:aws[a-z-]*:kms:[a-z0-9-]+:[0-9]{12}:(key|alias)/\S+$`)

func checkSettings(s api.ClusterSettings, ps *strict.Problems) {
	optional(ps, "roleArn", s.RoleARN, roleARN, aRole)
	checkTags(ps, "tags", s.Tags)
	checkVpcConfig(s.ResourcesVpcConfig, ps)
	seen := map[types.LogType]bool{}
	for i, setup := range s.Logging.ClusterLogging {
		at := fmt.Sprintf("logging.clusterLogging[%d]", i)
		if setup.Enabled == nil {
			ps.Add(at+".enabled", "is missing; give true or false")
		}
		for _, kind := range setup.Types {
			if seen[kind] && kind != "" {
				ps.Add(at+".types", "%s is listed twice; keep one", kind)
			}
			seen[kind] = true
		}
	}
	for i, encryption := range s.EncryptionConfig {
		required(ps, fmt.Sprintf("encryptionConfig[%d].provider.keyArn", i), encryption.Provider.KeyARN, keyARN,
			"a KMS key's ARN")
		if i > 0 {
			ps.Add("encryptionConfig", "EKS takes one key; keep one")
		}
	}
	optional(ps, "computeConfig.nodeRoleArn", s.ComputeConfig.NodeRoleARN, roleARN, aRole)
	auto := s.ComputeConfig.Enabled
	for _, follower := range []*bool{
		s.StorageConfig.BlockStorage.Enabled, s.KubernetesNetworkConfig.ElasticLoadBalancing.Enabled,
	} {
		if follower != nil && (auto == nil || *auto != *follower) {
			ps.Add("computeConfig.enabled", "Auto Mode's compute, block storage and load balancing switch together; "+
				"give all the same value, or only this one")
		}
	}
}

func checkVpcConfig(v api.VpcConfig, ps *strict.Problems) {
	if v.SubnetIDs != nil && len(v.SubnetIDs) < 2 {
		ps.Add("resourcesVpcConfig.subnetIds", "needs at least two subnets, in different zones")
	}
	if public, private := v.EndpointPublicAccess,
		v.EndpointPrivateAccess; public != nil && !*public && (private == nil || !*private) {
		ps.Add("resourcesVpcConfig.endpointPublicAccess",
			"false needs endpointPrivateAccess: true, or nothing could reach the cluster")
	}
	for i, cidr := range v.PublicAccessCidrs {
		//workflowcheck:ignore It interns zone names, which does not change the result.
		if _, err := netip.ParsePrefix(cidr); err != nil {
			ps.Add(fmt.Sprintf("resourcesVpcConfig.publicAccessCidrs[%d]", i),
				"%.60q is not a CIDR block, such as 203.0.113.0/24", cidr)
		}
	}
}

func checkTags(ps *strict.Problems, at string, tags map[string]string) {
	for _, key := range spec.SortedKeys(tags) {
		switch {
		case spec.ReservedTag(key):
			ps.Add(at+"."+key, "tags that begin with aws: or %s are reserved; choose another key", spec.TagPrefix)
		case key == "" || len(key) > 128 || len(tags[key]) > 256:
			ps.Add(at+"."+key, "a tag's key has 1 to 128 characters, and its value up to 256; shorten it")
		}
	}
}

// eachUnique checks every element of a list, and that no two have the same key.
func eachUnique[T any](
	ps *strict.Problems, path string, list []T, key func(T) string, check func(*strict.Problems, string, T),
) {
	first := map[string]int{}
	for i, element := range list {
		at := fmt.Sprintf("%s[%d]", path, i)
		check(ps, at, element)
		if earlier, taken := first[key(element)]; taken && key(element) != "" {
			ps.Add(at, "%.200s is also %s[%d]; keep one", key(element), path, earlier)
		} else {
			first[key(element)] = i
		}
	}
}

func checkImportInput(ps *strict.Problems, i api.ImportInput) {
	checkClusterRef(i.Cluster, ps, "cluster.")
}
