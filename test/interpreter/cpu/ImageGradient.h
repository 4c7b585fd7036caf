#pragma once

#include "test/random/Job.h"

namespace gradus::test {

/// The loss over `layer`, which takes `%image`, whose channels lie last, to `%y`.
inline Job imageGradient(StringRef inputs, StringRef layer) {
  return Job::gradient(gradus::format(R"(
graph({0}):
  %order : int[] = prim::Constant[value=[0, 3, 1, 2]]()
  %one : int[] = prim::Constant[value=[1, 1]]()
  %two : int[] = prim::Constant[value=[2, 2]]()
  %three : int[] = prim::Constant[value=[3, 3]]()
  %none : NoneType = prim::Constant()
  %channels : int = prim::Constant[value=40]()
  %image = aten::permute(%w.image, %order)
  %y = {1}
  %wave = aten::sin(%y)
  %loss = aten::sum(%wave)
  return (%loss, %y))",
                                      inputs, layer));
}

} // namespace gradus::test
