# The versions that its test suites run on.
name: external-secrets
source: https://github.com/external-secrets/external-secrets/blob/cc5bfbc2234a/docs/introduction/stability-support.md
read: "2026-12-31" # The commit is of 2026-08-08.
images: [external-secrets]
versions:
  - {from: "0.8", tested: {min: "1.19", max: "1.28"}}
  - {from: "0.9", tested: {min: "1.19", max: "1.30"}}
  - {from: "0.10", tested: {min: "1.19", max: "1.31"}}
  - {from: "0.14", tested: {min: "1.32", max: "1.32"}}
  - {from: "0.17", tested: {min: "1.33", max: "1.33"}}
  - {from: "0.20", tested: {min: "1.34", max: "1.34"}}
  - {from: "2.0", tested: {min: "1.34", max: "1.35"}}
  - {from: "2.7", tested: {min: "1.35", max: "1.35"}}
  - {from: "2.8", tested: {min: "1.35", max: "1.36"}}
  - {from: "2.9", tested: {min: "1.36", max: "1.36"}}
