LINT_VERSION := v2.16.0
CACHE := $(if $(filter Darwin,$(shell uname)),$(HOME)/Library/Caches,$(or $(XDG_CACHE_HOME),$(HOME)/.cache))
TOOLS := $(CACHE)/onceward/bin
CLIENTS := $(CACHE)/onceward/clients
MODULES := $(sort $(dir $(shell find . -name go.mod -not -path '*/testdata/*' -not -path './.*')))

# Runs a command in every module, and fails at the end if any run failed.
in_each_module = status=0; for module in $(MODULES); do (cd "$$module" && $(1)) || status=1; done; exit $$status

# Installs a Debian package, and fails unless run as root.
install = { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq $(1); }

.PHONY: bench dist fuzz soak test test-short lint vet linter browser clients

# SQLite is C translated to Go, where pointer checks cost much and concern none of our code.
RACE := -race -gcflags=modernc.org/...=-d=checkptr=0

# Everything under the race detector, against private PostgreSQL and RabbitMQ servers.
test: browser clients
	NODE_PATH="$(CLIENTS)/node_modules" go run ./internal/cmd/withservers sh -c '$(call in_each_module,go test $(RACE) -count=1 -p 3 -timeout 20m ./...)'

# The dashboard's tests drive Chromium.
browser:
	@command -v chromium >/dev/null || $(call install,chromium) || echo 'Install Chromium to run the browser tests.'

# The tests of `onceward check` judge consumers in Python and Node.js too.
clients:
	@/usr/bin/python3 -c 'import pika' 2>/dev/null || $(call install,python3-pika) || echo 'Install pika to test with it.'
	@mkdir -p "$(CLIENTS)" && cp internal/check/testdata/package.json "$(CLIENTS)"
	@npm install --silent --ignore-scripts --engine-strict --no-audit --prefix "$(CLIENTS)" || echo 'Install Node.js 26 to test with amqplib.'

# What passes with Go alone, followed by the tests that were skipped, which go test shows only with -v.
test-short:
	go test ./...
	@go test -v ./... | grep -e '--- SKIP' && echo 'Run `make test` for the skipped tests.' || true

lint: linter
	$(call in_each_module,"$(TOOLS)/golangci-lint" run --allow-parallel-runners ./...)

vet:
	$(call in_each_module,go vet -tags cluster ./...)
	GOOS=darwin go build ./internal/servers ./internal/faultnet
	GOOS=windows go build ./internal/servers ./internal/faultnet

linter:
	@"$(TOOLS)/golangci-lint" version 2>/dev/null | grep -qF '$(LINT_VERSION:v%=%) ' || \
		GOBIN="$(TOOLS)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

# Static archives and their checksums, in dist/.
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64 windows-arm64
dist:
	internal/shipping/dist.sh $(PLATFORMS)

# Onceward against its peers, on private servers. See bench/README.md for ARGS.
bench:
	cd bench && go run . $(value ARGS)

# Mixed load and faults against real processes, on private servers.
DURATION ?= 20m
RESULTS ?= soak-results
soak:
	go build -o bin/onceward ./cmd/onceward
	go run ./internal/cmd/soak -binary bin/onceward -duration $(DURATION) -out "$(RESULTS)"

# Each fuzz target in turn. `make test` runs only their seeds. By default Go spends up to a minute
# shrinking each input that reaches new code, which would leave no time to search.
FUZZTIME ?= 40s
fuzz:
	go run ./internal/cmd/withservers sh -ec 'for package in $(sort $(dir $(shell grep -rl "^func Fuzz" --include="*_test.go" .))); do \
		for target in $$(go test -list "^Fuzz" $$package | grep "^Fuzz"); do \
			go test -run "^$$" -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 50x $$package; done; done'
