GO ?= go
FUZZTIME ?= 1m

.PHONY: build demo test lint cross generate bench fuzz corpus test-kernels test-arm64 clean

# The binary reads its own symbol table, so it is linked with -w and never with -s.
# On Linux it has an entry of its own, which keeps a closed standard stream closed.
ENTRY = $(if $(filter linux-amd64 linux-arm64,$(shell $(GO) env GOOS)-$(shell $(GO) env GOARCH)),-E=main.start)
build:
	CGO_ENABLED=0 $(GO) build -ldflags='-w $(ENTRY)' -o build/ortrace ./cmd/ortrace

# The example is meant to crash, so the demo passes on the status of a SIGSEGV and on no other.
demo: build
	$(CC) -O2 -g -pthread -shared -fPIC examples/demo/cache.c -o build/libcache.so
	$(CC) -O2 -g -pthread examples/demo/main.c -ldl -o build/demo
	build/ortrace run -o build/demo.ortrace -- build/demo build/libcache.so; test $$? = 139

# The tests crash programs on purpose, which must not annotate a job that runs them.
# Go's cache does not see a change in a program that a test builds or runs, hence -count=1 here and below.
# Vetting is left to make lint. The other two suites run beside the first, which spends much of its time waiting.
test: export GITHUB_ACTIONS =
test: export ORTRACE_BIN = $(CURDIR)/build/ortrace
test: build
	$(GO) -C oracles test -vet=off -count=1 ./... && $(GO) test -vet=off -race ./runtime/thread ./runtime/pool ./runtime/env & \
	$(GO) test -vet=off -count=1 -timeout 18m ./...; status=$$?; wait $$! && exit $$status

lint:
	@unformatted=$$(git ls-files -z '*.go' | xargs -0 gofmt -l); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	golangci-lint run --build-tags kernels ./...
	cd oracles && golangci-lint run ./...
	cd ui/web/page && npm ci --no-audit --no-fund && npm run lint && npm run check

# People open CI artifacts on their laptops. These builds are only a check, and are quicker unoptimised.
CHECK = CGO_ENABLED=0 $(GO) build -gcflags='all=-N -l -dwarf=false' -o /dev/null
cross:
	GOOS=linux GOARCH=arm64 $(CHECK) -ldflags='-w -E=main.start' ./cmd/ortrace
	GOOS=darwin GOARCH=arm64 $(CHECK) -ldflags=-w ./cmd/ortrace
	GOOS=windows GOARCH=amd64 $(CHECK) -ldflags=-w ./cmd/ortrace

# Rebuilds what is committed but generated: the BPF object, the findings' pages and the web page.
generate:
	$(GO) generate ./...
	cd ui/web/page && npm ci --no-audit --no-fund && npm run build

bench: build
	$(GO) run ./internal/bench -ortrace build/ortrace $(BENCH)

# Minimising each new input would take most of the time of the slower targets.
fuzz:
	@status=0; for target in $$(git grep -o '^func Fuzz\w*' -- '*_test.go' | sed 's|/[^/]*:func |:|'); do \
		$(GO) test ./$${target%:*} -run '^$$' -fuzz "^$${target#*:}$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 2x || status=1; \
	done; exit $$status

corpus: build
	ORTRACE_BIN=$(CURDIR)/build/ortrace ORTRACE_CORPUS=full $(GO) test -count=1 -timeout 40m ./internal/corpus

test-kernels:
	$(GO) test -count=1 -tags kernels -timeout 30m ./internal/kernels -run TestKernels

test-arm64:
	nice $(GO) test -v -count=1 -tags kernels -timeout 3h ./internal/kernels -run ARM64 $(ARM64_FLAGS)

clean:
	rm -rf build dist

include dist.mk runtime/capi/lib.mk
