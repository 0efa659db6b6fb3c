# The image that tools/image builds, for those who have an engine:
#   docker build --file Containerfile --tag localhost/outrider:0.1.0 .
FROM debian:12 AS build
COPY . /source
RUN /source/tools/install ca-certificates && /source/tools/run version && \
    /source/tools/image_root /source/bazel-bin/outrider /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENV PATH=/usr/bin SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
ENTRYPOINT ["/usr/bin/outrider"]
