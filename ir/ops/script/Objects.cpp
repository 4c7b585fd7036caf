// These entries have no body: `specialize` carries them out.

#include "ir/ops/script/Script.h"

namespace gradus {

void defineObjects(OpSet &ops) {
  script(ops, {"prim::GetAttr(Any self) -> Any"},
         "The attribute `name`. That of a module is the tensor or the `--set` value with its dotted name.");
  script(ops, {"prim::SetAttr(Any self, Any value) -> ()"},
         "Sets the attribute `name`. For a module's tensor this counts as a change in place.");
  script(ops, {"prim::CreateObject() -> Any"}, "An object of the output's class, with no attributes yet.");
  script(ops, {"prim::Enter(Any manager) -> Any", "prim::Exit(Any manager) -> Any"},
         "The bounds of `with torch.no_grad()`. No other context manager can run.");
  script(ops, {"aten::is_grad_enabled() -> bool"}, "False inside `torch.no_grad()`.");
  script(ops, {"aten::set_grad_enabled(bool val) -> ()"}, "Whether what follows passes gradients back.");
  script(ops, {"prim::Uninitialized() -> Any"}, "A value that may be passed on, but not read.");
  script(ops, {"aten::__is__(t1 self, t2 obj) -> bool"}, "`self is obj`.");
  script(ops, {"aten::__isnot__(t1 self, t2 obj) -> bool"}, "`self is not obj`.");
  script(ops, {"prim::unchecked_cast(t x) -> t", "prim::unchecked_unwrap_optional(t? x) -> t"},
         "`x`, under the narrower type that a test has shown it to have.");
  script(ops, {"aten::_unwrap_optional(t? optional) -> t"}, "`optional`, which must not be None.");
  script(ops, {"prim::isinstance(Any to_check) -> bool"}, "Whether the value has one of the attribute `types`.");
  script(ops, {"prim::profile(...) -> ..."}, "Its argument.");
  script(ops, {"prim::RaiseException(str msg, str? cls=None) -> ()"}, "Ends the run with this message.").effect();
  script(ops, {"prim::fork(...) -> Future(t)"}, "Starts its graph on the arguments, beside the rest of this graph.");
  script(ops, {"aten::wait(Future(t) self) -> t"}, "The result of a `prim::fork`, once that has ended.");
}

} // namespace gradus
