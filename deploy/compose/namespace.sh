#!/bin/sh
# Creates a Temporal namespace with eksflow's search attributes. It is safe to repeat,
# and works on any self-hosted server that the temporal CLI is set up for.
set -eu

namespace=${TEMPORAL_NAMESPACE:-default}

# A server opens its port before it is ready, and takes a few seconds to see a new namespace.
retry() {
  tries=1
  until "$@"; do
    [ $((tries += 1)) -le 60 ] || return 1
    sleep 1
  done
}

create() {
  temporal operator namespace describe --namespace "$namespace" >/dev/null 2>&1 ||
    temporal operator namespace create --namespace "$namespace" --retention "${RETENTION:-30d}"
}

retry create
retry temporal operator search-attribute create --namespace "$namespace" \
  --name EksflowCluster --type Keyword --name EksflowStage --type Keyword
