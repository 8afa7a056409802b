# The supported versions. For 1.29 and 1.30, also those that are tested but not supported.
name: cloudnative-pg
source: https://github.com/cloudnative-pg/cloudnative-pg/blob/a95a534dbe08/docs/src/supported_releases.md
read: "2026-12-31" # The commit is of 2026-08-21.
images: [cloudnative-pg]
versions:
  - {from: "1.22", tested: {min: "1.26", max: "1.28"}}
  - {from: "1.23", tested: {min: "1.27", max: "1.29"}}
  - {from: "1.24", tested: {min: "1.28", max: "1.31"}}
  - {from: "1.25", tested: {min: "1.29", max: "1.32"}}
  - {from: "1.26", tested: {min: "1.30", max: "1.33"}}
  - {from: "1.27", tested: {min: "1.31", max: "1.33"}}
  - {from: "1.28", tested: {min: "1.32", max: "1.35"}}
  - {from: "1.29", tested: {min: "1.31", max: "1.36"}}
  - {from: "1.30", tested: {min: "1.30", max: "1.36"}}
