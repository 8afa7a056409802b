# Each row is from that version's own requirements page. Versions outside the tested ones may work.
name: calico
source: https://github.com/tigera/docs/blob/f2a2762432b5/calico_versioned_docs/version-3.32/_includes/partials/_system-requirements.mdx
read: "2026-12-31" # The commit is of 2026-08-21.
images: [calico/node]
versions:
  - {from: "3.26", requires: {min: "1.21"}, tested: {min: "1.24", max: "1.28"}}
  - {from: "3.27", requires: {min: "1.21"}, tested: {min: "1.27", max: "1.29"}}
  - {from: "3.28", requires: {min: "1.21"}, tested: {min: "1.27", max: "1.30"}}
  - {from: "3.29", requires: {min: "1.21"}, tested: {min: "1.29", max: "1.32"}}
  - {from: "3.30", requires: {min: "1.21"}, tested: {min: "1.31", max: "1.35"}}
  - {from: "3.31", requires: {min: "1.21"}, tested: {min: "1.32", max: "1.35"}}
  - {from: "3.32", requires: {min: "1.21"}, tested: {min: "1.34", max: "1.36"}}
