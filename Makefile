# Every build shares these settings, and so shares one cache of a large dependency tree.
export CGO_ENABLED := 0

# The compiler and the linters spend much of a cold run collecting garbage.
build lint: export GOGC := 300

# Nothing that make runs can reach a real AWS account.
export AWS_EC2_METADATA_DISABLED := true
export AWS_ENDPOINT_URL := http://127.0.0.1:9
export AWS_ACCESS_KEY_ID := dummy
export AWS_SECRET_ACCESS_KEY := dummy

PREFIX ?= $(HOME)/.local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X github.com/eksflow/eksflow/internal/buildinfo.version=$(VERSION)

.DEFAULT_GOAL := help
.PHONY: help build install tools demo test lint clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build eksflow, eksflow-worker and eksflow-sandbox into bin/
	@echo 'Building into bin/; the first time takes some minutes'
	@go build -ldflags '$(LDFLAGS)' -o bin/eksflow ./starter
	@go build -ldflags '$(LDFLAGS)' -o bin/eksflow-worker ./worker
	@go build -ldflags '$(LDFLAGS)' -o bin/eksflow-sandbox ./internal/sandbox/cmd/eksflow-sandbox

install: build ## Copy eksflow and eksflow-worker to PREFIX/bin (default ~/.local/bin)
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install bin/eksflow bin/eksflow-worker '$(DESTDIR)$(PREFIX)/bin'

tools: ## Install the pinned programs from conda-forge into .tools/
	@scripts/tools.sh sandbox clients lint

demo: build ## Create, upgrade and tear down a sandbox cluster; STAY=1 keeps it up afterwards
	@scripts/tools.sh sandbox clients
	@STAY='$(STAY)' scripts/demo.sh

# Tests mostly wait for clusters, so more of them run at once than there are cores.
test: build ## Run every test; RUN=pattern picks some
	@scripts/tools.sh sandbox clients
	go test -count=1 -vet=off -p 1 -parallel 5 -timeout 20m -run '$(RUN)' ./...

lint: ## Run golangci-lint, go vet, workflowcheck, actionlint and shellcheck
	@scripts/tools.sh lint
	.tools/bin/golangci-lint run ./...
	go vet ./...
	go tool workflowcheck ./workflows
	.tools/bin/actionlint -shellcheck .tools/bin/shellcheck examples/ci/github.yml
	.tools/bin/shellcheck deploy/compose/*.sh examples/ci/*.sh

clean: ## Remove bin/
	rm -rf bin
