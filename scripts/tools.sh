#!/usr/bin/env bash
# Installs pinned programs from conda-forge into .tools, one prefix each, and
# links their commands into .tools/bin. Usage: scripts/tools.sh GROUP...
set -euo pipefail

tools="$(cd "$(dirname "$0")/.." && pwd)/.tools"

installer() {
  command -v micromamba || command -v mamba || command -v conda || {
    echo "tools: need micromamba, mamba or conda on PATH; see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
    return 1
  }
}

# install PREFIX "COMMAND..." PACKAGE...
install() {
  local name=$1 commands=$2 prefix="$tools/$1" conda
  shift 2
  # The stamp is written last, so an interrupted install is repeated.
  if [ "$(cat "$prefix/.pinned" 2>/dev/null)" != "$*" ]; then
    conda=$(installer)
    echo "tools: installing $*" >&2
    rm -rf "$prefix"
    "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
    echo "$*" >"$prefix/.pinned"
  fi
  mkdir -p "$tools/bin"
  for command in $commands; do
    ln -sfn "../$name/bin/$command" "$tools/bin/$command"
  done
}

for group in "$@"; do
  case $group in
  sandbox)
    install temporal temporal temporalio-cli=1.7.0
    install moto moto_server moto=5.1.22 flask flask-cors python=3.13
    for version in 1.31.4 1.32.3 1.33.4 1.34.3; do
      install "kubernetes-${version%.*}" "" "kubernetes-server=$version"
    done
    ;;
  clients)
    install clients "kubectl helm" kubernetes-client=1.34.3 kubernetes-helm=3.19.0
    install helm4 "" kubernetes-helm=4.2.0
    install aws aws awscli=2.36.47
    install prometheus prometheus prometheus=2.34.0
    install compose docker-compose docker-compose=5.5.1
    ;;
  lint)
    install lint golangci-lint golangci-lint=2.12.2
    install actionlint "actionlint shellcheck" actionlint=1.7.12 shellcheck=0.11.0
    ;;
  bench)
    install opentofu tofu opentofu=1.11.5 terraform-provider-aws=6.46.0
    ;;
  *)
    echo "tools: unknown group $group; use sandbox, clients, lint or bench" >&2
    exit 2
    ;;
  esac
done
