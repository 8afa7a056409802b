#!/bin/sh
# Usage: eksflow.sh plan|run FILE. See docs/ci.md.
set -eu

file=$2
# The file is parsed, never sourced.
setting() { sed -n "s/^$1=//p" "$file"; }
cluster=$(setting cluster) region=$(setting region) account=$(setting account) hash=$(setting plan_hash)

# Add your upgrade options here, so that the plan and the run have the same ones.
upgrade() {
  eksflow upgrade --region="$region" --account="$account" --to="$(setting version)" "$@" -- "$cluster"
}

# await LOG COMMAND...
await() {
  log=$1 tries=1
  shift
  until "$@" >/dev/null 2>&1; do
    [ $((tries += 1)) -le 90 ] || { cat "$log" >&2 && exit 1; }
    sleep 1
  done
}

# A dry run writes nothing, so its Temporal server and its worker can safely end with the job.
plan() {
  work=$(mktemp -d) port=${PLAN_PORT:-7233}
  export TEMPORAL_ADDRESS="127.0.0.1:$port"
  temporal server start-dev --headless --ip 127.0.0.1 --port "$port" \
    --dynamic-config-value frontend.enableServerVersionCheck=false >"$work/server.log" 2>&1 &
  server=$! worker=
  trap 'kill -KILL $server $worker 2>/dev/null || true; rm -r "$work"' EXIT
  await "$work/server.log" temporal workflow count
  eksflow-worker --plan-only --allow-account="$account" >"$work/worker.log" 2>&1 &
  worker=$!
  await "$work/worker.log" grep -q '"Ready"' "$work/worker.log"

  code=0
  upgrade --dry-run >"$work/plan" || code=$?
  cat "$work/plan"
  [ $code = 0 ] || exit $code
  # A plan with nothing to change has no hash to approve.
  planned=$(sed -n 's/.*--plan-hash \([0-9a-f]*\).*/\1/p' "$work/plan" | tail -n 1)
  if [ -n "$planned" ] && [ "$planned" != "$hash" ]; then
    echo "If this is the plan that you want, commit this line to $file: plan_hash=$planned" >&2
    exit 1
  fi
}

# The upgrade runs on a Temporal server and workers outside CI. This job only starts and follows it.
run() {
  : "${TEMPORAL_ADDRESS:?must name your Temporal server}" "${hash:?$file has no plan_hash}"
  code=0
  upgrade --plan-hash="$hash" || code=$?
  eksflow report --region="$region" --file report.html -- "$cluster" || echo "There is no report." >&2
  case $code in
  3) echo "Nothing was changed. Plan again in a new pull request." >&2 ;;
  4) echo "The run is open, and is waiting for a resume or an approval. See eksflow status $cluster, resume it, and repeat this job." >&2 ;;
  6) echo "The upgrade is done, but something needs attention. See the report." >&2 ;;
  esac
  exit $code
}

case $1 in
plan) plan ;;
run) run ;;
*) echo "Usage: $0 plan|run FILE" >&2 && exit 2 ;;
esac
