# From the top folder: docker build -f deploy/Dockerfile -t ritmo .
ARG BUILDER=rust:1.95-bookworm
# Only for a shell. The binary is static, so `scratch` works too.
ARG RUNTIME=busybox:1.37

FROM ${BUILDER} AS build
ARG PROFILE=release
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo rustc --locked --profile "$PROFILE" -p ritmo --bin ritmo -- -C target-feature=+crt-static && \
    install -m 755 "target/$([ "$PROFILE" = dev ] && echo debug || echo "$PROFILE")/ritmo" /ritmo

FROM ${RUNTIME}
LABEL org.opencontainers.image.title=ritmo org.opencontainers.image.licenses="MIT OR Apache-2.0"
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /ritmo /usr/local/bin/
ENV PATH=/usr/local/bin:/bin
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 7420 7421 7422 7424
ENTRYPOINT ["ritmo"]
CMD ["--help"]
