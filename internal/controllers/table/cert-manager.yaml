# The supported Kubernetes versions of each release. 1.12 was a long-term release.
name: cert-manager
source: https://github.com/cert-manager/website/blob/776e5dba5651/content/docs/releases/README.md
read: "2026-12-31" # The commit is of 2026-08-22.
images: [cert-manager-controller]
versions:
  - {from: "1.12", tested: {min: "1.22", max: "1.32"}}
  - {from: "1.13", tested: {min: "1.21", max: "1.27"}}
  - {from: "1.14", tested: {min: "1.24", max: "1.31"}}
  - {from: "1.15", tested: {min: "1.25", max: "1.32"}}
  - {from: "1.17", tested: {min: "1.29", max: "1.33"}}
  - {from: "1.19", tested: {min: "1.31", max: "1.35"}}
  - {from: "1.20", tested: {min: "1.32", max: "1.35"}}
  - {from: "1.21", tested: {min: "1.33", max: "1.36"}}
