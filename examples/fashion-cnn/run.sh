#!/usr/bin/env bash
# Trains a convolutional net on Fashion-MNIST. Arguments go on to gradus-train.
# shellcheck source=examples/common.sh
source "$(dirname "$0")/../common.sh"
train_on_fashion_mnist --epochs=4 --optimizer=adamw --lr=0.003 --weight-decay=0.05 --param-group='*.bias:weight-decay=0' \
  --param-group='norm*:weight-decay=0' --lr-schedule=cosine --warmup=100 "$@"
