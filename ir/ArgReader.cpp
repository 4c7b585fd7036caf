#include "ir/OpSet.h"

namespace gradus::detail {

[[noreturn]] static void misfit(const ArgReader &reader, StringRef wanted) {
  fail(reader.builder, "expected {0}, but found {1}", wanted, reader.arg.type());
}

template <class List> static void readList(const ArgReader &reader, List &to) {
  if (!reader.arg.list())
    return reader.read(to.emplace_back());
  for (const Arg &item : *reader.arg.list())
    ArgReader{reader.builder, reader.all, item}.read(to.emplace_back());
}

void ArgReader::read(Val &to) const {
  if (!arg.val() && !arg.scalar())
    misfit(*this, "a tensor");
  to = arg.val() ? *arg.val() : builder.number(*arg.scalar());
}

void ArgReader::read(Scalar &to) const {
  if (arg.scalar()) {
    to = *arg.scalar();
    return;
  }
  if (!arg.val())
    misfit(*this, "a number");
  std::optional<Tensor> known = arg.val()->evaluate();
  if (!known)
    fail(builder, "{0} depends on the data, but here it must be known before the graph runs", *arg.val());
  if (known->numel() != 1)
    misfit(*this, "a number");
  to = known->get(0);
}

void ArgReader::read(int64_t &to) const {
  auto number = readArg<Scalar>(builder, arg, 0);
  if (number.isFloating())
    misfit(*this, "an integer");
  to = number.toInt();
}

void ArgReader::read(double &to) const { to = readArg<Scalar>(builder, arg, 0).toDouble(); }

void ArgReader::read(bool &to) const { to = readArg<Scalar>(builder, arg, 0).toBool(); }

void ArgReader::read(DType &to) const {
  auto code = readArg<int64_t>(builder, arg, 0);
  std::optional<DType> dtype = dtypeOfCode(code);
  if (!dtype)
    fail(builder, "{0} is not the code of an element type that can run", code);
  to = *dtype;
}

void ArgReader::read(StringRef &to) const {
  if (!arg.string())
    misfit(*this, "a string");
  to = *arg.string();
}

void ArgReader::read(Dim &to) const { to = arg.val() ? Dim(*arg.val()) : Dim(readArg<int64_t>(builder, arg, 0)); }

void ArgReader::read(Axis &to) const {
  read(to.index);
  for (const Arg &candidate : all)
    for (Val tensor : candidate.vals()) {
      to.index = tensor.rank() == 0 && (to.index == 0 || to.index == -1) ? 0 : tensor.axis(to.index);
      return;
    }
  fail(builder, "expected at least one tensor");
}

void ArgReader::read(Axes &to) const {
  SmallVector<Axis> axes;
  readList(*this, axes);
  for (Axis axis : axes) {
    if (llvm::is_contained(to, axis.index))
      fail(builder, "dimension {0} is listed twice", axis.index);
    to.push_back(axis);
  }
}

void ArgReader::read(Ints &to) const { readList(*this, to); }

void ArgReader::read(Dims &to) const { readList(*this, to); }

void ArgReader::read(std::vector<double> &to) const { readList(*this, to); }

void ArgReader::read(Vals &to) const {
  std::vector<std::optional<Val>> items;
  readList(*this, items);
  for (const std::optional<Val> &item : items)
    to.push_back(item.value_or(Val()));
}

} // namespace gradus::detail
