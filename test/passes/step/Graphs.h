#pragma once

namespace gradus::test {

/// The gradient of `w` is `x`.
inline constexpr const char *DotProduct = R"ir(
graph(%w : Tensor, %x : Tensor):
  %product = aten::mul(%w, %x)
  %loss = aten::sum(%product)
  return (%loss))ir";

/// The gradient of `table` is `x[i]` at row `ids[i]`.
inline constexpr const char *Lookup = R"ir(
graph(%table : Tensor, %ids : Tensor, %x : Tensor):
  %rows = aten::embedding(%table, %ids)
  %product = aten::mul(%rows, %x)
  %loss = aten::sum(%product)
  return (%loss))ir";

} // namespace gradus::test
