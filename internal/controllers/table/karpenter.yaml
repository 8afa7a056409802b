# The matrix gives the oldest Karpenter for each Kubernetes minor. The rows before 1.0.5 are from
# hack/docs/compatibilitymatrix_gen/compatibility.yaml, at a commit of 2026-08-21.
name: karpenter
source: https://github.com/aws/karpenter-provider-aws/blob/8950144a08e6/website/content/en/v1.15/upgrading/compatibility.md
read: "2026-12-31"
images: [karpenter/controller, karpenter]
versions:
  - {from: "0.33", requires: {max: "1.28"}}
  - {from: "0.34", requires: {max: "1.29"}}
  - {from: "0.37", requires: {max: "1.30"}}
  - {from: "1.0.5", requires: {max: "1.31"}}
  - {from: "1.2", requires: {max: "1.32"}}
  - {from: "1.5", requires: {max: "1.33"}}
  - {from: "1.6", requires: {max: "1.34"}}
  - {from: "1.9", requires: {max: "1.35"}}
  - {from: "1.13", requires: {max: "1.36"}}
  - {from: "1.15", tested: {max: "1.37"}}
