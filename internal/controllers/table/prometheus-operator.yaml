# The project states only a minimum.
name: prometheus-operator
source: https://github.com/prometheus-operator/prometheus-operator/blob/6adcebc5076c/Documentation/getting-started/compatibility.md
read: "2026-12-31" # The commit is of 2026-08-08.
images: [prometheus-operator]
versions:
  - {from: "0.0", requires: {min: "1.16"}}
  - {from: "0.84", requires: {min: "1.25"}}
through: "0.93"
