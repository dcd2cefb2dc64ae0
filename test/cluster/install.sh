#!/usr/bin/env bash
# Fetches and builds what cluster.sh runs, into the folder given. Each part is made once:
# delete its folder to make it afresh. KEDA takes about a quarter of an hour on two cores.
set -euo pipefail

tools=$1
kubernetes=1.34.3
keda=v2.21.0
host_packages=(containerd runc containernetworking-plugins iproute2 kmod nftables openssl buildah)
worker_packages=(base-files dash coreutils sed grep mawk hostname ruby-sidekiq redis-server rabbitmq-server python3-pika python3-celery python3-redis)

# once NAME WHAT MAKE runs MAKE in a fresh folder NAME, unless that holds WHAT already.
once() {
  local dir=$tools/$1 what=$2 make=$3
  [ "$(cat "$dir/.made" 2>/dev/null)" != "$what" ] || return 0
  echo "Installing $what into $dir" >&2
  rm -rf "$dir" && mkdir "$dir"
  (cd "$dir" && "$make")
  echo "$what" >"$dir/.made"
}

host() {
  local missing=() package
  for package in "${host_packages[@]}"; do
    # Docker brings its own containerd and runc, which Debian's would displace.
    case $package in containerd | runc) ! command -v "$package" >/dev/null || continue ;; esac
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
  # Debian starts containerd as a service, now and at every boot. The cluster runs its own.
  if [[ " ${missing[*]} " = *" containerd "* && -d /run/systemd/system ]]; then
    systemctl disable --now containerd.service
  fi
}

fetch_kubernetes() {
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is needed to fetch Kubernetes: see docs/contributing.md" >&2
    return 1
  fi
  micromamba create --yes --quiet --prefix "$PWD/env" --override-channels --channel conda-forge \
    kubernetes-{server,node,client}=$kubernetes etcd coredns
}

build_keda() {
  local module=github.com/kedacore/keda/v2
  # KEDA's own go.mod needs this one replacement, and a module that depends on it must repeat it.
  cat >go.mod <<END
module kedatools
go 1.26.0
replace github.com/nexus-rpc/nexus-proto-annotations v0.1.0 => github.com/nexus-rpc/nexus-proto-annotations v0.1.1-0.20260629224316-835bd8d49cb4
END
  go get -tool "$module/cmd/operator@$keda" "$module/cmd/adapter@$keda"
  cp -r --no-preserve=mode "$(go list -m -f '{{.Dir}}' "$module")/config/crd/bases" crds
  CGO_ENABLED=0 go build -o . "$module/cmd/operator" "$module/cmd/adapter"
}

# pack NAME COMMAND turns the folder rootfs into image.tar, as `docker save` would write it.
pack() {
  tar -C rootfs -cf layer.tar .
  printf '{"architecture":"%s","os":"linux","config":{"Env":["PATH=/usr/bin:/usr/sbin","LANG=C.UTF-8"],"Cmd":%s},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
    "$(dpkg --print-architecture)" "$2" "$(sha256sum <layer.tar | cut -d' ' -f1)" >config.json
  printf '[{"Config":"config.json","RepoTags":["%s"],"Layers":["layer.tar"]}]' "$1" >manifest.json
  tar -cf image.tar --remove-files manifest.json config.json layer.tar
  rm -r rootfs
}

# Only unpacked: installing it would remove the host's busybox, and rebuild its initramfs.
fetch_busybox() {
  apt-get update -qq
  apt-get download -qq -o APT::Sandbox::User=root busybox-static
  dpkg-deb --extract busybox-static_*.deb package
  install "$(find package -type f -path '*/bin/busybox')" busybox
  rm -r package busybox-static_*.deb
}

build_pause_image() {
  install -D "$tools/busybox/busybox" rootfs/busybox
  pack localhost/pause:test '["/busybox","sleep","2147483647"]'
}

# The packages are only unpacked, so that no broker is installed or started on the host.
build_worker_image() {
  local dir deb
  mkdir -p debs/partial rootfs/usr/{bin,sbin,lib,lib64}
  for dir in bin sbin lib lib64; do ln -s "usr/$dir" "rootfs/$dir"; done
  apt-get update -qq
  apt-get install -y -qq --download-only --no-install-recommends -o APT::Sandbox::User=root \
    -o Dir::State::status=/dev/null -o Dir::Cache::pkgcache= -o "Dir::Cache::archives=$PWD/debs" "${worker_packages[@]}"
  for deb in debs/*.deb; do
    dpkg-deb --fsys-tarfile "$deb" | tar -C rootfs -x --keep-directory-symlink --exclude=./usr/share/{doc,man,locale}
  done
  rm -r debs
  ln -s mawk rootfs/usr/bin/awk
  chroot rootfs python3 -m compileall -qq /usr/lib
  pack localhost/busyhold-workers:test '["sh"]'
}

mkdir -p "$tools"
# Two checkouts may share the folder.
exec 9>"$tools/.lock"
flock 9
host
once kubernetes "Kubernetes $kubernetes" fetch_kubernetes
once busybox "Debian's busybox-static" fetch_busybox
once pause "the pause image" build_pause_image
once workers "an image of ${worker_packages[*]}" build_worker_image
once keda "KEDA $keda" build_keda
