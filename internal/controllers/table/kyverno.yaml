# Other versions may work, but are not tested. The rows before 1.18 are from the site's release branches.
name: kyverno
source: https://github.com/kyverno/website/blob/7c0814a5ca77/src/content/docs/docs/installation/releases.md
read: "2026-12-31" # The commit is of 2026-08-07.
images: [kyverno]
versions:
  - {from: "1.11", tested: {min: "1.25", max: "1.28"}}
  - {from: "1.12", tested: {min: "1.26", max: "1.29"}}
  - {from: "1.13", tested: {min: "1.28", max: "1.31"}}
  - {from: "1.14", tested: {min: "1.29", max: "1.32"}}
  - {from: "1.15", tested: {min: "1.30", max: "1.33"}}
  - {from: "1.16", tested: {min: "1.31", max: "1.34"}}
  - {from: "1.17", tested: {min: "1.32", max: "1.35"}}
  - {from: "1.18", tested: {min: "1.33", max: "1.35"}}
