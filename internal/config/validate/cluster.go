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

// Cluster reports every mistake in the file itself.
func Cluster(c api.Cluster) strict.Problems {
	var ps strict.Problems
	checkFileHeader(&ps, c.APIVersion, c.Kind, api.ClusterKind)
	checkClusterRef(&ps, "", c.Ref())
	checkSettings(&ps, c.ClusterSettings)
	checkNetwork(&ps, c)
	checkIAM(&ps, c)
	checkAccess(&ps, c)
	checkCompute(&ps, c)
	checkItems(&ps, c)
	checkVariables(&ps, c)
	return ps
}

var keyARN = regexp.MustCompile(`^arn:aws[a-z-]*:kms:[a-z0-9-]+:[0-9]{12}:(key|alias)/\S+$`)

func checkSettings(ps *strict.Problems, s api.ClusterSettings) {
	checkTags(ps, "tags", s.Tags)
	checkVpcConfig(ps, s.ResourcesVpcConfig)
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

func checkVpcConfig(ps *strict.Problems, v api.VpcConfig) {
	public := v.EndpointPublicAccess
	private := v.EndpointPrivateAccess
	if public != nil && !*public && (private == nil || !*private) {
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
		case spec.IsReservedTag(key):
			ps.Add(at+"."+key, "tags that begin with aws: or %s are reserved; choose another key", spec.TagPrefix)
		case key == "" || len(key) > 128 || len(tags[key]) > 256:
			ps.Add(at+"."+key, "a tag's key has 1 to 128 characters, and its value up to 256; shorten it")
		}
	}
}
