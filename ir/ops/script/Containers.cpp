// These entries have no body: `specialize` carries them out, and leaves nothing of them in the graph.

#include "ir/ops/script/Script.h"

namespace gradus {

static void defineTuples(OpSet &ops) {
  script(ops, {"prim::TupleConstruct(...) -> Any"}, "A tuple of the arguments.");
  script(ops, {"prim::TupleUnpack(Any tuple) -> ..."}, "The items of a tuple.");
  script(ops, {"prim::TupleIndex(Any tuple, int i) -> Any"}, "`tuple[i]`.");
  script(ops, {"prim::TupleSlice(Any tuple, int? start, int? end, int step=1) -> Any"}, "`tuple[start:end:step]`.");
}

static void defineLists(OpSet &ops) {
  script(ops, {"prim::ListConstruct(...) -> t[]"}, "A list of the arguments.");
  script(ops, {"prim::ListUnpack(t[] list) -> ..."}, "The items of a list.");
  script(ops, {"aten::list.t(t[] l) -> t[]", "aten::copy.t(t[] self) -> t[]"}, "A new list of the same items.");
  script(ops, {"aten::len.t(t[] a) -> int"}, "`len(a)`.");
  script(ops, {"aten::__getitem__.t(t[] list, int idx) -> t", "aten::select.t(t[] list, int idx) -> t"},
         "`list[idx]`.");
  script(ops, {"aten::_set_item.t(t[] l, int idx, t el) -> t[]"}, "`l[idx] = el`.");
  script(ops, {"aten::slice.t(t[] l, int? start=None, int? end=None, int step=1) -> t[]"}, "`l[start:end:step]`.");
  script(ops, {"aten::append.t(t[] self, t el) -> t[]"}, "`self.append(el)`.");
  script(ops, {"aten::extend.t(t[] self, t[] other) -> ()", "aten::add_.t(t[] self, t[] other) -> t[]"},
         "`self.extend(other)`.");
  script(ops, {"aten::insert.t(t[] self, int idx, t el) -> ()"}, "`self.insert(idx, el)`.");
  script(ops, {"aten::pop.t(t[] self, int idx=-1) -> t", "aten::Delete.t(t[] self, int idx) -> ()"},
         "`self.pop(idx)`.");
  script(ops, {"aten::remove.t(t[] self, t el) -> ()"}, "`self.remove(el)`.");
  script(ops, {"aten::clear.t(t[] self) -> ()"}, "`self.clear()`.");
  script(ops, {"aten::reverse.t(t[] self) -> ()"}, "`self.reverse()`.");
  script(ops, {"aten::sort.t(t[] self, bool reverse=False) -> ()"}, "`self.sort()`, of constants.");
  script(ops, {"aten::sorted.t(t[] input) -> t[]"}, "`sorted(input)`, of constants.");
  script(ops, {"aten::add.t(t[] a, t[] b) -> t[]"}, "The items of `a`, then those of `b`.");
  script(ops, {"aten::mul.left_t(t[] l, int n) -> t[]", "aten::mul.right_(int n, t[] l) -> t[]"},
         "The items, `n` times over.");
  script(ops, {"aten::mul_.t(t[] l, int n) -> t[]"}, "`l *= n`.");
  script(ops, {"aten::index.t(t[] self, t el) -> int"}, "`self.index(el)`.");
  script(ops, {"aten::count.t(t[] self, t el) -> int"}, "`self.count(el)`.");
  script(ops, {"aten::__contains__.t(t[] l, t item) -> bool"}, "`item in l`.");
  script(ops, {"aten::eq.t(t[] a, t[] b) -> bool"}, "Whether two lists have equal items.");
  script(ops, {"aten::ne.t(t[] a, t[] b) -> bool"}, "Whether two lists differ.");
}

static void defineDicts(OpSet &ops) {
  script(ops, {"prim::DictConstruct(...) -> Dict(k, t)"}, "A dict of the arguments, keys and values in turn.");
  script(ops,
         {"aten::dict() -> Dict(k, t)", "aten::dict.pairs((k, t)[] inputs) -> Dict(k, t)",
          "aten::dict.Dict(Dict(k, t) self) -> Dict(k, t)", "aten::copy.Dict(Dict(k, t) self) -> Dict(k, t)"},
         "A new dict.");
  script(ops, {"aten::len.Dict(Dict(k, t) self) -> int"}, "`len(self)`.");
  script(ops, {"aten::__getitem__.Dict(Dict(k, t) self, k key) -> t"}, "`self[key]`.");
  script(ops, {"aten::get(Dict(k, t) self, k key, t default_value=None) -> t"}, "`self.get(key, default_value)`.");
  script(ops, {"aten::_set_item.Dict(Dict(k, t) self, k key, t value) -> ()"}, "`self[key] = value`.");
  script(ops, {"aten::setdefault(Dict(k, t) self, k key, t default_value) -> t"},
         "`self.setdefault(key, default_value)`.");
  script(ops, {"aten::update(Dict(k, t) self, Dict(k, t) to_add) -> ()"}, "`self.update(to_add)`.");
  script(ops,
         {"aten::pop.Dict(Dict(k, t) self, k key) -> t",
          "aten::pop.Dict_default(Dict(k, t) self, k key, t default_value) -> t",
          "aten::Delete.Dict(Dict(k, t) self, k key) -> ()"},
         "`self.pop(key)`.");
  script(ops, {"aten::clear.Dict(Dict(k, t) self) -> ()"}, "`self.clear()`.");
  script(ops, {"aten::__contains__.Dict(Dict(k, t) self, k key) -> bool"}, "`key in self`.");
  script(ops, {"aten::keys(Dict(k, t) self) -> k[]"}, "The keys, in the order of their insertion.");
  script(ops, {"aten::values.Dict(Dict(k, t) self) -> t[]"}, "The values.");
  script(ops, {"aten::items(Dict(k, t) self) -> ((k, t)[])"}, "The pairs of key and value.");
}

void defineContainers(OpSet &ops) {
  defineTuples(ops);
  defineLists(ops);
  defineDicts(ops);
}

} // namespace gradus
