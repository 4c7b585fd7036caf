#!/usr/bin/env bash
# Compiles fashion-mlp's step into a C program, and runs that. `run.sh aarch64` does so for AArch64, under qemu-user,
# where it takes only a few steps. STEPS sets their number.
# shellcheck source=examples/common.sh
source "$(dirname "$0")/../common.sh"

case ${1:-} in
'') target=() compiler=${CC:-cc} runner=() steps=${STEPS:-3000} ;;
aarch64) target=(--target=aarch64) compiler=aarch64-linux-gnu-gcc steps=${STEPS:-20} made=$made/aarch64
  runner=(qemu-aarch64 -L /usr/aarch64-linux-gnu) ;;
*) echo "usage: run.sh [aarch64]" >&2 && exit 1 ;;
esac
require_fashion_mnist
mkdir -p "$made"

"$build/bin/gradus-bundle" "$here/../fashion-mlp/model.ir" --init="$here/../fashion-mlp/init.ir" "${target[@]}" \
  --lr=0.1 --momentum=0.9 --nesterov --lr-schedule=cosine --warmup=100 --steps="$steps" --valid-batch-sizes=100 -o "$made/mlp.o"
"$compiler" -O2 -I"$made" "$here/train.c" "$made/mlp.o" -lm -pthread -o "$made/train"
echo "$made/train has $(stat -c %s "$made/train") bytes"

unpack() { gzip -dc "$fashion_mnist/$1-ubyte.gz"; }
"${runner[@]}" "$made/train" <(unpack train-images-idx3) <(unpack train-labels-idx1) <(unpack t10k-images-idx3) \
  <(unpack t10k-labels-idx1) "$steps" "$made/trained.safetensors"
