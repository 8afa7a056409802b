# The client-go version of each release, beyond which compatibility is best effort. The rows before 2.16 are from the
# same page at v2.15.0.
name: kube-state-metrics
source: https://github.com/kubernetes/kube-state-metrics/blob/c92fe0c5ce02/README.md
read: "2026-12-31" # The commit is of 2026-08-20.
images: [kube-state-metrics]
versions:
  - {from: "2.11", tested: {max: "1.28"}}
  - {from: "2.12", tested: {max: "1.29"}}
  - {from: "2.13", tested: {max: "1.30"}}
  - {from: "2.14", tested: {max: "1.31"}}
  - {from: "2.15", tested: {max: "1.32"}}
  - {from: "2.17", tested: {max: "1.33"}}
  - {from: "2.18", tested: {max: "1.34"}}
  - {from: "2.19", tested: {max: "1.35"}}
  - {from: "2.20", tested: {max: "1.36"}}
