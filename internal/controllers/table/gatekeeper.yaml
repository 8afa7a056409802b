# The project publishes no table, and assumes that a supported release works on every supported Kubernetes. These are
# the versions in its test matrix, at the last tag of each minor as of 2026-08-19.
name: gatekeeper
source: https://github.com/open-policy-agent/gatekeeper/blob/v3.23.0/.github/workflows/workflow.yaml
read: "2026-12-31"
images: [gatekeeper]
versions:
  - {from: "3.15", tested: {min: "1.25", max: "1.28"}}
  - {from: "3.16", tested: {min: "1.26", max: "1.29"}}
  - {from: "3.17", tested: {min: "1.27", max: "1.30"}}
  - {from: "3.18", tested: {min: "1.30", max: "1.33"}}
  - {from: "3.21", tested: {min: "1.31", max: "1.33"}}
through: "3.23"
