#pragma once

// The C++ interface of Gradus, which `docs/library.md` describes. It needs C++20.

#include "gradus/base.hpp"
#include "gradus/graph.hpp"
#include "gradus/session.hpp"
