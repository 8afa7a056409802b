# Every build shares these settings, and so shares one cache of a large dependency tree.
export CGO_ENABLED := 0

# The compiler, the linker and the linters spend much of a cold run collecting garbage.
build lint test-short: export GOGC := 300

# golangci-lint caches findings under absolute paths, so a shared cache reports those of other checkouts.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache

# Nothing that make runs can reach a real AWS account, but for smoke-aws when it is the only goal.
ifneq ($(MAKECMDGOALS),smoke-aws)
export AWS_EC2_METADATA_DISABLED := true
export AWS_ENDPOINT_URL := http://127.0.0.1:9
export AWS_ACCESS_KEY_ID := dummy
export AWS_SECRET_ACCESS_KEY := dummy
endif

PREFIX ?= $(HOME)/.local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X github.com/eksflow/eksflow/internal/buildinfo.version=$(VERSION)

.DEFAULT_GOAL := help
.PHONY: help build install tools demo test test-all test-short race lint clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build eksflow, eksflow-worker and eksflow-sandbox into bin/
	@echo 'Building into bin/; the first time takes some minutes'
	@go build -ldflags '$(LDFLAGS)' -o bin/eksflow ./starter
	@go build -ldflags '$(LDFLAGS)' -o bin/eksflow-worker ./worker
	@go build -ldflags '$(LDFLAGS)' -o bin/eksflow-sandbox ./internal/sandbox/cmd/eksflow-sandbox

install: build ## Copy eksflow and eksflow-worker to PREFIX/bin (default ~/.local/bin)
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install bin/eksflow bin/eksflow-worker '$(DESTDIR)$(PREFIX)/bin'

.PHONY: dist test-install test-previous test-tofu test-eksctl record fuzz smoke-aws
DIST ?= dist
PLATFORMS ?= $(shell go env GOHOSTOS)/$(shell go env GOHOSTARCH)

dist: ## Build a release archive and SHA256SUMS into dist/; PLATFORMS='linux/arm64 darwin/arm64' picks others
	@scripts/dist.sh '$(DIST)' '$(VERSION)' '$(LDFLAGS)' $(PLATFORMS)

test-install: build ## Upgrade a sandbox cluster with an install from the archive, and one from a clone
	@scripts/tools.sh sandbox clients
	go test -count=1 -vet=off -tags ondemand -parallel 2 -timeout 30m -v -run '^TestInstalled' ./internal/e2e

test-previous: build ## Finish runs that the previous release left open; EKSFLOW_PREVIOUS_BIN names a folder with its programs
	@scripts/tools.sh sandbox clients
	go test -count=1 -vet=off -tags ondemand -parallel 3 -timeout 30m -v -run '^TestPreviousRelease' ./internal/e2e

test-tofu: build ## Check that exported versions leave OpenTofu's plan empty after an upgrade and a patch
	@scripts/tools.sh sandbox clients bench
	go test -count=1 -vet=off -tags ondemand -parallel 3 -timeout 30m -v -run '^TestTofu' ./internal/e2e

test-eksctl: build ## Convert the eksctl files in the folder EKSCTL_EXAMPLES, and apply some on the sandbox
	@scripts/tools.sh sandbox clients
	EKSCTL_EXAMPLES='$(abspath $(EKSCTL_EXAMPLES))' \
		go test -count=1 -vet=off -tags ondemand -parallel 3 -timeout 30m -v -run '^TestEksctlExamples' ./internal/e2e

record: build ## Record histories and stored formats as the new fixture set SET=name
	@scripts/tools.sh sandbox clients
	@scripts/record.sh

fuzz: ## Fuzz each decoder for FUZZTIME (default 10s); RUN=pattern picks some
	@scripts/fuzz.sh

smoke-aws: build ## Create, upgrade and tear down a cluster in your own AWS account; this costs money
	@test '$(MAKECMDGOALS)' = smoke-aws || { echo 'smoke-aws: run it alone, since other goals get dummy AWS settings' >&2; exit 2; }
	@scripts/smoke-aws.sh

tools: ## Install the pinned programs from conda-forge into .tools/
	@scripts/tools.sh sandbox clients lint

demo: build ## Create, upgrade and tear down a sandbox cluster; STAY=1 keeps it up afterwards
	@scripts/tools.sh sandbox clients
	@STAY='$(STAY)' scripts/demo.sh

