package cleanup

import (
	"path"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

var (
	// nodeKey matches the labels by which a volume is pinned to one node.
	nodeKey = regexp.MustCompile(`^metadata\.name$|/(hostname|node|nodename|nodeid)$`)
	// nodeDrivers matches the CSI drivers that keep their replicas on the cluster's own nodes.
	nodeDrivers = regexp.MustCompile(`longhorn|^rook-ceph\.|openebs|portworx|linstor`)
	// systemPath matches the node's own directories, in which pods keep no data of their own.
	systemPath = regexp.MustCompile(`^/($|(boot|dev|etc|lib|lib64|proc|run|sys|tmp|usr|opt/cni|` +
		`var/(cache|log|run|tmp|lib/(kubelet|docker|containerd|cni)))(/|$))`)
	// logsOrSocket matches a socket, or a directory of logs or sockets, anywhere. It does not match kafka-logs, where
	// Kafka keeps its data.
	logsOrSocket = regexp.MustCompile(`[/.](logs?|sock|sockets?)$`)
)

// holdsNoData reports whether a pod loses nothing with a host path that it writes to.
func holdsNoData(dir string) bool {
	return systemPath.MatchString(dir) || logsOrSocket.MatchString(dir)
}

// IsReplicatedOnNodes reports whether a volume's driver keeps replicas of it on the cluster's own nodes.
func IsReplicatedOnNodes(pv *corev1.PersistentVolume) bool {
	return pv.Spec.CSI != nil && nodeDrivers.MatchString(pv.Spec.CSI.Driver)
}

// whyOnNodes says how a volume's data is stored on the cluster's nodes. It is empty if it is stored elsewhere.
func whyOnNodes(pv *corev1.PersistentVolume) string {
	switch {
	case pv.Spec.Local != nil:
		return "it is a local volume"
	case pv.Spec.HostPath != nil:
		return "it is a hostPath volume"
	case IsReplicatedOnNodes(pv):
		return pv.Spec.CSI.Driver + " stores it on the nodes"
	case pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil:
		return ""
	}
	for _, term := range pv.Spec.NodeAffinity.Required.NodeSelectorTerms {
		for _, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if nodeKey.MatchString(requirement.Key) && requirement.Operator == corev1.NodeSelectorOpIn {
				return "it is pinned to one node"
			}
		}
	}
	return ""
}

// writtenHostPaths returns the node's directories that a pod writes its own data to.
func writtenHostPaths(pod corev1.PodSpec) (written []string) {
	directoryTypes := []corev1.HostPathType{
		corev1.HostPathUnset, corev1.HostPathDirectory, corev1.HostPathDirectoryOrCreate,
	}
	for _, volume := range pod.Volumes {
		source := volume.HostPath
		if source == nil || holdsNoData(path.Clean(source.Path)) ||
			source.Type != nil && !slices.Contains(directoryTypes, *source.Type) {
			continue
		}
		if slices.ContainsFunc(mountsOf(pod, volume.Name), isWritable) {
			written = append(written, source.Path)
		}
	}
	return written
}

// isMountedReadOnly reports whether a volume is mounted, and only read-only.
func isMountedReadOnly(pod corev1.PodSpec, volume string) bool {
	mounts := mountsOf(pod, volume)
	return len(mounts) > 0 && !slices.ContainsFunc(mounts, isWritable)
}

func isWritable(mount corev1.VolumeMount) bool { return !mount.ReadOnly }

func mountsOf(pod corev1.PodSpec, volume string) (mounts []corev1.VolumeMount) {
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, mount := range container.VolumeMounts {
			if mount.Name == volume {
				mounts = append(mounts, mount)
			}
		}
	}
	return mounts
}
