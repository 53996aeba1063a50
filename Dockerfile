FROM rust:1.100-slim-trixie AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY benchmarks benchmarks
COPY crates crates
RUN cargo build --profile dist --locked

FROM node:26-trixie-slim AS node

FROM python:3.15-slim-trixie AS interpreters
# Node links against libatomic.
RUN apt-get update && apt-get install --yes --no-install-recommends libatomic1 && rm -rf /var/lib/apt/lists/*
COPY --from=node /usr/local/bin/node /usr/local/bin/node
ENV PATH=/opt/appsec-gym/bin:$PATH
ENV APPSEC_GYM_CACHE=/opt/appsec-gym/cache

# Only this stage has npm, to install the frameworks that repair's apps run on.
FROM interpreters AS install
COPY --from=node /usr/local/ /opt/node/
COPY --from=build /src/target/dist/appsec-gym /opt/appsec-gym/bin/appsec-gym
RUN PATH="$PATH:/opt/node/bin" appsec-gym setup && chmod -R a+rX /opt/appsec-gym

FROM interpreters
COPY --from=install /opt/appsec-gym /opt/appsec-gym
ENV APPSEC_GYM_HOST=0.0.0.0
ENV PORT=8000
USER 65532:65532
EXPOSE 8000
HEALTHCHECK CMD python3 -c "import http.client as h; c = h.HTTPConnection('127.0.0.1', ${APPSEC_GYM_PORT:-$PORT}); c.request('GET', '/health'); exit(c.getresponse().status != 200)"
ENTRYPOINT ["appsec-gym"]
CMD ["serve"]
