#pragma once

// The C++ interface of Gradus, which `docs/library.md` describes. It needs C++20.

#include "base.hpp"
#include "graph.hpp"
#include "session.hpp"
#include "train.hpp"
