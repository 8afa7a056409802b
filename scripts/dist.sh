#!/usr/bin/env bash
# Builds a release archive for each platform, and their checksums. Run by `make dist`.
# Usage: scripts/dist.sh FOLDER VERSION LDFLAGS OS/ARCH...
set -euo pipefail
cd "$(dirname "$0")/.."
dist=$1 version=$2 ldflags=$3
shift 3

for platform in "$@"; do
  if ! [[ $platform =~ ^(linux|darwin|windows)/[a-z0-9]+$ ]]; then
    echo "dist: $platform is not a platform; write PLATFORMS like 'linux/amd64 darwin/arm64'" >&2
    exit 2
  fi
done

staged="$(mktemp -d)"
trap 'rm -rf "$staged"' EXIT
# Keep the builder's user and group out of the archive.
owner=(--uid 0 --gid 0)
if tar --version | grep -q GNU; then owner=(--owner 0 --group 0); fi

for platform in "$@"; do
  export GOOS=${platform%/*} GOARCH=${platform#*/}
  name="eksflow_${version}_${GOOS}_$GOARCH"
  mkdir "$staged/$name"
  go build -ldflags "$ldflags" -o "$staged/$name/eksflow$(go env GOEXE)" ./starter
  go build -ldflags "$ldflags" -o "$staged/$name/eksflow-worker$(go env GOEXE)" ./worker
  cp -R LICENSE README.md CHANGELOG.md docs deploy examples "$staged/$name"
  COPYFILE_DISABLE=1 tar "${owner[@]}" --numeric-owner -C "$staged" -czf "$staged/$name.tar.gz" "$name"
done

sum=(shasum -a 256)
if command -v sha256sum >/dev/null; then sum=(sha256sum); fi
mkdir -p "$dist"
(cd "$staged" && "${sum[@]}" -- *.tar.gz) | tee "$dist/SHA256SUMS"
mv "$staged"/*.tar.gz "$dist"
