# The project states only a minimum. Some update modes need 1.33, which is not checked.
name: vertical-pod-autoscaler
source: https://github.com/kubernetes/autoscaler/blob/55c37cd5eb55/vertical-pod-autoscaler/docs/installation.md
read: "2026-12-31" # The commit is of 2026-08-22.
images: [vpa-recommender, vpa-updater, vpa-admission-controller]
versions:
  - {from: "0.12", requires: {min: "1.25"}}
  - {from: "1.2", requires: {min: "1.27"}}
  - {from: "1.3", requires: {min: "1.28"}}
through: "1.7"
