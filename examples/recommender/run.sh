#!/usr/bin/env bash
# Trains a recommender with sparse gradients on generated clicks. Arguments go on to gradus-train.
# shellcheck source=examples/common.sh
source "$(dirname "$0")/../common.sh"
train_on_prepared_data --epochs=4 --optimizer=adagrad --lr=0.2 "$@"
