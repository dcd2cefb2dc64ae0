#!/usr/bin/env bash
# Makes a CA, and stores a certificate for busyhold (Secret busyhold-tls) and one for KEDA (busyhold-client).
# They last a year. The CA's key is thrown away, so that it can sign nothing else.
#
#   certificates.sh BUSYHOLD_NAMESPACE KEDA_NAMESPACE
set -euo pipefail
[ $# -eq 2 ] || { sed -n '2,5s/^# \{0,1\}//p' "$0" >&2; exit 2; }

dir=$(mktemp -d)
trap 'rm -r "$dir"' EXIT
certify=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365)
"${certify[@]}" -subj /CN=busyhold-ca -keyout "$dir/ca.key" -out "$dir/ca.crt"

# issue SECRET NAMESPACE OPENSSL_FLAGS...
issue() {
  "${certify[@]}" -subj "/CN=$1" -CA "$dir/ca.crt" -CAkey "$dir/ca.key" -keyout "$dir/tls.key" -out "$dir/tls.crt" \
    -addext basicConstraints=CA:FALSE "${@:3}"
  kubectl create secret generic "$1" --from-file="$dir/ca.crt,$dir/tls.crt,$dir/tls.key" --dry-run=client -o yaml |
    kubectl apply --server-side --namespace "$2" -f -
}

issue busyhold-tls "$1" -addext extendedKeyUsage=serverAuth -addext "subjectAltName=DNS:busyhold.$1,DNS:busyhold.$1.svc.cluster.local"
issue busyhold-client "$2" -addext extendedKeyUsage=clientAuth
