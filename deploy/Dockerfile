# `make image` stages this build's context: a static binary for each architecture, and the CA roots.
FROM scratch
ARG TARGETARCH
ARG VERSION
LABEL org.opencontainers.image.title="busyhold" \
      org.opencontainers.image.description="A KEDA external scaler for Sidekiq, Celery and RabbitMQ that spares busy workers" \
      org.opencontainers.image.version="${VERSION}"
COPY ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY linux-${TARGETARCH}/busyhold /busyhold
# The defaults listen on loopback, which nothing outside a container can reach.
ENV BUSYHOLD_LISTEN=:9090 BUSYHOLD_HTTP_LISTEN=:8080
EXPOSE 9090 8080
USER 65532:65532
ENTRYPOINT ["/busyhold"]
CMD ["serve"]
