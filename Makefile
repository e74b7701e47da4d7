# The static binary needs only Go. With cgo, a Linux build reads GPUs through
# NVML; without, through nvidia-smi.
GOLANGCI_LINT ?= golangci-lint
FUZZ_TIME ?= 2m
FUZZ_PACKAGES ?= ./...
SOAK_TIME ?= 20m
PAIRS ?= 3
EMULATED := ./internal/compute/kernel/... ./compress ./wire ./internal/proto/replica
TARGETS := linux/amd64 linux/arm64 linux/arm darwin/arm64 windows/amd64

.PHONY: build test race noasm emulated cross lint generate fuzz bench soak

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o swarm ./cmd/swarm

test:
	go test -timeout 30m ./...

# Every package, since any may run on goroutines that a library starts.
race:
	go test -race -short -timeout 30m ./...

noasm:
	go test -tags noasm -short ./internal/compute/kernel/... ./internal/compute/model/... ./compress

# A Cortex-A53 is the least that a 64-bit Pi has.
emulated:
	CGO_ENABLED=0 GOARCH=arm64 go test -short -exec 'qemu-aarch64 -cpu cortex-a53' $(EMULATED)
	CGO_ENABLED=0 GOARCH=arm go test -short -exec qemu-arm $(EMULATED)

cross:
	for target in $(TARGETS); do \
		CGO_ENABLED=0 GOOS=$${target%/*} GOARCH=$${target#*/} go build ./... || exit; \
	done

lint:
	go vet ./...
	$(GOLANGCI_LINT) run
	ruff check .
	mypy

generate:
	go generate ./...

# Go fuzzes one target at a time. FUZZ_TIME is a duration, or a count such as 100x.
fuzz:
	dirs=$$(go list -f '{{.Dir}}' $(FUZZ_PACKAGES)) && for dir in $$dirs; do \
		for target in $$(grep -Ehos '^func Fuzz[[:alnum:]_]*' "$$dir"/*_test.go | cut -c 6-); do \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZ_TIME) "$$dir" || exit; \
		done; \
	done

# Two runs side by side, with a fault every few seconds. Linux only.
soak:
	go test -run Soak -v -count 1 -parallel 3 -timeout 0 ./integration -soak $(SOAK_TIME)

# Paired runs beside PyTorch or the last release. docs/performance.md says what they need.
bench:
	go test -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 0 ./integration -pairs $(PAIRS)

-include deploy/dist.mk
