#!/usr/bin/env bash
# Makes each of KEDA's calls to busyhold, about Sidekiq's default queue.
#
#   calls.sh [ADDRESS [REDIS_URL [NAMESPACE]]]
set -euo pipefail

address=${1:-127.0.0.1:9090}
url=${2:-redis://127.0.0.1:6379}
namespace=${3:-default}

ref=$(printf '{"name": "grpcurl", "namespace": "%s", "scalerMetadata": {"source": "sidekiq", "url": "%s", "queues": "default"}}' "$namespace" "$url")

# call METHOD REQUEST [GRPCURL_FLAGS...]
call() {
  echo "# $1"
  grpcurl -plaintext -emit-defaults -d "$2" "${@:3}" \
    "$address" "externalscaler.ExternalScaler/$1"
}

call GetMetricSpec "$ref"
call GetMetrics "{\"scaledObjectRef\": $ref, \"metricName\": \"sidekiq-jobs\"}"
call IsActive "$ref"

# grpcurl exits with 64 plus the gRPC code. This stream never ends, so its deadline passes (4).
call StreamIsActive "$ref" -max-time 5 || [ $? -eq 68 ]
# This call is optional, and KEDA accepts Unimplemented (12).
call StreamMetricSpec "$ref" -max-time 5 || [ $? -eq 76 ]
