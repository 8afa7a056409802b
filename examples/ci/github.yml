# Copy to .github/workflows/eksflow.yml, with eksflow.sh and upgrade.conf in ci/. See docs/ci.md.
name: eksflow

on:
  pull_request:
    paths: [ci/upgrade.conf]
  push:
    branches: [main]
    paths: [ci/upgrade.conf]

permissions: {}

jobs:
  plan:
    # A fork's pull request gets no OIDC token.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      id-token: write
    steps:
      - &checkout
        uses: actions/checkout@v5
        with:
          persist-credentials: false
      - &source
        uses: actions/checkout@v5
        with:
          repository: ${{ vars.EKSFLOW_REPOSITORY }}
          ref: ${{ vars.EKSFLOW_REF }}
          path: .eksflow
          persist-credentials: false
      - &go
        uses: actions/setup-go@v6
        with:
          go-version-file: .eksflow/go.mod
          cache-dependency-path: .eksflow/go.sum
      - &install
        name: Install eksflow
        run: |
          make -C .eksflow install PREFIX="$RUNNER_TEMP"
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"
      - uses: temporalio/setup-temporal@v0
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.EKSFLOW_PLAN_ROLE }}
          role-session-name: eksflow-plan-${{ github.run_id }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Plan, and compare with the committed hash
        run: ci/eksflow.sh plan ci/upgrade.conf

  # This job has no AWS credentials. If it is killed, the upgrade continues, and a rerun attaches to it.
  upgrade:
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    # Limit this environment to main, so that no pull request can read its secrets.
    environment: production
    concurrency:
      group: eksflow-upgrade
      cancel-in-progress: false
    permissions:
      contents: read
    steps:
      - *checkout
      - *source
      - *go
      - *install
      - name: Run the reviewed plan
        env:
          TEMPORAL_ADDRESS: ${{ vars.TEMPORAL_ADDRESS }}
          TEMPORAL_NAMESPACE: ${{ vars.TEMPORAL_NAMESPACE }}
          TEMPORAL_API_KEY: ${{ secrets.TEMPORAL_API_KEY }}
          EKSFLOW_ENCRYPTION_KEYS: ${{ secrets.EKSFLOW_ENCRYPTION_KEYS }}
        run: |
          code=0
          ci/eksflow.sh run ci/upgrade.conf || code=$?
          case $code in
            4) echo "::error::The upgrade is not finished: it is waiting for a resume or an approval. See the job summary." ;;
            6) echo "::warning::The upgrade is done, but something needs attention. See the job summary."; code=0 ;;
          esac
          exit "$code"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: eksflow-report-${{ github.run_attempt }}
          path: report.html
