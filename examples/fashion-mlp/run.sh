#!/usr/bin/env bash
# Trains a multilayer perceptron on Fashion-MNIST. Arguments go on to gradus-train.
# shellcheck source=examples/common.sh
source "$(dirname "$0")/../common.sh"
train_on_fashion_mnist --precision=bf16 --epochs=6 --lr=0.1 --momentum=0.9 --nesterov --lr-schedule=cosine --warmup=100 "$@"
