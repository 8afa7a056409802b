#!/usr/bin/env bash
# Creates, upgrades and tears down a small cluster with its network and roles,
# with the caller's own AWS credentials. Run by `make smoke-aws`.
set -euo pipefail

root="$(cd "$(dirname "$0")/.." && pwd)"
eksflow="$root/bin/eksflow"
from=${FROM:-1.33} to=${TO:-1.34}

missing=""
for setting in ACCOUNT REGION; do
  [ -n "${!setting:-}" ] || missing+=" $setting"
done
if [ -n "$missing" ]; then
  cat >&2 <<USAGE
smoke-aws: missing$missing. It creates a real cluster, which costs money, so say where:

  make smoke-aws ACCOUNT=111122223333 REGION=us-west-2

FROM and TO default to $from and $to.
USAGE
  exit 2
fi

name="eksflow-smoke-$(date -u +%Y%m%d-%H%M%S)-$(od -An -N2 -tx1 /dev/urandom | tr -d ' ')"
where=(--region "$REGION" --account "$ACCOUNT" --local)
# The ttl is a fallback, in case this script is stopped.
create=(create "$name" --version "$from" --ttl 6h --tag purpose=eksflow-smoke "${where[@]}")
teardown=(teardown "$name" --confirm "$name" "${where[@]}" --yes)
export PATH="$PATH:$root/.tools/bin"
unset EKSFLOW_TASK_QUEUE

say() { printf '\n== %s\n' "$*"; }

stopped() {
  cat >&2 <<ADVICE

smoke-aws stopped. Cluster $name and its NAT gateway may exist, and cost money until they are gone.
Its ttl tears it down after 6 hours, but only if this machine stays on and its credentials still work.
A run may still be going on in the background. To see it, end it and clean up:

  export PATH="\$PATH:$root/.tools/bin"
  $eksflow status $name --local
  $eksflow cancel $name --local
  $eksflow ${teardown[*]}
ADVICE
}

# TO is not in the cluster file, so validate it here, before paying for a cluster.
if ! [[ $from =~ ^1\.[0-9]+$ && $to =~ ^1\.[0-9]+$ ]] || [ "${to#1.}" -le "${from#1.}" ]; then
  echo "smoke-aws: FROM is $from and TO is $to; give two minors, such as 1.33 and 1.34, with TO the newer" >&2
  exit 2
fi

say "Checking the settings and the credentials, which changes nothing"
"$eksflow" "${create[@]}" --dry-run

say "This costs money: an EKS cluster, a NAT gateway and two t3.medium nodes, more during the roll, in $ACCOUNT, $REGION"
trap stopped EXIT
trap 'exit 130' INT TERM

say "Creating $name on $from"
"$eksflow" "${create[@]}" --yes

say "Asking again, which must find nothing to do"
"$eksflow" "${create[@]}" --dry-run -o json | grep '"hasChanges": *false'

say "Upgrading it to $to"
"$eksflow" upgrade "$name" --to "$to" "${where[@]}" --yes

say "Asking again, which must find nothing to do"
"$eksflow" upgrade "$name" --to "$to" "${where[@]}" --dry-run -o json | grep '"hasChanges": *false'

say "Tearing it down"
"$eksflow" "${teardown[@]}"

trap - EXIT
say "Passed in $SECONDS s, and $name is gone, with its network and roles"
