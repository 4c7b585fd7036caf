#!/usr/bin/env bash
# Sets up, builds, tests and demonstrates Gradus on Debian 12.
set -euo pipefail
cd "$(dirname "$0")"

BUILD_PACKAGES=(clang-19 cmake dpkg-dev file g++ libgtest-dev libzstd-dev lld-19 llvm-19-dev llvm-19-tools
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
  [[ -f build/build.ninja ]] || cmake -B build -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 \
    -DCMAKE_CXX_FLAGS_RELEASE=-O2 -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld-19 -DCMAKE_SHARED_LINKER_FLAGS=-fuse-ld=lld-19
  cmake --build build --parallel "${JOBS:-$(nproc)}" --target "$@"
}

# PyTorch's recorded results, where a folder of them lies beside the checkout.
check_cases() {
  local cases=../shared/cases backend
  if [[ ! -d $cases ]]; then
    echo "Skipped: the recorded cases, since there is no $cases"
    return
  fi
  for backend in reference cpu; do
    echo "Recorded cases, $backend backend:"
    python3 -B $cases/check_ops.py --bin build/bin --backend $backend
    python3 -B $cases/check_models.py --bin build/bin --backend $backend
  done
}

case ${1:-} in
build)
  (($# > 1)) || set -- build gradus-bundle gradus-opt gradus-run gradus-train
  build "${@:2}"
  ;;
test)
  install dataset-fashion-mnist openmpi-bin
  build all
  ctest --test-dir build --output-on-failure --parallel "$(nproc)"
  GRADUS_CACHE_DIR=$PWD/build/test/kernels GRADUS_NO_FALLBACK=1 check_cases
  ;;
demo)
  install dataset-fashion-mnist
  build gradus-train
  examples/fashion-mlp/run.sh "${@:2}"
  ;;
install) install "${@:2}" ;;
*)
  cat >&2 <<'USAGE'
usage: ./x build [TARGET...]   build the tools into build/bin, and the library into build/lib
       ./x test                build everything and run the tests
       ./x demo [OPTION...]    train a small model on Fashion-MNIST
       ./x install PACKAGE...  install those of Debian's packages that are missing
USAGE
  exit 1
  ;;
esac
