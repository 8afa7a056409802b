# The project recommends the release with the control plane's minor, and tests no other pair.
name: cluster-autoscaler
source: https://github.com/kubernetes/autoscaler/blob/55c37cd5eb55/cluster-autoscaler/README.md
read: "2026-12-31" # The commit is of 2026-08-22.
images: [cluster-autoscaler]
sameMinor: true
