#!/usr/bin/env bash
# Creates a sandbox cluster, kills the worker during its upgrade, and tears it down. Run by `make demo`.
set -euo pipefail

root="$(cd "$(dirname "$0")/.." && pwd)"
dir="$(mktemp -d "${TMPDIR:-/tmp}/eksflow-demo.XXXXXX")"
sandbox="" worker="" starter=""

finish() {
  local status=$?
  for pid in $starter $worker $sandbox; do
    kill "$pid" 2>/dev/null && wait "$pid" 2>/dev/null || true
  done
  if [ "$status" = 0 ]; then rm -rf "$dir"; else echo "The demo's logs are in $dir" >&2; fi
}
trap finish EXIT
trap 'exit 0' INT TERM

say() { printf '\n== %s\n' "$*"; }
show() { printf '$ %s\n' "$*" && "$@"; }

# await PID COMMAND... repeats the command until it succeeds, while PID is running.
await() {
  local pid=$1
  shift
  until "$@" 2>/dev/null; do
    kill -0 "$pid" 2>/dev/null || { cat "$dir/sandbox.log" >&2; return 1; }
    sleep 0.2
  done
}

start_worker() {
  eksflow-worker --aws-rate 50 >>"$dir/worker.log" 2>&1 &
  worker=$!
}

# Ignore the user's own eksflow, AWS, Temporal and Kubernetes settings.
cat >"$dir/shell" <<SETTINGS
unset AWS_PROFILE AWS_SESSION_TOKEN \$(env | grep -Eo '^(EKSFLOW_|TEMPORAL_|AWS_ENDPOINT_URL_)[A-Z0-9_]*')
export PATH='$root/bin:$root/.tools/bin':"\$PATH" KUBECONFIG='$dir/kubeconfig'
export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null AWS_PAGER= TEMPORAL_CONFIG_FILE='$dir/temporal.toml'
. '$dir/env'
SETTINGS

say "Starting a local EKS with Temporal, and a worker"
"$root/bin/eksflow-sandbox" up --dir "$dir" >"$dir/sandbox.log" 2>&1 &
sandbox=$!
await "$sandbox" test -f "$dir/env"
. "$dir/shell"
start_worker
echo "Temporal Web UI: $EKSFLOW_UI_URL"

say "Creating a cluster on 1.32, with its workloads, from one file"
cd "$root"
aws secretsmanager create-secret --name shop/database --secret-string '{"password":"demo"}' >/dev/null
show eksflow apply -f examples/shop/cluster.yaml --steady 1s --yes
aws eks update-kubeconfig --name shop >/dev/null
show kubectl apply -f examples/sandbox/by-hand.yaml
show kubectl get nodes

say "Upgrading it to 1.34"
echo '$ eksflow upgrade shop --to 1.34 --steady 1s --yes'
eksflow upgrade shop --to 1.34 --steady 1s --yes &
starter=$!
await "$starter" grep -q '"UpdateNodegroupVersion".*"web"' "$dir/events.jsonl"
sleep 1
kill -KILL "$worker" "$starter"
wait "$worker" "$starter" 2>/dev/null || true
starter=""

say "Killed the worker and the command with SIGKILL, in the middle of a node roll. Starting both again"
start_worker
show eksflow upgrade shop --to 1.34 --steady 1s --yes

say "What the cluster itself says"
show kubectl get nodes
show kubectl get deployment web --namespace shop
kubectl version | grep 'Server Version: v1\.34\.'
started="$(grep '"operation":"Update.*"phase":"started"' "$dir/events.jsonl" | sed -E 's/"(time|updateId)":"[^"]*"//g')"
repeated="$(sort <<<"$started" | uniq -d | grep -c . || true)"
echo "EKS ran $(grep -c . <<<"$started") updates, $repeated of them more than once."
[ "$repeated" = 0 ]

say "Tearing it down, with the load balancer that kubectl added. The volume is kept"
show eksflow teardown shop --confirm shop --account 123456789012 --yes
show aws elbv2 describe-load-balancers --query 'length(LoadBalancers)'

if [ -z "${STAY:-}" ]; then
  say "Done in $SECONDS s. To stay up for a look at the Web UI: make demo STAY=1"
  exit 0
fi
say "Done in $SECONDS s, and staying up until Ctrl-C"
echo "Temporal Web UI:      $EKSFLOW_UI_URL"
echo "In another terminal:  . $dir/shell && eksflow list"
echo "For a new cluster:    eksflow apply -f $root/examples/shop/cluster.yaml"
wait "$sandbox"
