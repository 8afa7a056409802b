# The project expects each release to work on every Kubernetes from 1.18 on.
name: velero
source: https://github.com/vmware-tanzu/velero/blob/d30d389b5606/README.md
read: "2026-12-31" # The commit is of 2026-05-20.
images: [velero]
versions:
  - {from: "1.14", requires: {min: "1.18"}}
through: "1.18"
