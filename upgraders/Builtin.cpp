#include "upgraders/Registry.h"

namespace gradus {

/// Frozen: only ever add to this text, since saved graphs mean what it says.
static constexpr StringRef BuiltinUpgraders = R"ir(
# Version 4: the quotient of integers is no longer rounded toward zero.

upgrader div_Tensor_0_3
replaces aten::div.Tensor(Tensor self, Tensor other) -> Tensor
graph(%self : Tensor, %other : Tensor):
  %a : bool = aten::is_floating_point(%self)
  %b : bool = aten::is_floating_point(%other)
  %floating : bool = aten::__or__(%a, %b)
  %result : Tensor = prim::If(%floating)
    block0():
      %exact : Tensor = aten::div(%self, %other)
      -> (%exact)
    block1():
      %trunc : str = prim::Constant[value="trunc"]()
      %whole : Tensor = aten::div(%self, %other, %trunc)
      -> (%whole)
  return (%result)

upgrader div_Scalar_0_3
replaces aten::div.Scalar(Tensor self, Scalar other) -> Tensor
graph(%self : Tensor, %other : Scalar):
  %a : bool = aten::is_floating_point(%self)
  %b : bool = prim::isinstance[types=[float]](%other)
  %floating : bool = aten::__or__(%a, %b)
  %result : Tensor = prim::If(%floating)
    block0():
      %exact : Tensor = aten::div(%self, %other)
      -> (%exact)
    block1():
      %trunc : str = prim::Constant[value="trunc"]()
      %whole : Tensor = aten::div(%self, %other, %trunc)
      -> (%whole)
  return (%result)

upgrader div__Tensor_0_3
replaces aten::div_.Tensor(Tensor(a!) self, Tensor other) -> Tensor(a!)
graph(%self : Tensor, %other : Tensor):
  %a : bool = aten::is_floating_point(%self)
  %b : bool = aten::is_floating_point(%other)
  %floating : bool = aten::__or__(%a, %b)
  %result : Tensor = prim::If(%floating)
    block0():
      %exact : Tensor = aten::div_(%self, %other)
      -> (%exact)
    block1():
      %trunc : str = prim::Constant[value="trunc"]()
      %whole : Tensor = aten::div_(%self, %other, %trunc)
      -> (%whole)
  return (%result)

upgrader div__Scalar_0_3
replaces aten::div_.Scalar(Tensor(a!) self, Scalar other) -> Tensor(a!)
graph(%self : Tensor, %other : Scalar):
  %a : bool = aten::is_floating_point(%self)
  %b : bool = prim::isinstance[types=[float]](%other)
  %floating : bool = aten::__or__(%a, %b)
  %result : Tensor = prim::If(%floating)
    block0():
      %exact : Tensor = aten::div_(%self, %other)
      -> (%exact)
    block1():
      %trunc : str = prim::Constant[value="trunc"]()
      %whole : Tensor = aten::div_(%self, %other, %trunc)
      -> (%whole)
  return (%result)

upgrader div_out_0_3
replaces aten::div.out(Tensor self, Tensor other, *, Tensor(a!) out) -> Tensor(a!)
graph(%self : Tensor, %other : Tensor, %out : Tensor):
  %a : bool = aten::is_floating_point(%self)
  %b : bool = aten::is_floating_point(%other)
  %c : bool = aten::is_floating_point(%out)
  %either : bool = aten::__or__(%a, %b)
  %floating : bool = aten::__or__(%either, %c)
  %result : Tensor = prim::If(%floating)
    block0():
      %exact : Tensor = aten::div(%self, %other, %out)
      -> (%exact)
    block1():
      %trunc : str = prim::Constant[value="trunc"]()
      %whole : Tensor = aten::div(%self, %other, %trunc, %out)
      -> (%whole)
  return (%result)

# With a rounding mode, even None, nothing changed.

upgrader div_Tensor_mode_0_3
replaces aten::div.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor
graph(%self : Tensor, %other : Tensor, %mode : str?):
  %result : Tensor = aten::div(%self, %other, %mode)
  return (%result)

upgrader div_Scalar_mode_0_3
replaces aten::div.Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode) -> Tensor
graph(%self : Tensor, %other : Scalar, %mode : str?):
  %result : Tensor = aten::div(%self, %other, %mode)
  return (%result)

upgrader div__Tensor_mode_0_3
replaces aten::div_.Tensor_mode(Tensor(a!) self, Tensor other, *, str? rounding_mode) -> Tensor(a!)
graph(%self : Tensor, %other : Tensor, %mode : str?):
  %result : Tensor = aten::div_(%self, %other, %mode)
  return (%result)

upgrader div__Scalar_mode_0_3
replaces aten::div_.Scalar_mode(Tensor(a!) self, Scalar other, *, str? rounding_mode) -> Tensor(a!)
graph(%self : Tensor, %other : Scalar, %mode : str?):
  %result : Tensor = aten::div_(%self, %other, %mode)
  return (%result)

upgrader div_out_mode_0_3
replaces aten::div.out_mode(Tensor self, Tensor other, *, str? rounding_mode, Tensor(a!) out) -> Tensor(a!)
graph(%self : Tensor, %other : Tensor, %mode : str?, %out : Tensor):
  %result : Tensor = aten::div(%self, %other, %mode, %out)
  return (%result)

# Version 5: without a dtype, the value decides the element type. It was always Float.

