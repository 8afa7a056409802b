# The tested versions.
name: keda
source: https://github.com/kedacore/keda-docs/blob/a55c5d345e2c/content/docs/2.20/operate/cluster.md
read: "2026-12-31" # The commit is of 2026-08-20.
images: [keda]
versions:
  - {from: "2.12", tested: {min: "1.26", max: "1.28"}}
  - {from: "2.13", tested: {min: "1.27", max: "1.29"}}
  - {from: "2.15", tested: {min: "1.28", max: "1.30"}}
  - {from: "2.16", tested: {min: "1.29", max: "1.31"}}
  - {from: "2.17", tested: {min: "1.30", max: "1.32"}}
  - {from: "2.18", tested: {min: "1.31", max: "1.33"}}
  - {from: "2.19", tested: {min: "1.32", max: "1.34"}}
  - {from: "2.20", tested: {min: "1.33", max: "1.35"}}
