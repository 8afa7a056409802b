package preflight

import (
	"regexp"
	"slices"

	"github.com/eksflow/eksflow/workflows/api"
)

// refusesCgroupV1 is the first kubelet that does not start on cgroup v1, unless it is configured to.
const refusesCgroupV1 api.Version = 35

var cgroupV1Check = bootCheck("cgroup-v1", refusesCgroupV1, checkCgroupVersion)

var (
	selectsCgroupV1 = regexp.MustCompile(`systemd\.unified_cgroup_hierarchy=(0|false|no|off)\b`)
	removedArgs     = regexp.MustCompile(`--remove-args[= ]("[^"]*"|'[^']*'|\S+)`)
	reboots         = regexp.MustCompile(`\breboot\b|\bshutdown +-r\b`)
	allowsCgroupV1  = regexp.MustCompile(`failCgroupV1\W+false|--fail-cgroupv1=false`)
	// cgroupV1Systems matches the OS images that boot with cgroup v1 by default.
	cgroupV1Systems = regexp.MustCompile(`^(Amazon Linux 2$|Ubuntu (18|20)\.|Debian GNU/Linux 10\b|` +
		`(CentOS|Red Hat Enterprise|Rocky|Alma|Oracle)\D* [78]\b)`)
)

// checkCgroupVersion judges one source. AWS's images for 1.35 all boot with cgroup v2, and Bottlerocket's kubelet also
// accepts v1. Fargate stays on v1, and EKS configures its kubelet.
func checkCgroupVersion(boot nodeBoot) []api.Finding {
	const allow = "set failCgroupV1: false in the kubelet's configuration"
	if allowsCgroupV1.MatchString(boot.userData) || boot.runs("Bottlerocket") || boot.runs("Windows") {
		return nil
	}
	if selectsCgroupV1.MatchString(removedArgs.ReplaceAllString(boot.userData, "")) {
		// A kernel argument needs a reboot, and a custom image may configure its kubelet itself.
		severity := api.SeverityWarning
		if reboots.MatchString(boot.userData) && !boot.customImage {
			severity = api.SeverityBlocker
		}
		return []api.Finding{newFinding(severity, boot.object,
			"remove the kernel argument systemd.unified_cgroup_hierarchy, or "+allow+", "+boot.userDataFix,
			"its user data has nodes boot with cgroup v1, on which the kubelet does not start from %s",
			refusesCgroupV1)}
	}
	if !boot.customImage {
		return nil
	}
	if i := slices.IndexFunc(boot.nodes, func(n *node) bool { return cgroupV1Systems.MatchString(n.OSImage) }); i >= 0 {
		return []api.Finding{newFinding(api.SeverityWarning, boot.object,
			"build the new image on a system with cgroup v2, such as AL2023, or "+allow,
			"its nodes run a custom image of %s, which has cgroup v1 by default, and the kubelet does not start on "+
				"that from %s", boot.nodes[i].OSImage, refusesCgroupV1)}
	}
	return []api.Finding{notChecked(boot.object,
		"whether its custom image boots with cgroup v2, which the kubelet needs from %s", refusesCgroupV1)}
}
