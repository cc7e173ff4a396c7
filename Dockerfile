# One static binary in an empty image.

# Any image with cargo, a C compiler, the static C library, and setcap or apt-get will do.
ARG BUILDER=docker.io/library/rust:1.95-bookworm

# scripts/release replaces this stage with a folder that holds out/bin/seedgate.
FROM ${BUILDER} AS build
RUN command -v setcap || (apt-get update && apt-get install -y --no-install-recommends libcap2-bin)
ARG PROFILE=release
# For --version, since .git is not copied: --build-arg SEEDGATE_BUILD_COMMIT="$(git rev-parse HEAD)"
ARG SEEDGATE_BUILD_COMMIT=""
WORKDIR /source
COPY . .
# The explicit target keeps the static linking away from proc macros, which can't have it.
# Cargo judges freshness by time, and the cache may come from a later checkout: hence the touch.
RUN --mount=type=cache,id=seedgate-registry,target=/usr/local/cargo/registry \
    --mount=type=cache,id=seedgate-target,target=/target \
    find . -name '*.rs' -exec touch {} + \
    && RUSTFLAGS='-C target-feature=+crt-static' cargo install --locked --path . --root /out \
        --profile "$PROFILE" --target "$(rustc --print host-tuple)" --target-dir /target
# A pod on the host's network may then bind port 443 without root, if it is given the capability.
RUN setcap cap_net_bind_service=p /out/bin/seedgate

# Stands in for the image of Kubermatic's Envoys: docker build --target envoy
FROM scratch AS envoy
LABEL org.opencontainers.image.title=seedgate-envoy org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /out/bin/seedgate /usr/local/bin/envoy
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/envoy"]
CMD ["--config-path", "/etc/envoy/envoy.yaml"]

FROM scratch AS seedgate
LABEL org.opencontainers.image.title=seedgate org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /out/bin/seedgate /seedgate
USER 65532:65532
ENTRYPOINT ["/seedgate"]
CMD ["serve"]
