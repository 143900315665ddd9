# docker buildx build --platform linux/amd64,linux/arm64 --tag registry.example.com/internal-router:0.1.0 --push .
#
# That image holds the plain release build. The profile-guided binary is faster, but its training needs network
# namespaces, which a build stage cannot make. Build it outside, and pass the folder that the script lays out:
#
#   scripts/build-release
#   docker buildx build --build-context build=target/profile-guided/x86_64-unknown-linux-gnu/context --tag TAG .

# Any Debian image with Rust and gcc will do, such as a company's mirror of this one.
ARG RUST_IMAGE=docker.io/library/rust:1.95.0-bookworm

# The compiler runs on the builder's own architecture, since a release build under emulation is very slow.
FROM --platform=$BUILDPLATFORM $RUST_IMAGE AS build
ARG TARGETARCH
ENV CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=x86_64-linux-gnu-gcc \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
RUN case "$TARGETARCH" in \
        amd64) echo x86_64-unknown-linux-gnu ;; \
        arm64) echo aarch64-unknown-linux-gnu ;; \
        *) echo "expected amd64 or arm64, found '$TARGETARCH'" >&2; exit 1 ;; \
    esac >/rust-target \
    && if [ ! -d "$(rustc --print target-libdir --target "$(cat /rust-target)")" ]; then \
        rustup target add "$(cat /rust-target)"; \
    fi \
    && if [ "$TARGETARCH" != "$(dpkg --print-architecture)" ]; then \
        apt-get update && apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
    fi
WORKDIR /build

# The dependencies, built around an empty crate, are a layer that a change to src/ leaves cached.
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY scripts/build-static scripts/
# The benchmarks and their example are not copied, and Cargo refuses a manifest whose targets are missing.
RUN sed -i '/^\[\[\(bench\|example\)\]\]/,/^$/d' Cargo.toml
RUN mkdir src && touch src/lib.rs && echo 'fn main() {}' >src/main.rs \
    && bash scripts/build-static "$(cat /rust-target)"

COPY config config
COPY src src
# Cargo goes by modification times, and the real sources are older than the empty ones.
RUN touch src/lib.rs src/main.rs \
    && binary="$(bash scripts/build-static "$(cat /rust-target)")" \
    && install -D "$binary" /image/usr/local/bin/internal-router \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt

COPY scripts/licence-notices scripts/
COPY LICENSE /image/usr/share/doc/internal-router/
RUN bash scripts/licence-notices "$(cat /rust-target)" >/image/usr/share/doc/internal-router/THIRD-PARTY-NOTICES.txt \
    && gzip -9n /image/usr/share/doc/internal-router/THIRD-PARTY-NOTICES.txt

# `--build-context build=DIR` replaces the stage above with a folder that holds the same `image` folder.
FROM scratch
COPY --from=build /image/ /
LABEL org.opencontainers.image.title="internal-router" \
      org.opencontainers.image.description="A reverse proxy for a Codefresh GitOps Runtime" \
      org.opencontainers.image.licenses="Apache-2.0"
ENV PATH=/usr/local/bin
# The uid of the nginx image that this one replaces. Any other works too.
USER 101:101
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/internal-router"]
CMD ["serve"]
