# From 2.4 on, the project states only a minimum.
name: aws-load-balancer-controller
source: https://github.com/kubernetes-sigs/aws-load-balancer-controller/blob/225f44568848/docs/deploy/installation.md
read: "2026-12-31" # The commit is of 2026-08-17.
images: [aws-load-balancer-controller]
versions:
  - {from: "2.0", requires: {min: "1.15", max: "1.21"}}
  - {from: "2.2", requires: {min: "1.16", max: "1.21"}}
  - {from: "2.4", requires: {min: "1.19"}}
  - {from: "2.5", requires: {min: "1.22"}}
through: "3.5"
