#!/usr/bin/env bash
# Trains a small transformer to predict the next character of a licence. Arguments go on to gradus-train.
# shellcheck source=examples/common.sh
source "$(dirname "$0")/../common.sh"
train_on_prepared_data --steps=2000 --report-every=250 --optimizer=adamw --lr=0.004 --weight-decay=0.1 \
  --param-group='*.norm*:weight-decay=0' --lr-schedule=cosine --warmup=100 --clip-grad-norm=1 "$@"
