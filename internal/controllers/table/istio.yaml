# The supported Kubernetes versions, in copies of the page and of its data/compatibility/supportStatus.yml up to July
# 2026. 1.31 is from its release announcement. Only the control plane is judged, not sidecars or gateways.
name: istio
source: https://istio.io/latest/docs/releases/supported-releases/
read: "2026-12-31"
images: [istio/pilot, istio-release/pilot]
versions:
  - {from: "1.20", tested: {min: "1.25", max: "1.29"}}
  - {from: "1.21", tested: {min: "1.26", max: "1.29"}}
  - {from: "1.22", tested: {min: "1.27", max: "1.30"}}
  - {from: "1.24", tested: {min: "1.28", max: "1.31"}}
  - {from: "1.25", tested: {min: "1.29", max: "1.32"}}
  - {from: "1.26", tested: {min: "1.29", max: "1.33"}}
  - {from: "1.28", tested: {min: "1.30", max: "1.34"}}
  - {from: "1.29", tested: {min: "1.31", max: "1.35"}}
  - {from: "1.30", tested: {min: "1.32", max: "1.36"}}
through: "1.31"
