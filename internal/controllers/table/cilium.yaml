# The versions that its end-to-end tests cover, on this page at v1.18.14 and in a copy of it at v1.19.3.
name: cilium
source: https://github.com/cilium/cilium/blob/v1.18.14/Documentation/network/kubernetes/compatibility.rst
read: "2026-12-31"
images: [cilium/cilium, cilium]
versions:
  - {from: "1.18", tested: {min: "1.30", max: "1.33"}}
  - {from: "1.19", tested: {min: "1.32", max: "1.35"}}
