package validate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/workflows/api"
)

var resourceName = regexp.MustCompile(`^[0-9A-Za-z][A-Za-z0-9_-]{0,62}$`)

const aResourceName = "a name of up to 63 letters, digits, hyphens and underscores"

func checkCompute(ps *strict.Problems, c api.Cluster) {
	eachUnique(ps, "nodeGroups", c.NodeGroups, func(g api.NodeGroup) string { return g.Name },
		func(ps *strict.Problems, at string, g api.NodeGroup) {
			checkNodeGroup(ps, at, g)
			if fault := ReleaseFault(g.ReleaseVersion, g.AMIType, cmp.Or(g.Version, c.Version)); fault != "" {
				ps.Add(at+".releaseVersion", "%s", fault)
			}
		})
	eachUnique(ps, "fargateProfiles", c.FargateProfiles, func(p api.FargateProfile) string { return p.Name },
		func(ps *strict.Problems, at string, p api.FargateProfile) {
			required(ps, at+".name", p.Name, resourceName, aResourceName)
			checkTags(ps, at+".tags", p.Tags)
			if len(p.Selectors) < 1 || len(p.Selectors) > 5 {
				ps.Add(at+".selectors", "has %d; EKS takes 1 to 5", len(p.Selectors))
			}
			for i, selector := range p.Selectors {
				if selector.Namespace == "" {
					ps.Add(fmt.Sprintf("%s.selectors[%d].namespace", at, i),
						"is missing; give a namespace, or a pattern with * and ?")
				}
			}
		})
	eachUnique(ps, "addons", c.Addons, func(a api.Addon) string { return a.Name },
		func(ps *strict.Problems, at string, a api.Addon) {
			required(ps, at+".name", a.Name, clusterName, "an add-on's name, such as coredns")
			optional(ps, at+".version", a.Version, addonVersion, anAddonVersion)
			eachUnique(ps, at+".podIdentityAssociations", a.PodIdentityAssociations,
				func(p api.AddonPodIdentity) string { return p.ServiceAccount },
				func(ps *strict.Problems, at string, p api.AddonPodIdentity) {
					required(ps, at+".serviceAccount", p.ServiceAccount, dnsName, "a service account's name")
				})
			checkTags(ps, at+".tags", a.Tags)
			checkConfiguration(ps, at, a.AddonSettings)
		})
}

// checkConfiguration checks an add-on's values. It is deterministic, though its parsers use maps and reflection.
//
//workflowcheck:ignore
func checkConfiguration(ps *strict.Problems, at string, a api.AddonSettings) {
	if secrets.HasReference(spec.AddonConfiguration(a)) {
		ps.Add(at+".configurationValues",
			"cannot hold a secret reference, since EKS shows these values to anyone who may describe the add-on")
	}
	var values map[string]json.RawMessage
	if _, problems := strict.YAML([]byte(spec.AddonConfiguration(a)), &values); len(problems) > 0 {
		ps.Add(at+".configurationValues", "%v", problems[0])
	}
}

func checkNodeGroup(ps *strict.Problems, at string, g api.NodeGroup) {
	required(ps, at+".name", g.Name, resourceName, aResourceName)
	checkTags(ps, at+".tags", g.Tags)
	checkScaling(ps, at+".scalingConfig", g.ScalingConfig)
	if g.UpdateConfig.MaxUnavailable != nil && g.UpdateConfig.MaxUnavailablePercentage != nil {
		ps.Add(at+".updateConfig", "has both maxUnavailable and maxUnavailablePercentage; keep one")
	}
	if template := g.LaunchTemplate; template != (api.LaunchTemplate{}) {
		optional(ps, at+".launchTemplate.version", template.Version, templateVersion, aTemplateVersion)
		if (template.ID == "") == (template.Name == "") {
			ps.Add(at+".launchTemplate", "needs an id or a name, and not both")
		}
		if g.DiskSize != nil {
			ps.Add(at+".diskSize", "cannot be given with a launch template; set it there")
		}
	}
	for _, key := range spec.SortedKeys(g.Labels) {
		checkLabel(ps, at+".labels."+key, key, g.Labels[key])
	}
	for i, taint := range g.Taints {
		at := fmt.Sprintf("%s.taints[%d]", at, i)
		checkLabel(ps, at+".key", taint.Key, taint.Value)
		if taint.Effect == "" {
			ps.Add(at+".effect", "is missing; give NO_SCHEDULE, NO_EXECUTE or PREFER_NO_SCHEDULE")
		}
	}
}

var (
	linuxRelease        = regexp.MustCompile(`^1\.\d{2,3}\.\d{1,3}-\d{8}$`)
	bottlerocketRelease = regexp.MustCompile(`^\d{1,4}\.\d{1,4}\.\d{1,4}-[0-9a-f]{7,40}$`)
	windowsRelease      = regexp.MustCompile(`^1\.\d{2,3}-\d{4}\.\d\d\.\d\d$`)
)

// ReleaseFault says what is wrong with a node group's releaseVersion, and how to fix it. It is empty if nothing is.
// The AMI type and the minor may be unknown.
func ReleaseFault(release string, amiType types.AMITypes, minor api.Version) string {
	pattern, example := linuxRelease, "1.34.3-20261201"
	switch family := ami.Kind(amiType).Family(); {
	case release == "":
		return ""
	case amiType == types.AMITypesCustom:
		return "cannot be given with a custom AMI; leave it out, and give launchTemplate.version"
	case family == ami.Windows, family == "" && windowsRelease.MatchString(release):
		pattern, example = windowsRelease, "1.34-2026.12.01"
	case family == ami.Bottlerocket, family == "" && !linuxRelease.MatchString(release) &&
		bottlerocketRelease.MatchString(release):
		pattern, example, minor = bottlerocketRelease, "1.51.0-47438798", 0 // It does not name the minor.
	case family == "" && !strings.Contains(release, "-20"):
		minor = 0 // It is no date, so it may be a commit of Bottlerocket's that is all digits.
	}
	switch {
	case !pattern.MatchString(release):
		return fmt.Sprintf("is %.40q; give a release as EKS shows it, such as %s", release, example)
	case minor != 0 && api.MinorOf(release) != minor:
		return fmt.Sprintf("is a release for %s; give one for %s, or leave it out", api.MinorOf(release), minor)
	}
	return ""
}

func checkLabel(ps *strict.Problems, at, key, value string) {
	if reasons := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(reasons) > 0 {
		ps.Add(at, "Kubernetes would refuse it: %s", strings.Join(reasons, "; "))
	}
}

func checkScaling(ps *strict.Problems, at string, s api.Scaling) {
	floor := int32(0)
	for _, size := range []*int32{s.MinSize, s.DesiredSize, s.MaxSize} {
		if size == nil {
			continue
		}
		if *size < floor || size == s.MaxSize && *size < 1 {
			ps.Add(at, "needs 0 <= minSize <= desiredSize <= maxSize, and a maxSize of at least 1")
		}
		floor = *size
	}
}
