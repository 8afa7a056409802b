version: "2"
run:
  build-tags: [ondemand]
linters:
  default: standard
  enable: [depguard, errorlint, gocritic, gocyclo, misspell, nilerr, nolintlint, revive, unconvert]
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
    gocyclo:
      min-complexity: 20
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