# These packages each run a sandbox, so they take turns. Their tests often wait, so more run at once than there are cores.
SANDBOXED := sandbox e2e

UNIT = $$(go list ./... | grep -v $(SANDBOXED:%=-e '/internal/%$$'))

test-short: ## Run the tests that need no sandbox and no other program; RUN=pattern picks some
	go test -count=1 -vet=off -run '$(RUN)' $(UNIT)

# Samples of the campaigns, and other slow end-to-end tests. With them, CI would take over 25 minutes on two cores.
LONG := TestChaos TestRandomUpgradesNeverCallAnOutageASuccess TestRandomSeriesOfFilesLosesNothingUnnamed \
	TestWorkerKilledInEveryStageOfATeardown TestReadmeCommandsWorkAsWritten \
	TestUpgradeSurvivesThrottlingAndPagination TestTwoHundredItemsAtTheInlineLimit \
	TestLargeBundleIsAppliedAndATooLargeOneIsRefused TestFewestRollsOnlyWhenSkewRequires \
	TestUpgradeThroughThePlayedMinorsAndBack TestDefaultTeardownOfAProductionCluster \
	TestCrashOnAKarpenterNodeIsNamedAndARollbackEndsTheBaseline TestUpdateThatIsAlreadyRunningIsAwaited \
	TestClusterMadeWithTheAWSCLIIsUpgradedByTheTemporalCLI TestEveryExampleConvergesAndImports \
	TestRollbackPastFargatePodsNeedsAWaiver TestTokenIsRefreshedAndKubeconfigIsIgnored \
	TestSelfManagedRollResumesAtAnyNode TestBusyClusterIsAVisibleBoundedWait \
	TestAlarmGatesAnUpgradeButNotItsRollback TestReportsAndJobSummariesOfARunAndOfAFleet \
	TestAL2SuccessorsKeepTheHopLimitLoadBalancersAndTags TestFailedGateBlocksTheNextStage \
	TestRollbackLeavesEverythingOnTheOldVersion TestOnlyOwnInterruptedHelmOperationIsRecovered \
	TestPlainDeletionLeaksAndALaterTeardownSweepsUp TestReleasesMatchTheirFile TestImmutableChangeReplacesANodeGroup \
	TestAddonsAreResolvedFirstAndKeepTheirSettings TestWorkloadsTiedToTheVersionWaitForTheControlPlane \
	TestSettingsChangeInPlaceOneKindAtATime TestFargatePodsStopAtTheCanaryThatBreaks \
	TestNotificationsOutlastAnOutageAndAKilledWorker TestNotificationsReachTopicsWithOnlyTheirPolicy \
	TestNextFinishesACancelledHopAndGoesNoFurther TestClusterFilePinsAGroupsRelease \
	TestHistoryOfManyNodeReplacementsStaysBounded TestSchedulePatchesAFleetOnTwoMinorsWithOneImageForAllStages TestVersionsOfAFleetAreReadWithThePlanPolicyAlone \
	TestWavesGoOnWithTheNodesThatCame TestReplacedGroupIsDrainedInWaves TestPauseGivesBackTheNodesOfTheNextWave \
	TestGroupsThatRollInParallelLeaveASharedWorkloadAReadyPod TestFargateWavesSurviveAKill TestPauseStopsFargateEvictions \
	TestWorkloadThatBreaksInAWaveIsRolledBackWithItsSpares TestFailedAddonLeavesTheOneBesideItToFinish \
	TestEksctlFileBecomesACluster TestNetworkAndRolesConvergeOnALiveCluster TestTTLOnARestrictedWorkerWaitsForTheApply \
	TestVariablesFillANewClusterAndATeardownEndsItsTTL TestTTLCoversAFailedCreateAndSparesLaterClusters \
	TestTeardownRightAfterACancelFindsAVPCThatIsNotListedYet TestRestartedTeardownOfATimerRemovesThePreview \
	TestSelfManagedGroupMovesBetweenTemplateVersionsOfOneMinor TestResizeThatWasCancelledCanBeReverted \
	TestCSIDriverIsNotPrunedFromUnderItsVolumes

test: SKIP = $(if $(RUN),,^($(subst $() ,|,$(LONG)))$$)
test: build test-short ## Run all but the long tests and the sandbox's own; RUN=pattern picks any
	$(call run-sandboxed,$(if $(RUN),$(SANDBOXED),e2e))

