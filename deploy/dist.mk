# Release archives and the container image. The Makefile includes this file.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
IMAGE ?= swarm:local
IMAGE_ARCH ?= $(shell go env GOARCH)

# The NVML build uses cgo, so it is made only on Linux, and for that machine.
PLATFORMS ?= linux-amd64 linux-arm64 linux-armv7 darwin-amd64 darwin-arm64 windows-amd64 \
	$(if $(filter linux,$(shell go env GOHOSTOS)),linux-$(shell go env GOHOSTARCH)-nvml)

release = go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
sha256 = $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)

.PHONY: dist dist-clean image image-context

dist: $(addprefix archive-,$(PLATFORMS)) ## write archives and checksums to dist/
	cd dist && $(sha256) swarm-* > SHA256SUMS

dist-clean:
	rm -rf dist

archive-%: os = $(word 1,$(subst -, ,$*))
archive-%: arch = $(patsubst armv7,arm,$(word 2,$(subst -, ,$*)))
archive-%: dist-clean
	CGO_ENABLED=$(if $(findstring nvml,$*),1,0) GOOS=$(os) GOARCH=$(arch) GOARM=7 $(release) -o dist/swarm-$*/ ./cmd/swarm
	cp -R $(wildcard README.md LICENSE docs examples) $(if $(filter linux,$(os)),deploy/systemd) dist/swarm-$*/
	cd dist && $(if $(filter windows,$(os)),zip -qr swarm-$*.zip,tar -czf swarm-$*.tar.gz) swarm-$*
	rm -r dist/swarm-$*

image: image-context ## build the container image from a local binary, pulling nothing
	docker build --platform linux/$(IMAGE_ARCH) --tag $(IMAGE) dist/image

image-context:
	mkdir -p dist/image/writable/data dist/image/writable/cache dist/image/writable/token
	cp deploy/prebuilt.Dockerfile dist/image/Dockerfile
	CGO_ENABLED=0 GOOS=linux GOARCH=$(IMAGE_ARCH) $(release) -o dist/image/swarm ./cmd/swarm
	chmod 755 dist/image/swarm
