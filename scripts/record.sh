#!/usr/bin/env bash
# Records histories and stored formats from real runs on the sandbox, as a new
# set of fixtures. Run by `make record SET=NAME`.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! [[ ${SET:-} =~ ^[A-Za-z0-9][A-Za-z0-9._-]*$ ]]; then
  echo "record: name the set, usually after the release: make record SET=v1.2.0" >&2
  exit 2
fi
if [ -e "workflows/testdata/recorded/$SET" ]; then
  echo "record: the set $SET exists, and a set is never recorded again; give another name" >&2
  exit 2
fi

# If the recording fails, remove the partial set.
staged="$(mktemp -d)"
trap 'rm -rf "$staged"' EXIT
go test -count=1 -vet=off -tags ondemand -parallel 2 -timeout 20m -run '^TestRecord' ./internal/e2e -record-into "$staged" -record-set "$SET"
cp -R "$staged"/* .
(cd "$staged" && find . -type d -name "$SET" -path '*/recorded/*' | sed 's|^\./|Recorded |')
