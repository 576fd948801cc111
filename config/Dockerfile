# From the repository's root: docker build -f config/Dockerfile -t lanegate .
# docs/install.md shows how to run it.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --profile dist

FROM debian:bookworm-slim
# Python is for plugins. tini reaps what hooks and tools leave behind, and passes signals on.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /data --skel /dev/null lanegate \
    && chmod 700 /data
COPY --from=build /src/target/dist/lanegate /usr/local/bin/
USER 10001
ENV LANEGATE_HOME=/data
VOLUME /data
ENTRYPOINT ["tini", "--", "lanegate"]
CMD ["run"]
