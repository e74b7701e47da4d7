# Go cross-compiles, so building for another architecture needs no emulator:
#   docker buildx build --platform linux/amd64,linux/arm64,linux/arm/v7 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY . .
ARG TARGETARCH TARGETVARIANT VERSION
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    mkdir -p /image/writable/data /image/writable/cache /image/writable/token && \
    CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH GOARM=${TARGETVARIANT#v} \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /image/swarm ./cmd/swarm

# deploy/prebuilt.Dockerfile repeats this stage. A new volume takes its owner
# from the folder that it is mounted on, hence the three empty ones.
FROM scratch
COPY --from=build --chown=65532:65532 /image/writable/ /
COPY --from=build /image/swarm /swarm
USER 65532:65532
WORKDIR /data
ENV XDG_CACHE_HOME=/cache XDG_CONFIG_HOME=/cache
EXPOSE 7100 7101
ENTRYPOINT ["/swarm"]
