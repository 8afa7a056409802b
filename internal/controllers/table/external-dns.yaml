# The project's table marks every other pair as incompatible.
name: external-dns
source: https://github.com/kubernetes-sigs/external-dns/blob/2bf1bf8af2b7/README.md
read: "2026-12-31" # The commit is of 2026-08-22.
images: [external-dns]
versions:
  - {from: "0.9", requires: {max: "1.21"}}
  - {from: "0.10", requires: {min: "1.19", max: "1.32"}}
  - {from: "0.18", requires: {min: "1.21"}}
through: "0.22"
