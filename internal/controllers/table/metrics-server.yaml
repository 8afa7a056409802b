# From 0.4 on, the project states only a minimum. 0.4 and 0.5 need a flag below 1.16.
name: metrics-server
source: https://github.com/kubernetes-sigs/metrics-server/blob/5ed5d3a2cf94/README.md
read: "2026-12-31" # The commit is of 2026-08-04.
images: [metrics-server]
versions:
  - {from: "0.3", requires: {max: "1.21"}}
  - {from: "0.4", requires: {min: "1.16"}}
  - {from: "0.6", requires: {min: "1.25"}}
  - {from: "0.7", requires: {min: "1.27"}}
  - {from: "0.8", requires: {min: "1.31"}}
  - {from: "0.9", requires: {min: "1.34"}}
