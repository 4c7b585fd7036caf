# shellcheck shell=bash
# What the examples' scripts share. GRADUS_BUILD names the build folder, and FASHION_MNIST the data set's.
set -euo pipefail

here=$(dirname "$0")
build=${GRADUS_BUILD:-$here/../../build}
# Where an example keeps the data that it makes.
made=$build/examples/$(basename "$(realpath "$here")")

train() {
  exec "$build/bin/gradus-train" "$here/model.ir" --init="$here/init.ir" "$@"
}

fashion_mnist=${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}

require_fashion_mnist() {
  if [[ ! -d $fashion_mnist ]]; then
    echo "error: there is no $fashion_mnist; install it with: apt-get install dataset-fashion-mnist" >&2
    exit 1
  fi
}

train_on_fashion_mnist() {
  local folder=$fashion_mnist
  require_fashion_mnist
  train --data=images="$folder/train-images-idx3-ubyte.gz" --data=labels="$folder/train-labels-idx1-ubyte.gz" \
    --valid=test=images="$folder/t10k-images-idx3-ubyte.gz" --valid=test=labels="$folder/t10k-labels-idx1-ubyte.gz" "$@"
}

# Runs the example's prepare.py first, unless its data is up to date.
train_on_prepared_data() {
  if [[ ! $made/ready -nt $here/prepare.py ]]; then
    PYTHONPATH=$here/.. python3 -B "$here/prepare.py" "$made"
    touch "$made/ready"
  fi
  train --data="$made/train/*.npy" --valid=held-out="$made/held-out/*.npy" "$@"
}
