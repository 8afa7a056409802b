package eksctl

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/workflows/api"
)

var windowsFamily = regexp.MustCompile(`^WINDOWSSERVER(\d{4})(CORE|FULL)CONTAINER$`)

// amiTypeOf returns EKS's image for one of eksctl's families and some instance types, or "" if it has none.
func amiTypeOf(family string, instanceTypes []string) types.AMITypes {
	family = strings.ToUpper(cmp.Or(family, "AmazonLinux2023"))
	plain := map[string]ami.Kind{
		"AMAZONLINUX2023": "AL2023_x86_64_STANDARD", "AMAZONLINUX2": "AL2_x86_64",
		"BOTTLEROCKET": "BOTTLEROCKET_x86_64", "BOTTLEROCKETFIPS": "BOTTLEROCKET_x86_64_FIPS",
	}[family]
	if match := windowsFamily.FindStringSubmatch(family); match != nil {
		plain = ami.Kind("WINDOWS_" + match[2] + "_" + match[1] + "_x86_64")
	}
	return types.AMITypes(plain.For(instanceTypes))
}

func isWindows(group api.NodeGroup) bool { return ami.Kind(group.AMIType).Family() == ami.Windows }

// hidesMetadataFromPods reports whether EKS gives a group's nodes IMDSv2 alone, with a hop limit of 1.
func hidesMetadataFromPods(group api.NodeGroup) bool {
	return strings.HasPrefix(string(group.AMIType), "AL2023_") && !hasTemplate(group)
}

func (c *converter) convertImage(f *field, group *api.NodeGroup) {
	family := f.get("amiFamily")
	group.AMIType = amiTypeOf(family.text(), group.InstanceTypes)
	if group.AMIType == "" {
		family.note(NotEquivalent, "EKS has no image of this family for the group's instance types, so the nodes "+
			"would run Amazon Linux; put your image in a launch template, and name that in the group's launchTemplate")
	}
	f.get("ami").acceptOnly("auto", "auto-ssm", "static")
	f.dropEach(NotEquivalent, "the nodes would run EKS's image and not yours, since "+useLaunchTemplate, "ami")
	if isWindows(*group) {
		c.windows = cmp.Or(c.windows, family)
	}
	if ami.Accelerator(group.InstanceTypes) != "" && ami.Kind(group.AMIType).Family() != ami.Bottlerocket {
		f.note(Changed, "eksctl installs the device plugin for these instances' accelerators, and eksflow does not; "+
			"add its chart to releases")
	}
	if !hasTemplate(*group) {
		return
	}
	if group.AMIType == types.AMITypesAl2023X8664Standard {
		group.AMIType = "" // EKS then uses the template's image, or else this one.
	}
	if group.AMIType != "" || group.InstanceTypes == nil {
		f.get("launchTemplate").note(Changed, "eksctl reads the template to choose the image, and this conversion "+
			"cannot; remove amiType if the template has an image, and set it if it has an Arm or GPU instance type")
	}
}

// checkMetadataService compares the access to instance metadata that a group asks for with what EKS gives it.
func checkMetadataService(f *field, group api.NodeGroup) {
	noV1, noPods := f.get("disableIMDSv1"), f.get("disablePodIMDS")
	allowsV1 := noV1.isGiven() && !noV1.isTrue()
	switch {
	case allowsV1:
		noV1.note(LeftOut, "the nodes may require IMDSv2, since "+useLaunchTemplate)
	case hidesMetadataFromPods(group):
	case noV1.isGiven():
		noV1.note(NotEquivalent, "the nodes may accept IMDSv1, since "+useLaunchTemplate)
	case !hasTemplate(group) && group.AMIType != "":
		noV1.note(Changed, "eksctl turns IMDSv1 off by default, but these nodes may accept it, since "+
			useLaunchTemplate)
	}
	noV1.accept()
	if noPods.isTrue() && !hidesMetadataFromPods(group) {
		noPods.note(NotEquivalent, "pods could use the node's role, since "+useLaunchTemplate)
	}
}

// dropInstanceSettings lists what eksctl puts in a group's launch template or Auto Scaling group.
func dropInstanceSettings(f *field) {
	f.dropEach(NotEquivalent, "the disks are encrypted only if the account's default says so, and with its key, "+
		"since "+useLaunchTemplate, "volumeEncrypted", "volumeKmsKeyID")
	const unconfigured = "the nodes would start without it, and it may be what secures them; " + useLaunchTemplate
	f.dropEach(NotEquivalent, unconfigured, "preBootstrapCommands", "overrideBootstrapCommand", "kubeletExtraConfig")
	bottlerocket := f.get("bottlerocket")
	bottlerocket.dropEach(LeftOut, useLaunchTemplate, "enableAdminContainer")
	bottlerocket.get("settings").dropEach(LeftOut, useLaunchTemplate, "motd")
	for _, setting := range bottlerocket.get("settings").entries() {
		if setting.state != consumed {
			setting.note(NotEquivalent, unconfigured) // Here even false may be a restriction.
			setting.accept()
		}
	}
	f.dropEach(NotEquivalent, "the nodes would be ordinary instances, since "+useLaunchTemplate,
		"efaEnabled", "enclaveEnabled", "instanceMarketOptions")
	f.dropEach(NotEquivalent, noLocalZones, "localZones", "outpostARN")

	groups := f.get("securityGroups")
	groups.dropEach(LeftOut, useLaunchTemplate, "attachIDs")
	isSelfManaged := strings.HasPrefix(f.path, "nodeGroups")
	for _, own := range []*field{groups.get("withShared"), groups.get("withLocal")} {
		if on := read[*bool](own); isSelfManaged && on != nil && !*on {
			own.note(NotEquivalent, "the nodes would share the cluster's security group, since "+useLaunchTemplate)
		}
	}

	f.get("containerRuntime").acceptOnly("containerd")
	f.dropEach(LeftOut, "EKS's images have only containerd; check that nothing needs Docker", "containerRuntime")
	f.get("maxPodsPerNode").acceptOnly("0")
	f.dropEach(LeftOut, useLaunchTemplate, "volumeType", "volumeName", "volumeIOPS", "volumeThroughput",
		"additionalVolumes", "ebsOptimized", "instanceName", "instancePrefix", "maxPodsPerNode", "clusterDNS",
		"cpuCredits", "placement", "capacityReservation", "enableDetailedMonitoring")
	f.dropEach(LeftOut, "EKS creates the Auto Scaling group; once it exists, set this with: aws autoscaling",
		"asgSuspendProcesses", "asgMetricsCollection", "propagateASGTags", "maxInstanceLifetime")
	f.dropEach(LeftOut, "the nodes will not be in these load balancers; use a Service or a TargetGroupBinding",
		"classicLoadBalancerNames", "targetGroupARNs")
}
