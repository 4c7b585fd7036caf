#include "passes/specialize/Tensors.h"

#include "ir/OpSet.h"

namespace gradus::partial {
namespace {

/// What it costs to read or write through one view of a chain.
constexpr int64_t StepsPerView = 4;

Val withHistory(Val value, Val history) {
  if (!isFloating(value.dtype()) || value.value() == history.value())
    return value;
  return value.builder().call("gradus::with_history", {value, history});
}

bool repeatsNoElement(const ViewStep *step) {
  return llvm::is_contained({Primitive::Reshape, Primitive::Permute, Primitive::Slice}, step->op->primitive);
}

/// `whole`, with `part` in place of the elements that `step` shows.
Val undo(const ViewStep &step, Val whole, Val part) {
  Builder &builder = whole.builder();
  if (step.op->primitive == Primitive::Reshape)
    return reshape(part, whole.sizes());
  if (step.op->primitive == Primitive::Permute)
    return permute(part, inverseOrder(detail::readArg<Ints>(builder, step.args, 1)));
  auto axis = detail::readArg<int64_t>(builder, step.args, 1), stride = detail::readArg<int64_t>(builder, step.args, 4);
  auto start = detail::readArg<Dim>(builder, step.args, 2);
  Dims along(whole.rank(), Dim(1));
  along[axis] = part.size(axis);
  Val isShown = embed(full(builder, along, true, DType::Bool), axis, start, whole.size(axis), stride, false);
  Val placed = embed(part, axis, start, whole.size(axis), stride);
  return where(isShown, placed, whole);
}

} // namespace

TensorObject &Tensors::create(Val value, Layout layout, Region region) {
  Cell &storage = heap.allocate(Item::of(value), region);
  storage.isStorage = true;
  return objects.emplace_back(
      TensorObject{.storage = &storage, .region = region, .serial = count(), .layout = std::move(layout)});
}

TensorObject &Tensors::of(const Item &item) {
  TensorObject *tensor = item.tensor;
  while (tensor->successor)
    tensor = tensor->successor;
  return *tensor;
}

TensorObject &Tensors::childOf(TensorObject &parent) {
  return objects.emplace_back(TensorObject{.storage = parent.storage,
                                           .region = heap.current(),
                                           .serial = count(),
                                           .layout = parent.layout,
                                           .parent = &parent});
}

void Tensors::remember(TensorObject &tensor, Val value) {
  tensor.cached = value.asNumber(false);
  tensor.cachedFrom = tensor.storage->contents.value.value();
  tensor.cachedIn = heap.current();
}

Val Tensors::replay(const ViewStep &step, Val operand) {
  Arg::List args = step.args;
  args[0] = operand;
  return *builder.apply(*step.op, args).val();
}

Val Tensors::read(TensorObject &tensor) {
  Val value = heap.load(*tensor.storage).value;
  SmallVector<TensorObject *> outdated;
  for (TensorObject *view = &tensor; view->parent; view = view->parent) {
    if (view->cachedFrom == value.value() && heap.isOpen(view->cachedIn)) {
      value = view->cached;
      break;
    }
    outdated.push_back(view);
  }
  heap.spend(StepsPerView * outdated.size());
  for (TensorObject *view : llvm::reverse(outdated)) {
    for (const ViewStep &step : view->steps)
      value = replay(step, value);
    remember(*view, view->history ? withHistory(value, heap.load(*view->history).value) : value);
    value = view->cached;
  }
  return value;
}

Val Tensors::invert(ArrayRef<const ViewStep *> steps, Val whole, Val part) {
  if (!llvm::all_of(steps, repeatsNoElement)) {
    Val positions = reshape(iota(builder, whole.numel()), whole.sizes());
    for (const ViewStep *step : steps)
      positions = replay(*step, positions);
    auto flat = [](Val x) { return reshape(x, {x.numel()}); };
    return reshape(scatter(flat(whole), flat(positions), flat(part), 0, Combine::Set), whole.sizes());
  }
  Vals operands = {whole};
  while (operands.size() < steps.size())
    operands.push_back(replay(*steps[operands.size() - 1], operands.back()));
  for (size_t index = steps.size(); index--;)
    part = undo(*steps[index], operands[index], part);
  return part;
}

void Tensors::write(TensorObject &tensor, Val value, bool keepsHistory) {
  // PyTorch lets `fill_` and `zero_` through.
  if (tensor.layout.overlaps() && !value.splat())
    fail(builder, "cannot write to {0}, since several of its elements are one place in memory; clone it first",
         read(tensor));
  value = value.asNumber(false);
  bool isDetached = keepsHistory;
  SmallVector<const ViewStep *> upward;
  auto downward = [&] { return llvm::to_vector(llvm::reverse(upward)); };
  for (TensorObject *view = &tensor; view->parent; view = view->parent) {
    heap.spend(StepsPerView);
    if (view->history && !isDetached) {
      Val history = invert(downward(), read(*view), value);
      heap.edit(*view->history) = Item::of(history);
      isDetached = true;
    }
    for (const ViewStep &step : llvm::reverse(view->steps))
      upward.push_back(&step);
  }
  Val former = heap.load(*tensor.storage).value.asNumber(false);
  Val whole = invert(downward(), former, value);
  heap.change(*tensor.storage) = Item::of(isDetached ? withHistory(whole, former) : whole);
  // Were `value` kept for a view of repeated elements, it could disagree with the storage.
  if (!keepsHistory && llvm::all_of(upward, repeatsNoElement))
    remember(tensor, value);
}

void Tensors::replace(TensorObject &tensor, TensorObject &successor) {
  if (tensor.region != heap.current())
    fail(builder, "the data decide whether this changes the shape of {0} in place", read(tensor));
  if (&tensor != &successor)
    tensor.successor = &successor;
}

TensorObject &Tensors::record(TensorObject &source, Val result, const Value *argument, bool mayCopy) {
  SmallVector<const Node *> nodes;
  for (const Value *value = result.value(); value != argument; value = value->node()->input(0)) {
    Primitive primitive = value->primitive();
    if (!isView(primitive) && !llvm::is_contained({Primitive::Gather, Primitive::Pad, Primitive::Check}, primitive))
      return create(result);
    if (primitive != Primitive::Check)
      nodes.push_back(value->node());
  }
  Layout layout = source.layout;
  for (const Node *node : llvm::reverse(nodes)) {
    std::optional<Layout> next = layout.after(*node);
    if (!next && mayCopy)
      return create(result);
    layout = next.value_or(Layout::dense(node->output()->type));
  }
  TensorObject &view = childOf(source);
  view.layout = layout;
  for (const Node *node : llvm::reverse(nodes))
    view.steps.push_back({node->op(), builder.argumentsOf(*node)});
  return view;
}

std::vector<TensorObject *> Tensors::view(TensorObject &source, bool mayCopy, function_ref<Vals(Val)> formula) {
  // The formula sees a copy, so that the builder folds none of its steps away.
  Val value = read(source);
  Node &copy = builder.insert(Primitive::Copy);
  copy.addInput(value.value());
  Value *argument = copy.addOutput(value.type());
  argument->name = value.value()->name;
  argument->location = value.value()->location;

  std::vector<TensorObject *> views;
  for (Val result : formula(builder[argument])) {
    TensorObject &view = *views.emplace_back(&record(source, result, argument, mayCopy));
    // A constant is read through the steps, which folds it.
    if (view.parent && !value.value()->constantTensor())
      remember(view, result.value() == argument ? value : result);
  }
  argument->replaceAllUsesWith(value.value());
  copy.erase();
  return views;
}

TensorObject &Tensors::detached(TensorObject &source) {
  Val value = detach(read(source)).asNumber(false);
  TensorObject &view = childOf(source);
  view.history = &heap.allocate(Item::of(value));
  remember(view, value);
  return view;
}

TensorObject &Tensors::strided(TensorObject &source, const Ints &sizes, const Ints &strides,
                               std::optional<int64_t> offset) {
  bool isDetached = false;
  TensorObject *root = &source;
  for (; root->parent; root = root->parent) {
    isDetached |= root->history != nullptr;
    for (const ViewStep &step : root->steps)
      if (!offset && step.op->primitive == Primitive::Slice && step.args[2].val())
        fail(builder, "the data decide where {0} starts in its storage; give the offset", read(source));
  }
  Layout layout{sizes, strides, offset.value_or(source.layout.offset)};
  auto isNegative = [](int64_t number) { return number < 0; };
  if (sizes.size() != strides.size() || !checkedProduct(sizes) || llvm::any_of(strides, isNegative) ||
      layout.offset < 0)
    fail(builder, "there is no view of sizes {0}, strides {1} and offset {2}", toString(sizes), toString(strides),
         layout.offset);
  int64_t count = product(read(*root).extents());
  auto last = static_cast<double>(layout.offset);
  for (auto [size, stride] : llvm::zip(sizes, strides))
    last += static_cast<double>(size - 1) * static_cast<double>(stride);
  if (product(sizes) > 0 && last >= static_cast<double>(count))
    fail(builder, "a view of sizes {0}, strides {1} and offset {2} reaches past the {3} elements of the storage",
         toString(sizes), toString(strides), layout.offset, count);

  TensorObject &result = *view(*root, false, [&](Val whole) {
                            Val positions = full(builder, toDims(sizes), layout.offset, DType::Long);
                            for (auto [axis, stride] : llvm::enumerate(strides))
                              positions = positions + indicesAlong(positions, axis) * stride;
                            Val storage = reshape(permute(whole, root->layout.order()), {count});
                            return Vals{reshape(take(storage, positions, 0), toDims(sizes))};
                          }).front();
  result.layout = layout;
  return isDetached ? detached(result) : result;
}

TensorObject &Tensors::withoutGradient(TensorObject &tensor, bool isNew) {
  Val value = read(tensor), stopped = detach(value);
  if (stopped.value() == value.value())
    return tensor;
  if (isNew && !tensor.parent) {
    heap.edit(*tensor.storage) = Item::of(stopped);
    return tensor;
  }
  TensorObject &view = childOf(tensor);
  remember(view, stopped);
  return view;
}

} // namespace gradus::partial
