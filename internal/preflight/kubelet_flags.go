package preflight

import (
	"regexp"

	"github.com/eksflow/eksflow/workflows/api"
)

// removesPauseImageFlag is the first kubelet that lacks --pod-infra-container-image.
const removesPauseImageFlag api.Version = 35

var kubeletFlagsCheck = bootCheck("kubelet-flags", removesPauseImageFlag, checkKubeletFlags)

var (
	pauseImageFlag = regexp.MustCompile(`--pod-infra-container-image\b`)
	// editsFile matches a line that may be taking the flag out of a file.
	editsFile = regexp.MustCompile(`(?m)^.*\b(sed|grep|awk|perl) .*$`)
)

func checkKubeletFlags(boot nodeBoot) []api.Finding {
	if !pauseImageFlag.MatchString(editsFile.ReplaceAllString(boot.userData, "")) {
		return nil
	}
	return []api.Finding{newFinding(api.SeverityBlocker, boot.object, "remove the flag "+boot.userDataFix,
		"its user data passes --pod-infra-container-image, with which the kubelet does not start from %s",
		removesPauseImageFlag)}
}
