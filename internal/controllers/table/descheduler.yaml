# Each release is tested on the minor that it is built with, and the two before.
name: descheduler
source: https://github.com/kubernetes-sigs/descheduler/blob/7d2b28bf2b6a/README.md
read: "2026-12-31" # The commit is of 2026-06-30.
images: [descheduler]
versions:
  - {from: "0.28", tested: {min: "1.26", max: "1.28"}}
  - {from: "0.29", tested: {min: "1.27", max: "1.29"}}
  - {from: "0.30", tested: {min: "1.28", max: "1.30"}}
  - {from: "0.31", tested: {min: "1.29", max: "1.31"}}
  - {from: "0.32", tested: {min: "1.30", max: "1.32"}}
  - {from: "0.33", tested: {min: "1.31", max: "1.33"}}
  - {from: "0.34", tested: {min: "1.32", max: "1.34"}}
  - {from: "0.35", tested: {min: "1.33", max: "1.35"}}
  - {from: "0.36", tested: {min: "1.34", max: "1.36"}}