test-all: build test-short ## Run every test, and check that the IAM policies allow nothing unused
	$(call run-sandboxed,$(SANDBOXED))

define run-sandboxed
@scripts/tools.sh sandbox clients
go test -count=1 -vet=off -run '$(RUN)' -skip '$(SKIP)' -p 1 -parallel 6 -timeout 45m $(1:%=./internal/%)
endef

# Between them, these run each kind of workflow and of parallel activity.
RACE_SLICE := TestFailedGateBlocksTheNextStage TestSelfManagedRollResumesAtAnyNode TestNodeGroupsRollInParallelUpToTheLimit \
	TestBrokenConnectionInAHelmOperation TestPlainDeletionLeaksAndALaterTeardownSweepsUp TestFleetSurvivesWorkerAndTemporalRestarts

race: build ## Run test-short and some end-to-end tests under the race detector; needs a C compiler
	@scripts/tools.sh sandbox clients
	CGO_ENABLED=1 go test -race -count=1 -vet=off $(UNIT)
	CGO_ENABLED=1 go build -race -ldflags '$(LDFLAGS)' -o bin/race/eksflow ./starter
	CGO_ENABLED=1 go build -race -ldflags '$(LDFLAGS)' -o bin/race/eksflow-worker ./worker
	ln -sf ../eksflow-sandbox bin/race/
	EKSFLOW_TEST_BIN='$(CURDIR)/bin/race' go test -count=1 -vet=off -parallel 3 -timeout 30m ./internal/e2e \
		-run "^($$(echo $(RACE_SLICE) | tr ' ' '|'))$$"

.PHONY: bench series outages chaos
bench: build ## Measure speed beside OpenTofu; PART=waves,managed,memory,race,scale,items,resume,clusters,health picks some
	@scripts/tools.sh sandbox bench
	@go run ./internal/bench $(if $(PART),-part '$(PART)') $(if $(SCALE),-scale '$(SCALE)') $(if $(CLUSTERS),-clusters '$(CLUSTERS)') \
		$(if $(ITEMS),-items '$(ITEMS)') $(if $(PODS),-pods '$(PODS)') $(if $(BASELINE),-baseline '$(BASELINE)')

series: build ## Play SERIES (default 200) random series of files; FIRST=7 SERIES=1 replays one
	@scripts/tools.sh sandbox clients
	go test -count=1 -vet=off -v -parallel 8 -timeout 0 -run '^TestRandomSeries' ./internal/e2e \
		-series $(or $(SERIES),200) -series-first $(or $(FIRST),1) -series-clusters 6

outages: build ## Upgrade OUTAGES (default 200) random clusters; repeat it to resume; FIRST=7 OUTAGES=1 replays one
	@scripts/tools.sh sandbox clients
	go test -count=1 -vet=off -v -parallel $(or $(JOBS),12) -timeout 0 -run '^TestRandomUpgrades' ./internal/e2e \
		-chaos '$(CURDIR)/.chaos' -outages $(or $(OUTAGES),200) -outages-first $(or $(FIRST),1)

chaos: build $(if $(ONLY),,series outages) ## Play the series and the outages, kill the worker at every write, then run seeded faults; ONLY=seed-7 replays one lifecycle, and ONLY=account those of an empty account
	@scripts/tools.sh sandbox clients
	go test -count=1 -vet=off -v -parallel $(or $(JOBS),12) -timeout 0 -run '^TestChaos$$' ./internal/e2e \
		-chaos '$(CURDIR)/.chaos' -chaos-seeds $(or $(SEEDS),20) -chaos-only '$(ONLY)'

lint: ## Run golangci-lint, go vet, workflowcheck, actionlint and shellcheck
	@scripts/tools.sh lint
	.tools/bin/golangci-lint run ./...
	go vet -tags ondemand ./...
	go -C examples/go vet ./...
	cd examples/go && ../../.tools/bin/golangci-lint run ./...
	go run go.temporal.io/sdk/contrib/tools/workflowcheck -test=false ./workflows/...
	.tools/bin/actionlint -shellcheck .tools/bin/shellcheck examples/ci/github.yml
	.tools/bin/shellcheck deploy/compose/*.sh examples/ci/*.sh

clean: ## Remove bin/
	rm -rf bin
