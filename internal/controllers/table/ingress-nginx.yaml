# The versions on which its end-to-end tests passed.
name: ingress-nginx
source: https://github.com/kubernetes/ingress-nginx/blob/dbb11b92ddb7/README.md
read: "2026-12-31" # The commit is of 2026-03-20.
images: [ingress-nginx/controller, ingress-nginx/controller-chroot]
versions:
  - {from: "1.9", tested: {min: "1.25", max: "1.28"}}
  - {from: "1.9.6", tested: {min: "1.25", max: "1.29"}}
  - {from: "1.10", tested: {min: "1.26", max: "1.29"}}
  - {from: "1.10.1", tested: {min: "1.26", max: "1.30"}}
  - {from: "1.12", tested: {min: "1.28", max: "1.32"}}
  - {from: "1.13", tested: {min: "1.29", max: "1.33"}}
  - {from: "1.14", tested: {min: "1.30", max: "1.34"}}
  - {from: "1.15", tested: {min: "1.31", max: "1.35"}}
