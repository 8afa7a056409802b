# At the last tag of each minor as of 2026-08-07: the minimum that `flux check` enforces, and the newest version in
# the test matrix in .github/workflows. Each component's image has a version of its own, so only the label has Flux's.
name: flux
source: https://github.com/fluxcd/flux2/blob/v2.9.4/cmd/flux/check.go
read: "2026-12-31"
images: [
  fluxcd/source-controller, fluxcd/kustomize-controller, fluxcd/helm-controller, fluxcd/notification-controller,
  fluxcd/image-reflector-controller, fluxcd/image-automation-controller,
]
versionFromLabel: true
versions:
  - {from: "2.0", requires: {min: "1.24"}, tested: {max: "1.27"}}
  - {from: "2.1", requires: {min: "1.25"}, tested: {max: "1.28"}}
  - {from: "2.2", requires: {min: "1.26"}, tested: {max: "1.29"}}
  - {from: "2.3", requires: {min: "1.28"}, tested: {max: "1.30"}}
  - {from: "2.4", requires: {min: "1.28"}, tested: {max: "1.31"}}
  - {from: "2.5", requires: {min: "1.30"}, tested: {max: "1.32"}}
  - {from: "2.6", requires: {min: "1.31"}, tested: {max: "1.33"}}
  - {from: "2.7", requires: {min: "1.32"}, tested: {max: "1.34"}}
  - {from: "2.8", requires: {min: "1.33"}, tested: {max: "1.35"}}
  - {from: "2.9", requires: {min: "1.33"}, tested: {max: "1.36"}}
