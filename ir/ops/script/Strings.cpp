#include "ir/ops/script/Script.h"

#include "llvm/ADT/StringExtras.h"

namespace gradus {

void defineStrings(OpSet &ops) {
  script(ops, {"aten::eq.str(str a, str b) -> bool"}, "`a == b`, of devices and the members of enums too.")
      .body([](StringRef a, StringRef b) { return a == b; });
  script(ops, {"aten::ne.str(str a, str b) -> bool"}, "`a != b`.").body([](StringRef a, StringRef b) {
    return a != b;
  });
  script(ops, {"aten::len.str(str s) -> int"}, "The number of bytes.").body([](StringRef s) { return s.size(); });
  script(ops, {"aten::startswith(str self, str substr) -> bool"}, "`self.startswith(substr)`.")
      .body([](StringRef text, StringRef part) { return text.starts_with(part); });
  script(ops, {"aten::endswith(str self, str substr) -> bool"}, "`self.endswith(substr)`.")
      .body([](StringRef text, StringRef part) { return text.ends_with(part); });
  script(ops, {"aten::find(str self, str substr, int start=0, int end=-1) -> int"}, "`self.find(substr, start, end)`.")
      .body([](StringRef text, StringRef part, int64_t start, int64_t end) {
        int64_t size = text.size();
        text = text.take_front(std::max<int64_t>(end < 0 ? end + size + 1 : end, 0));
        return static_cast<int64_t>(text.find(part, std::max<int64_t>(start < 0 ? start + size : start, 0)));
      });
  script(ops, {"aten::lower(str self) -> str"}, "`self.lower()`.").body([](StringRef text) { return text.lower(); });
  script(ops, {"aten::upper(str self) -> str"}, "`self.upper()`.").body([](StringRef text) { return text.upper(); });
  script(ops, {"aten::Int.str(str a) -> int"}, "`int(a)`.").body([](Builder &builder, StringRef text) {
    int64_t number = 0;
    if (text.trim().getAsInteger(10, number))
      fail(builder, "'{0}' is no integer", text);
    return number;
  });
  script(ops, {"aten::Float.str(str a) -> float"}, "`float(a)`.").body([](Builder &builder, StringRef text) {
    double number = 0;
    if (text.trim().empty() || !llvm::to_float(text.trim(), number))
      fail(builder, "'{0}' is no number", text);
    return number;
  });
  script(ops, {"prim::EnumName(str member) -> str"}, "The name of an enum's member.").body([](StringRef member) {
    return member.rsplit('.').second;
  });
  script(ops, {"aten::device(str a) -> Device"}, "The device of this name.").body([](StringRef name) { return name; });
  script(ops, {"prim::type(Device self) -> str"}, "A device's name without its number.").body([](StringRef device) {
    return device.split(':').first;
  });
  script(ops, {"aten::add.str(str a, str b) -> str"}, "`a`, then `b`.");
  script(ops, {"aten::format(str self, ...) -> str"},
         "`self` with the next argument in place of each `{}`. What the data decide is written `?`.");
  script(ops, {"aten::str(t elem) -> str"}, "`str(elem)`. What the data decide is written `?`.");
  script(ops, {"aten::warn(str message, int stacklevel=2) -> ()", "prim::Print(...) -> ()"}, "Does nothing.");
}

} // namespace gradus
