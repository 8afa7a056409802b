version: "2"
run:
  timeout: 15m
linters:
  default: standard
  enable: [errorlint, gocritic, gocyclo, misspell, nilerr, nolintlint, revive, unconvert]
  settings:
    gocyclo:
      min-complexity: 20
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
