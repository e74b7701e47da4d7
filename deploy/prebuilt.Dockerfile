# The last stage of ../Dockerfile, around a binary that `make image` has built.
# It pulls nothing and needs no BuildKit.
FROM scratch
COPY --chown=65532:65532 writable/ /
COPY swarm /swarm
USER 65532:65532
WORKDIR /data
ENV XDG_CACHE_HOME=/cache XDG_CONFIG_HOME=/cache
EXPOSE 7100 7101
ENTRYPOINT ["/swarm"]
