# The supported combinations.
name: envoy-gateway
source: https://github.com/envoyproxy/gateway/blob/d32f28294245/site/content/en/news/releases/matrix.md
read: "2026-12-31" # The commit is of 2026-08-21.
images: [envoyproxy/gateway]
versions:
  - {from: "1.0", tested: {min: "1.26", max: "1.29"}}
  - {from: "1.1", tested: {min: "1.27", max: "1.30"}}
  - {from: "1.2", tested: {min: "1.28", max: "1.31"}}
  - {from: "1.3", tested: {min: "1.29", max: "1.32"}}
  - {from: "1.4", tested: {min: "1.30", max: "1.33"}}
  - {from: "1.7", tested: {min: "1.32", max: "1.35"}}
  - {from: "1.9", tested: {min: "1.33", max: "1.36"}}
