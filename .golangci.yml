version: "2"
run:
  build-tags: [ondemand]
linters:
  default: standard
  enable: [depguard, errorlint, exhaustive, gocritic, gocyclo, lll, misspell, nilerr, nolintlint, revive, unconvert]
  disable: [govet] # make lint runs go vet itself.
  settings:
    depguard:
      rules:
        product:
          files: ["!**/internal/sandbox/**", "!**/internal/e2e/**", "!**/internal/bench/**"]
          deny:
            - {pkg: github.com/eksflow/eksflow/internal/sandbox, desc: the product must not know that the sandbox exists}
        sandbox:
          files: ["**/internal/sandbox/**"]
          list-mode: lax
          allow: [github.com/eksflow/eksflow/internal/sandbox]
          deny:
            - {pkg: github.com/eksflow/eksflow, desc: one mistake must not sit on both sides}
        helm:
          files: ["!**/internal/deploy/helm/**", "!$test"] # A test may compare with what Helm itself does.
          deny:
            - {pkg: helm.sh/helm, desc: go through internal/deploy/helm}
        api:
          files: ["**/workflows/api/**", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/aws/aws-sdk-go-v2/service/eks/types] # Callers must not have to build the worker.
        clients:
          files: ["**/internal/aws/**", "**/internal/kube/**", "!$test"]
          deny:
            - {pkg: github.com/eksflow/eksflow/internal/plan, desc: a client does not know about plans}
    exhaustive:
      default-signifies-exhaustive: true
    lll:
      line-length: 120
      tab-width: 4
    gocyclo:
      min-complexity: 20
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [lll], source: '`(json|yaml):"'} # A struct tag cannot be wrapped.
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
