# The tested versions, on this page at the last 2.11, 2.14, 3.2 and 3.5 tags as of 2026-08-22.
name: argo-cd
source: https://github.com/argoproj/argo-cd/blob/v3.5.1/docs/operator-manual/tested-kubernetes-versions.md
read: "2026-12-31"
images: [argocd]
versions:
  - {from: "2.9", tested: {min: "1.25", max: "1.28"}}
  - {from: "2.11", tested: {min: "1.25", max: "1.29"}}
  - {from: "2.12", tested: {min: "1.26", max: "1.29"}}
  - {from: "2.13", tested: {min: "1.27", max: "1.30"}}
  - {from: "2.14", tested: {min: "1.28", max: "1.31"}}
  - {from: "3.0", tested: {min: "1.29", max: "1.32"}}
  - {from: "3.1", tested: {min: "1.31", max: "1.34"}}
  - {from: "3.3", tested: {min: "1.32", max: "1.35"}}
  - {from: "3.5", tested: {min: "1.33", max: "1.36"}}
