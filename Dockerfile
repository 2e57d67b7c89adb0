# Builds the server and puts it on a small base. See docs/deploy.md.

# Both bases need apt, and the runtime's glibc must be no older than the builder's.
ARG BUILD_IMAGE=rust:1.95-slim-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS dependencies
# libprotobuf-dev holds the well-known types that Lance's messages import.
RUN apt-get update \
 && apt-get install -y --no-install-recommends g++ make protobuf-compiler libprotobuf-dev \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /build
# An empty program builds the dependencies alone, so this layer lasts until the manifest changes.
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
RUN mkdir src \
 && echo 'fn main() {}' | tee src/main.rs > build.rs \
 && cargo build --release --locked \
 && rm -r src build.rs target/release/lancegate

FROM dependencies AS build
COPY build.rs README.md ./
COPY proto proto
COPY startup startup
COPY src src
# Cargo goes by modification times, and the copied files may be older than the empty program.
RUN touch build.rs src/main.rs \
 && cargo build --release --locked \
 && install -s target/release/lancegate /usr/local/bin/lancegate

FROM ${RUNTIME_IMAGE}
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates tzdata \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 65532 lancegate \
 && useradd --uid 65532 --gid 65532 --no-log-init --create-home --shell /usr/sbin/nologin lancegate \
 && install -d -o 65532 -g 65532 /data
COPY LICENSE /usr/share/doc/lancegate/LICENSE
COPY --from=build /usr/local/bin/lancegate /usr/local/bin/lancegate
LABEL org.opencontainers.image.title="lancegate" \
      org.opencontainers.image.description="An Arrow Flight SQL server for Lance datasets" \
      org.opencontainers.image.licenses="Apache-2.0"
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
WORKDIR /home/lancegate
EXPOSE 50051
ENTRYPOINT ["lancegate"]
CMD ["serve", "/data", "--listen", "0.0.0.0:50051"]
