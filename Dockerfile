FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=
ENV CGO_ENABLED=0
RUN go build -trimpath -ldflags "-s -w ${VERSION:+-X main.version=$VERSION}" -o /out/coroner ./cmd/coroner \
    && go run -trimpath ./internal/dist -notices "linux/$(go env GOARCH)" > /out/THIRD-PARTY-NOTICES

# Alpine rather than scratch, for the health check's wget.
FROM alpine:3
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/coroner /usr/local/bin/
COPY --from=build /src/LICENSE /out/THIRD-PARTY-NOTICES /usr/share/doc/coroner/
RUN addgroup -S -g 10001 coroner && adduser -S -H -u 10001 -G coroner coroner
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
ENV CORONER_HTTP_ADDR=0.0.0.0:8470
EXPOSE 8470
# Not /readyz: Coroner rides out an outage of the broker or the database, and a
# restart would only hand its unacknowledged messages back.
HEALTHCHECK --interval=10s --timeout=3s --start-period=30s \
    CMD wget -q -Y off -O /dev/null "http://127.0.0.1:${CORONER_HTTP_ADDR##*:}/healthz" || exit 1
ENTRYPOINT ["coroner"]
CMD ["serve"]
