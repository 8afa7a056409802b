#!/usr/bin/env bash
# Runs each fuzz test for FUZZTIME, one at a time. Run by `make fuzz`.
# Usage: scripts/fuzz.sh [PACKAGE_FOLDER...]
set -euo pipefail
cd "$(dirname "$0")/.."

scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
module="$(go list -m)"
cache="$(go env GOCACHE)/fuzz/$module"
status=0
packages=${*:-$(grep -rl --include '*_test.go' '^func Fuzz' activities internal starter worker workflows | sed 's|/[^/]*$||' | sort -u)}

for package in $packages; do
  # `go test -fuzz` would instrument every dependency too, which is a cold build of Helm and Kubernetes.
  go test -c -vet=off -ldflags '-s -w' -gcflags "$module/...=-d=libfuzzer" -o "$scratch/test" "./$package"
  for target in $("$scratch/test" -test.list "^Fuzz.*${RUN:-}"); do
    echo "== $package $target"
    (cd "$package" && "$scratch/test" -test.run '^$' -test.fuzz "^$target\$" -test.fuzztime "${FUZZTIME:-10s}" \
      -test.fuzzminimizetime 100x -test.fuzzcachedir "$cache/$package") || status=1
  done
done
exit "$status"
