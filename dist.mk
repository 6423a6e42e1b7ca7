# Release archives. Include this file from the repository's root.
# Only the builds for Linux can trace. The other builds read traces.

GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
DIST_DIR ?= dist
DIST_TARGETS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64

.PHONY: dist

# The binary reads its own symbol table, so it is linked with -w and never with -s.
dist:
	mkdir -p "$(DIST_DIR)"
	set -e; out=$$(cd "$(DIST_DIR)" && pwd); work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	mkdir "$$work/completions"; archives=; \
	for target in $(DIST_TARGETS); do \
		name=ortrace-$(VERSION)-$$target; \
		mkdir "$$work/$$name"; \
		case $$target in linux-amd64|linux-arm64) entry=-E=main.start;; *) entry=;; esac; \
		CGO_ENABLED=0 GOOS=$${target%-*} GOARCH=$${target#*-} \
			$(GO) build -trimpath -ldflags "-w $$entry -X main.version=$(VERSION)" -o "$$work/$$name/" ./cmd/ortrace; \
	done; \
	host=$$work/ortrace-$(VERSION)-$$($(GO) env GOHOSTOS)-$$($(GO) env GOHOSTARCH)/ortrace; \
	test -x "$$host" || { host=$$work/host; CGO_ENABLED=0 $(GO) build -o "$$host" ./cmd/ortrace; }; \
	for shell in bash zsh fish; do "$$host" completion $$shell > "$$work/completions/ortrace.$$shell"; done; \
	"$$host" completion powershell > "$$work/completions/ortrace.ps1"; \
	for target in $(DIST_TARGETS); do \
		name=ortrace-$(VERSION)-$$target; \
		cp -R LICENSE $(wildcard README.md) docs "$$work/completions" "$$work/$$name/"; \
		case $$target in \
		windows-*) archive=$$name.zip; rm -f "$$out/$$archive"; (cd "$$work" && zip -qrX "$$out/$$archive" "$$name");; \
		*) archive=$$name.tar.gz; tar -C "$$work" --owner=0 --group=0 --sort=name -czf "$$out/$$archive" "$$name";; \
		esac; \
		archives="$$archives $$archive"; \
	done; \
	cd "$$out" && sha256sum $$archives > SHA256SUMS