upgrader full_0_4
replaces aten::full(SymInt[] size, Scalar fill_value, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
graph(%size : int[], %value : Scalar, %dtype : int?, %layout : int?, %device : Device?, %pin : bool?):
  %none : NoneType = prim::Constant()
  %absent : bool = aten::__is__(%dtype, %none)
  %element : int = prim::If(%absent)
    block0():
      %float : int = prim::Constant[value=6]()
      -> (%float)
    block1():
      %given : int = prim::unchecked_cast(%dtype)
      -> (%given)
  %result : Tensor = aten::full(%size, %value, %element, %layout, %device, %pin)
  return (%result)

upgrader full_names_0_4
replaces aten::full.names(int[] size, Scalar fill_value, *, Dimname[]? names, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
graph(%size : int[], %value : Scalar, %names : str[]?, %dtype : int?, %layout : int?,
      %device : Device?, %pin : bool?):
  %none : NoneType = prim::Constant()
  %absent : bool = aten::__is__(%dtype, %none)
  %element : int = prim::If(%absent)
    block0():
      %float : int = prim::Constant[value=6]()
      -> (%float)
    block1():
      %given : int = prim::unchecked_cast(%dtype)
      -> (%given)
  %result : Tensor = aten::full(%size, %value, %element, %layout, %device, %pin)
  return (%result)

upgrader full_out_0_4
replaces aten::full.out(SymInt[] size, Scalar fill_value, *, Tensor(a!) out) -> Tensor(a!)
graph(%size : int[], %value : Scalar, %out : Tensor):
  %result : Tensor = aten::full(%size, %value, %out)
  return (%result)

# Version 8: linspace needs its steps. They were 100 by default.

upgrader linspace_0_7
replaces aten::linspace(Scalar start, Scalar end, int? steps=None, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
graph(%start : Scalar, %end : Scalar, %steps : int?, %dtype : int?, %layout : int?, %device : Device?, %pin : bool?):
  %none : NoneType = prim::Constant()
  %absent : bool = aten::__is__(%steps, %none)
  %count : int = prim::If(%absent)
    block0():
      %hundred : int = prim::Constant[value=100]()
      -> (%hundred)
    block1():
      %given : int = prim::unchecked_cast(%steps)
      -> (%given)
  %result : Tensor = aten::linspace(%start, %end, %count, %dtype, %layout, %device, %pin)
  return (%result)

upgrader linspace_out_0_7
replaces aten::linspace.out(Scalar start, Scalar end, int? steps=None, *, Tensor(a!) out) -> Tensor(a!)
graph(%start : Scalar, %end : Scalar, %steps : int?, %out : Tensor):
  %none : NoneType = prim::Constant()
  %absent : bool = aten::__is__(%steps, %none)
  %count : int = prim::If(%absent)
    block0():
      %hundred : int = prim::Constant[value=100]()
      -> (%hundred)
    block1():
      %given : int = prim::unchecked_cast(%steps)
      -> (%given)
  %result : Tensor = aten::linspace(%start, %end, %count, %out)
  return (%result)

# Version 9: logspace needs its steps. They were 100 by default.

upgrader logspace_0_8
replaces aten::logspace(Scalar start, Scalar end, int? steps=None, float base=10.0, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
graph(%start : Scalar, %end : Scalar, %steps : int?, %base : float, %dtype : int?, %layout : int?,
      %device : Device?, %pin : bool?):
  %none : NoneType = prim::Constant()
  %absent : bool = aten::__is__(%steps, %none)
  %count : int = prim::If(%absent)
    block0():
      %hundred : int = prim::Constant[value=100]()
      -> (%hundred)
    block1():
      %given : int = prim::unchecked_cast(%steps)
      -> (%given)
  %result : Tensor = aten::logspace(%start, %end, %count, %base, %dtype, %layout, %device, %pin)
  return (%result)

upgrader logspace_out_0_8
replaces aten::logspace.out(Scalar start, Scalar end, int? steps=None, float base=10.0, *, Tensor(a!) out) -> Tensor(a!)
graph(%start : Scalar, %end : Scalar, %steps : int?, %base : float, %out : Tensor):
  %none : NoneType = prim::Constant()
  %absent : bool = aten::__is__(%steps, %none)
  %count : int = prim::If(%absent)
    block0():
      %hundred : int = prim::Constant[value=100]()
      -> (%hundred)
    block1():
      %given : int = prim::unchecked_cast(%steps)
      -> (%given)
  %result : Tensor = aten::logspace(%start, %end, %count, %base, %out)
  return (%result)

# Version 10: gelu gains `approximate`. It was always exact.

upgrader gelu_0_9
replaces aten::gelu(Tensor self) -> Tensor
graph(%self : Tensor):
  %exact : str = prim::Constant[value="none"]()
  %result : Tensor = aten::gelu(%self, %exact)
  return (%result)

upgrader gelu_out_0_9
replaces aten::gelu.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)
graph(%self : Tensor, %out : Tensor):
  %exact : str = prim::Constant[value="none"]()
  %result : Tensor = aten::gelu(%self, %exact, %out)
  return (%result)
)ir";

UpgraderRegistry UpgraderRegistry::builtin() {
  UpgraderRegistry registry;
  llvm::cantFail(registry.add({"<built-in upgraders>", BuiltinUpgraders.str()}));
  return registry;
}

} // namespace gradus
