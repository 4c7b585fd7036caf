#include "test/ir/ArgumentSource.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/GlobPattern.h"

namespace gradus {
namespace {

/// What to try for the arguments of the operators whose `name.overload` matches. The first row that has a name decides.
///
///   f, c, l        a floating tensor: differentiated, not differentiated, the `log_softmax` of a differentiated one
///   i, r, b        a tensor of `Long`, of `Int`, of `Bool`
///                  A rank (`f2`), sizes (`f[8,2]`) and elements (`i{0,2}`) may follow.
///   n              the size of every axis that is not given
///   [a,b]  [a..]   a list; `a` as often as in the call's other such lists
///   'text', numbers, true, false, None, default
struct Override {
  StringRef operators;
  StringRef choices;
};

constexpr Override Overrides[] = {
    // Where PyTorch's gradient is by design not the slope.
    {"aten::embedding*", "padding_idx=default scale_grad_by_freq=false"},
    {"gradus::scale_gradient", "x=f1|f2 factor=c{1}"},
    {"aten::ctc_loss*",
     "log_probs=l[4,2,3] targets=i{1,2,1}|i{1,1,2} input_lengths=[4,3]|i{4,3} target_lengths=[2,1]|i{2,1} blank=0"},
    {"aten::max_unpool2d", "self=f[1,1,3] indices=i[1,1,3]{3,0,1} output_size=[2,2]"},
    {"aten::max_unpool3d", "self=f[1,1,1,3] indices=i[1,1,1,3]{3,0,5} output_size=[2,2,2] stride=[2..] padding=[0..]"},
    {"aten::{batch,instance}_norm", "running_mean=c1|None running_var=c1|None"},
    {"aten::{cross_entropy_loss,nll_loss*,multi_margin_loss}", "weight=c1|None target=i|i|c"},
    {"aten::{binary_cross_entropy*,multilabel_soft_margin_loss}", "weight=c|None pos_weight=c|None"},
    {"{aten::detach,gradus::with_history}", "self=c value=c history=c"},
    {"aten::cosine_similarity", "eps=default"},
    {"aten::{scatter.src,index_put,_index_put_impl}",
     "self=f[3,2] dim=0 index=i[2,2]{2,0,1,2} src=f[2,2] indices=[i{2,0}]|[None,i{1,0}]|[b[3]] values=f[2]|f0"},
    {"aten::index_copy", "self=f[3,2] dim=0 index=i{2,0} source=f[2,2]"},
    {"gradus::{scatter,scan}", "combine='add'"},

    // Where a guess is unlikely to fit.
    {"aten::einsum", "equation='ij,jk'|'ii->i'|'...i,...i' tensors=[f2,f2]|[f2]"},
    {"aten::embedding_bag*", "weight=f2 indices=i[5] offsets=i{0,2}|i{0,2,5} per_sample_weights=f[5]|None"},
    {"gradus::{pick,cross_entropy}", "scores=f[3,4] labels=i[3,1] axis=1"},
    {"gradus::first_max", "x=f[2,3] ranks=r[1,3]{0,1,2} axes=[1]"},
    {"gradus::normalize", "x=f[3,4] weight=f[1,4]|f[3,1] bias=f[1,4]|f[3,1]"},
    {"gradus::convolution_input",
     "y=f[2,2,3] weight=f[2,3,2] size=[5]|[6] stride=[2] padding=[1] dilation=[1]|[2] groups=1|2"},
    {"aten::affine_grid_generator", "theta=f[2,2,3]|f[2,3,4] size=[2,1,3,2]|[2,1,2,3,2]"},
    {"aten::lstm.*", "hx=[f[1,2,2],f[1,2,2]] params=[f[8,3],f[8,2],f[8],f[8]]"},
    {"aten::gru.*", "hx=f[1,2,2] params=[f[6,3],f[6,2],f[6],f[6]]"},
    {"aten::rnn_*.*", "hx=f[1,2,2] params=[f[2,3],f[2,2],f[2],f[2]]"},
    {"aten::{lstm,gru,rnn_*}.*",
     "input=f[2,2,3] data=f[5,3] batch_sizes=i{2,2,1} has_biases=true num_layers=1 dropout=0.0 bidirectional=false"},
    {"aten::lstm_cell", "hx=[f[2,2],f[2,2]] w_ih=f[8,3] w_hh=f[8,2] b_ih=f[8]|None b_hh=f[8]|None"},
    {"aten::gru_cell", "w_ih=f[6,3] w_hh=f[6,2] b_ih=f[6]|None b_hh=f[6]|None"},
    {"aten::rnn_*_cell", "w_ih=f[2,3] w_hh=f[2,2] b_ih=f[2]|None b_hh=f[2]|None"},
    {"aten::*_cell", "input=f[2,3] hx=f[2,2]"},
    {"aten::_p*_sequence", "input=f[3,3,2] lengths=i{3,2,1} data=f[5,2] batch_sizes=i{2,2,1} total_length=3|4"},
    {"aten::*conv*", "padding='same'|'valid'"},
    {"aten::meshgrid.*", "tensors=[f1,f1] indexing='ij'|'xy'"},
    {"aten::repeat_interleave.self_Tensor", "repeats=i1"},
    {"aten::index.*", "indices=[i]|[None,i1]|[i1,i1]|[b1]"},
    {"aten::bincount", "self=i[5] weights=f[5]"},
    {"aten::col2im", "self=f[1,4,4] output_size=[3,3] kernel_size=[2,2] dilation=[1,1] padding=[0,0] stride=[1,1]"},
    {"aten::_*softmax", "half_to_float=false"},
    {"aten::pad", "mode='constant'|'reflect'|'replicate'|'circular'"},
    {"aten::*conv*", "bias=f1|None weight=f groups=1 padding=[0..]|[1..] output_padding=[0..]"},

    {"*", "dtype=None|7 layout=None device=None pin_memory=None memory_format=None generator=None "
          "index=i|i1|0|1 indices=i|i1 labels=i mask=b condition=b ok=b{1} message='' target=f|f|i "
          "dim=0|1|-1|[0]|[0,1]|[-1] axis=0|1 axes=[0]|[1]|[0,1] reduction=0|1|2 "
          "combine='add'|'mul'|'max'|'min' reduce='sum'|'prod'|'mean'|'amax'|'amin'|'add'|'multiply' "
          "rounding_mode=None|'trunc'|'floor' approximate='none'|'tanh'|true|false"},
};

/// The choices for a parameter that no row names.
StringRef choicesByType(const Type &type) {
  switch (type.kind()) {
  case Type::Kind::Optional: return choicesByType(type.elements()[0]);
  case Type::Kind::Tensor: return "f";
  case Type::Kind::Int: return "0|1|1|2|-1|n";
  case Type::Kind::Float: return "0.1|0.5|1.5|2.0";
  case Type::Kind::Bool: return "true|false";
  case Type::Kind::Scalar: return "0.3|1|2|-0.5|2.5";
  case Type::Kind::List:
    if (type.elements()[0].is(Type::Kind::Int))
      return "[0..]|[1..]|[1..]|[2..]|[n..]|[0]|[-1]|[1,0]";
    return type.elements()[0].is(Type::Kind::Float) ? "[1.5..]" : "[f]|[f,f]|[f,f,f]";
  default: return "None";
  }
}

/// Whether a choice is of the parameter's kind: one name may stand for several, in different operators.
bool fits(StringRef choice, const Parameter &parameter) {
  bool isOptional = parameter.type.is(Type::Kind::Optional);
  const Type &type = isOptional ? parameter.type.elements()[0] : parameter.type;
  if (choice == "None" || choice == "default")
    return choice == "None" ? isOptional : parameter.defaultValue.has_value();
  if (choice == "true" || choice == "false")
    return type.is(Type::Kind::Bool);
  if (choice.starts_with("[") || choice.starts_with("'"))
    return type.is(choice.starts_with("[") ? Type::Kind::List : Type::Kind::Str);
  if (StringRef("fclirb").contains(choice[0]))
    return type.is(Type::Kind::Tensor);
  return type.is(Type::Kind::Int) || type.is(Type::Kind::Float) || type.is(Type::Kind::Scalar);
}

SmallVector<StringRef> overriddenChoices(const Operator &op, const Parameter &parameter) {
  std::string name = op.schema.name + (op.schema.overload.empty() ? "" : ".") + op.schema.overload;
  SmallVector<StringRef> choices;
  for (const Override &row : Overrides) {
    for (StringRef entry : llvm::split(row.choices, ' '))
      if (entry.consume_front(parameter.name + "=") &&
          llvm::cantFail(llvm::GlobPattern::create(row.operators, 64)).match(name))
        llvm::copy_if(llvm::split(entry, '|'), std::back_inserter(choices),
                      [&](StringRef choice) { return fits(choice, parameter); });
    if (!choices.empty())
      break;
  }
  return choices;
}

} // namespace

ArgumentSource::Overridden ArgumentSource::overriddenFor(const Operator &op) {
  Overridden overridden;
  for (const Parameter &parameter : op.schema.arguments)
    overridden.push_back(overriddenChoices(op, parameter));
  return overridden;
}

ArgumentSource::ArgumentSource(const Operator &op, const Overridden &overridden, TestProgram &program,
                               std::mt19937 &random)
    : program(program), random(random) {
  constexpr std::pair<double, double> Domains[] = {{-2, 2}, {-4, 8}, {0.1, 0.9}, {1.1, 2.5}};
  rank = below(6);
  side = rank > 3 ? 2 + below(2) : 2 + below(3);
  listLength = below(2) ? std::max<int64_t>(rank - 2 * below(2), 1) : 1 + below(4);
  domain = Domains[below(std::size(Domains))];
  isSquare = below(4) != 0;
  for (auto [parameter, choices] : llvm::zip_equal(op.schema.arguments, overridden)) {
    std::string choice = choiceFor(parameter, choices);
    description += " " + parameter.name + "=" + choice;
    StringRef text = choice;
    arguments.push_back(read(text, parameter));
  }
  description +=
      gradus::format(" with n={0}, lists of {1}, values in [{2}, {3})", side, listLength, domain.first, domain.second);
}

std::string ArgumentSource::choiceFor(const Parameter &parameter, SmallVector<StringRef> choices) {
  if (choices.empty() && parameter.defaultValue && below(2))
    return "default";
  if (choices.empty() && parameter.type.is(Type::Kind::Optional) && below(3) == 0)
    return "None";
  if (choices.empty())
    choicesByType(parameter.type).split(choices, '|');
  StringRef choice = choices[below(choices.size())];
  return choice == "None" && parameter.defaultValue ? "default" : choice.str();
}

Arg ArgumentSource::read(StringRef &text, const Parameter &parameter) {
  if (text.consume_front("default"))
    return *Arg::of(*parameter.defaultValue);
  if (text.consume_front("None"))
    return {};
  if (text == "true" || text == "false")
    return text == "true";
  if (text.consume_front("'"))
    return text.drop_back();
  if (text.consume_front("["))
    return readList(text, ']', parameter);
  if (text.consume_front("n"))
    return side;
  if (char kind = text[0]; llvm::isAlpha(kind))
    return readTensor(kind, text = text.drop_front(), parameter);
  StringRef digits = text.take_front(std::min(text.find_first_of(",]}"), text.find("..")));
  text = text.drop_front(digits.size());
  return digits.contains('.') ? Arg(std::stod(digits.str())) : Arg(std::stol(digits.str()));
}

Arg ArgumentSource::readList(StringRef &text, char close, const Parameter &parameter) {
  Arg::List items;
  while (!text.consume_front(StringRef(&close, 1))) {
    items.push_back(read(text, parameter));
    if (text.consume_front(".."))
      items.resize(parameter.fixedLength ? parameter.fixedLength : listLength, Arg(items.back()));
    text.consume_front(",");
  }
  return items;
}

Arg ArgumentSource::readTensor(char kind, StringRef &text, const Parameter &parameter) {
  auto numbersUpTo = [&](char close) {
    Arg list = readList(text, close, parameter);
    return llvm::map_to_vector(*list.list(), [](const Arg &item) { return *item.scalar(); });
  };
  DType dtype = kind == 'i' ? DType::Long : kind == 'r' ? DType::Int : kind == 'b' ? DType::Bool : DType::Double;
  auto [low, high] = isFloating(dtype) ? domain : std::pair(0.0, kind == 'b' ? 2.0 : side);
  Ints sizes;
  SmallVector<Scalar> elements;
  if (text.consume_front("[")) {
    for (Scalar size : numbersUpTo(']'))
      sizes.push_back(size.toInt());
  } else if (!text.starts_with("{")) {
    int64_t ownRank = 0;
    if (text.consumeInteger(10, ownRank))
      ownRank = program.inputs.empty() || below(2) ? rank : below(rank + 2);
    // Counted from the back, so that operands of different ranks broadcast.
    for (int64_t axis = ownRank; axis-- > 0;)
      sizes.push_back(isSquare ? side : below(8) == 0 ? 1 : side + axis % 2);
  }
  if (text.consume_front("{")) {
    elements = numbersUpTo('}');
    sizes = sizes.empty() ? Ints(1, elements.size()) : sizes;
  }
  std::string name = gradus::format("{0}.{1}", parameter.name, program.inputs.size());
  if (kind == 'f' || kind == 'l')
    parameters.push_back(name);
  description += toString(sizes);
  Val x = program.input(name, elements.empty() ? uniformTensor(random, dtype, sizes, low, high)
                                               : Tensor::of(dtype, sizes, elements));
  return kind == 'l' ? program.builder.call("aten::log_softmax", {x, -1}) : x;
}

} // namespace gradus
