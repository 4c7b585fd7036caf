#!/usr/bin/env bash
# Sets up, builds, tests and demonstrates Gradus on Debian 12.
set -euo pipefail
cd "$(dirname "$0")"

BUILD_PACKAGES=(ca-certificates ccache clang-19 cmake g++ libgtest-dev libzstd-dev lld-19 llvm-19-dev llvm-19-tools
  ninja-build python3 zlib1g-dev)

install() {
  local package missing=() sudo=()
  for package; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  echo "Installing ${missing[*]}"
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

build() {
  install "${BUILD_PACKAGES[@]}"
  export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
  [[ -f build/build.ninja ]] || cmake -B build -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
    -DCMAKE_CXX_FLAGS_RELEASE=-O2 -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld-19
  cmake --build build --parallel "${JOBS:-$(nproc)}" ${1:+--target "$@"}
}

case ${1:-} in
build) build "${@:2}" ;;
*)
  echo "usage: ./x build [TARGET...]" >&2
  exit 1
  ;;
esac
