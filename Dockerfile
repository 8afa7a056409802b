FROM --platform=$BUILDPLATFORM golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
ENV CGO_ENABLED=0 GOARCH=$TARGETARCH
RUN ldflags="-s -w -X github.com/eksflow/eksflow/internal/buildinfo.version=$VERSION" && \
    go build -trimpath -ldflags "$ldflags" -o /out/eksflow ./starter && \
    go build -trimpath -ldflags "$ldflags" -o /out/eksflow-worker ./worker

# For a CI job, which plans on its own Temporal server: --target ci
FROM temporalio/temporal:1.7.0 AS ci
COPY --from=build /out/ /usr/local/bin/
ENTRYPOINT []

# Alpine adds root certificates, and the wget that Compose's health check runs.
FROM alpine:3.22.2 AS worker
COPY --from=build /out/ /usr/local/bin/
# The user must be numeric, so that Kubernetes can verify that it is not root.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["eksflow-worker"]
CMD ["--listen=:8080"]
