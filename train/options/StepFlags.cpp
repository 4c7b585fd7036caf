#include "train/options/StepFlags.h"

#include "train/options/PrecisionFlags.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>
#include <limits>

namespace gradus {
namespace {

using Kind = OptimizerOptions::Kind;

constexpr Flag UpdateRule{"optimizer", "NAME",
                          "sgd (default), adam, adamw or adagrad, with torch.optim's formulas and defaults;\n"
                          "none if the graph is a whole step, with its own updates"};
constexpr Flag Rate{"lr", "X", "The learning rate (default 0.001; Adagrad 0.01)"};
constexpr Flag Momentum{"momentum", "X", "SGD's momentum (default 0)"};
constexpr Flag Dampening{"dampening", "X", "SGD's dampening (default 0)"};
constexpr Flag Nesterov{"nesterov", "", "Nesterov's momentum"};
constexpr Flag WeightDecay{"weight-decay", "X", "The weight decay (default 0; AdamW 0.01)"};
constexpr Flag Betas{"betas", "A,B", "Adam's decay rates (default 0.9,0.999)"};
constexpr Flag Epsilon{"eps", "X", "Added to the denominator (default 1e-8; Adagrad 1e-10)"};
constexpr Flag RateSchedule{"lr-schedule", "KIND",
                            "constant (default), cosine, step:N,GAMMA, exponential:GAMMA, inverse:GAMMA,POWER or "
                            "polynomial:POWER"};
constexpr Flag Warmup{"warmup", "N", "Raise the rate linearly over the first N steps"};
constexpr Flag ClipNorm{"clip-grad-norm", "X", "Scale the gradients down to this joint norm"};
constexpr Flag Accumulate{"accumulate", "N", "Update once from the mean of N batches' gradients"};
constexpr Flag Frozen{"freeze", "GLOB", "Leave these parameters alone; may repeat"};
constexpr Flag Groups{"param-group", "GLOB:lr=X,weight-decay=X",
                      "Another rate or decay for these parameters; may repeat"};
constexpr Flag LossName{"loss-name", "S",
                        "The loss is the value named S, else the last whose name or scope contains S"};
constexpr Flag LossScale{"loss-scale", "dynamic|none|X", "Loss scaling (default dynamic for fp16, else none)"};
constexpr Flag InitialScale{"initial-loss-scale", "X", "Where a dynamic scale starts (default 128)"};
constexpr Flag GrowthInterval{"growth-interval", "N",
                              "Double a dynamic scale after N clean steps in a row (default 1000)"};
constexpr Flag ScaleIncrement{"loss-scale-increment", "X",
                              "Add X to a dynamic scale on the other clean steps (default 0)"};
constexpr Flag ScaleFloor{"min-loss-scale", "X", "An overflow at this scale ends the run (default 2^-14)"};
constexpr Flag ScaleCeiling{"max-loss-scale", "X", "A dynamic scale grows no further (default: the largest float)"};

/// In the order of `Kind`.
constexpr StringRef RuleNames[] = {"sgd", "adam", "adamw", "adagrad", "none"};

template <class... Ts> void require(bool holds, const char *text, const Ts &...values) {
  if (!holds)
    throw Diagnostic({}, gradus::format(text, values...));
}

/// The numbers that an option takes. All are finite.
struct Range {
  double least;
  double most;
  const char *words;

  double check(double value, StringRef option) const {
    require(value >= least && value <= most, "--{0} must be {1}, but is {2}", option, words, Scalar(value));
    return value;
  }
};

constexpr double LargestFloat = std::numeric_limits<float>::max();
constexpr Range NotNegative = {0, LargestFloat, "finite and at least 0"};
constexpr Range Positive = {std::numeric_limits<float>::min(), LargestFloat,
                            "positive, and within the range of a float"};
constexpr Range Fraction = {0, 1, "from 0 to 1"};
constexpr Range DecayRate = {0, 1 - 0x1p-53, "at least 0 and below 1"};

std::optional<double> read(const Flags &flags, const Flag &flag, const Range &range) {
  return flags.has(flag) ? std::optional(range.check(*flags.number(flag), flag.name)) : std::nullopt;
}

/// Exactly `count` numbers with commas between them, or nothing.
std::optional<SmallVector<double>> parseNumbers(StringRef text, size_t count) {
  SmallVector<double> numbers;
  if (!text.empty())
    for (StringRef item : llvm::split(text, ','))
      if (item.trim().getAsDouble(numbers.emplace_back()))
        return std::nullopt;
  return numbers.size() == count ? std::optional(numbers) : std::nullopt;
}

/// An option that would be ignored is a mistake.
void requireOnlyIf(const Flags &flags, bool applies, StringRef condition, ArrayRef<Flag> dependents) {
  for (const Flag &flag : dependents)
    require(applies || !flags.has(flag), "--{0} has no effect without {1}", flag.name, condition);
}

struct ScheduleSpelling {
  StringRef name;
  Schedule::Kind kind;
  bool hasPeriod, hasGamma, hasPower;
};

constexpr ScheduleSpelling ScheduleSpellings[] = {{"constant", Schedule::Kind::Constant, false, false, false},
                                                  {"cosine", Schedule::Kind::Cosine, false, false, false},
                                                  {"step", Schedule::Kind::Step, true, true, false},
                                                  {"exponential", Schedule::Kind::Exponential, false, true, false},
                                                  {"inverse", Schedule::Kind::Inverse, false, true, true},
                                                  {"polynomial", Schedule::Kind::Polynomial, false, false, true}};

Schedule readSchedule(const Flags &flags) {
  std::string text = flags.text(RateSchedule, "constant");
  std::pair<StringRef, StringRef> parts = StringRef(text).split(':');
  const auto *spelling = llvm::find_if(ScheduleSpellings, [&](const auto &row) { return row.name == parts.first; });
  std::optional<SmallVector<double>> numbers;
  if (spelling != std::end(ScheduleSpellings))
    numbers = parseNumbers(parts.second, spelling->hasPeriod + spelling->hasGamma + spelling->hasPower);
  require(numbers.has_value(), "--lr-schedule={0}: expected {1}", text, RateSchedule.help);

  Schedule result{.kind = spelling->kind, .warmup = flags.count(Warmup, 0).value_or(0)};
  if (spelling->hasPower)
    result.power = NotNegative.check(numbers->pop_back_val(), "lr-schedule's POWER");
  if (spelling->hasGamma)
    result.gamma = NotNegative.check(numbers->pop_back_val(), "lr-schedule's GAMMA");
  if (spelling->hasPeriod) {
    double period = numbers->front();
    require(period >= 1 && period < 0x1p63 && period == std::floor(period),
            "--lr-schedule's N must be a whole number, at least 1, but is {0}", Scalar(period));
    result.period = static_cast<int64_t>(period);
  }
  return result;
}

ParameterGroup readGroup(StringRef text) {
  auto [glob, settings] = text.rsplit(':');
  ParameterGroup group{glob.str()};
  SmallVector<StringRef> items;
  settings.split(items, ',');
  for (StringRef setting : items) {
    auto [key, value] = setting.split('=');
    double number = 0;
    require((key == "lr" || key == "weight-decay") && !value.getAsDouble(number),
            "--param-group={0}: expected GLOB:lr=X, GLOB:weight-decay=X or GLOB:lr=X,weight-decay=X", text);
    (key == "lr" ? group.learningRate : group.weightDecay) = NotNegative.check(number, ("param-group's " + key).str());
  }
  return group;
}

OptimizerOptions readOptimizer(const Flags &flags) {
  auto optimizer = static_cast<Kind>(flags.choice(UpdateRule, RuleNames).value_or(0));
  bool isAdam = optimizer == Kind::Adam || optimizer == Kind::AdamW;
  requireOnlyIf(flags, optimizer != Kind::None, "an optimizer, and --optimizer=none has none",
                {Rate, WeightDecay, RateSchedule, Warmup, ClipNorm, Accumulate, Frozen, Groups});
  requireOnlyIf(flags, optimizer == Kind::Sgd, "--optimizer=sgd", {Momentum, Dampening, Nesterov});
  requireOnlyIf(flags, isAdam, "--optimizer=adam or adamw", {Betas});
  requireOnlyIf(flags, isAdam || optimizer == Kind::Adagrad, "--optimizer=adam, adamw or adagrad", {Epsilon});

  OptimizerOptions options{.kind = optimizer,
                           .learningRate = read(flags, Rate, NotNegative),
                           .weightDecay = read(flags, WeightDecay, NotNegative),
                           .epsilon = read(flags, Epsilon, NotNegative),
                           .momentum = read(flags, Momentum, NotNegative).value_or(0),
                           .dampening = read(flags, Dampening, Fraction).value_or(0),
                           .nesterov = flags.isOn(Nesterov),
                           .maxGradientNorm = read(flags, ClipNorm, Positive),
                           .schedule = readSchedule(flags)};
  require(!options.nesterov || (options.momentum > 0 && options.dampening == 0),
          "--nesterov needs a --momentum above 0, and no --dampening");
  if (flags.has(Betas)) {
    std::optional<SmallVector<double>> numbers = parseNumbers(flags.text(Betas), 2);
    require(numbers.has_value(), "--betas={0}: expected two numbers, as in 0.9,0.999", flags.text(Betas));
    options.beta1 = DecayRate.check(numbers->front(), "betas");
    options.beta2 = DecayRate.check(numbers->back(), "betas");
  }
  for (const std::string &group : flags.list(Groups))
    options.groups.push_back(readGroup(group));
  return options;
}

LossScaleOptions readLossScale(const Flags &flags, Kind optimizer, DType precision) {
  LossScaleOptions options;
  std::string choice = flags.text(LossScale, precision == DType::Half && optimizer != Kind::None ? "dynamic" : "none");
  require(optimizer != Kind::None || choice == "none", "--loss-scale has no effect with --optimizer=none");
  // The scale is a float, and must be able to equal its limits.
  auto readScale = [&](const Flag &flag, double otherwise) -> double {
    return static_cast<float>(read(flags, flag, Positive).value_or(otherwise));
  };
  options.initial = readScale(InitialScale, options.initial);
  options.floor = readScale(ScaleFloor, options.floor);
  options.ceiling = readScale(ScaleCeiling, options.ceiling);
  options.growthInterval = flags.count(GrowthInterval, 1).value_or(options.growthInterval);
  options.increment = read(flags, ScaleIncrement, NotNegative).value_or(0);
  require(options.floor <= options.initial && options.initial <= options.ceiling,
          "--initial-loss-scale is {0}, but must be from --min-loss-scale ({1}) to --max-loss-scale ({2})",
          Scalar(options.initial), Scalar(options.floor), Scalar(options.ceiling));
  if (choice == "dynamic") {
    options.kind = LossScaleOptions::Kind::Dynamic;
  } else if (choice != "none") {
    require(!StringRef(choice).getAsDouble(options.initial), "--loss-scale={0}: expected dynamic, none or a number",
            choice);
    Positive.check(options.initial, LossScale.name);
    options.kind = LossScaleOptions::Kind::Static;
  }
  return options;
}

std::string spell(std::optional<double> number) { return number ? gradus::format("{0}", Scalar(*number)) : "none"; }

std::string spell(const Schedule &value) {
  const auto *spelling = llvm::find_if(ScheduleSpellings, [&](const auto &row) { return row.kind == value.kind; });
  std::vector<std::string> numbers;
  if (spelling->hasPeriod)
    numbers.push_back(std::to_string(value.period));
  if (spelling->hasGamma)
    numbers.push_back(spell(value.gamma));
  if (spelling->hasPower)
    numbers.push_back(spell(value.power));
  return (spelling->name + (numbers.empty() ? "" : ":") + llvm::join(numbers, ",")).str();
}

std::string spell(const ParameterGroup &group) {
  return gradus::format("{0}:lr={1},weight-decay={2}", group.glob, spell(group.learningRate), spell(group.weightDecay));
}

} // namespace

FlagList stepFlags() {
  return {UpdateRule, Rate,         Momentum,     Dampening,      Nesterov,       WeightDecay, Betas,
          Epsilon,    RateSchedule, Warmup,       ClipNorm,       Accumulate,     Frozen,      Groups,
          LossName,   LossScale,    InitialScale, GrowthInterval, ScaleIncrement, ScaleFloor,  ScaleCeiling};
}

StepOptions readStep(const Flags &flags, const MixedPrecisionOptions &precision) {
  StepOptions options;
  options.frozen = flags.list(Frozen);
  options.lossName = flags.text(LossName);
  options.precision = precision;
  options.optimizer = readOptimizer(flags);
  options.lossScale = readLossScale(flags, options.optimizer.kind, precision.precision);
  options.microBatches = flags.count(Accumulate, 1).value_or(1);
  return options;
}

api::Options describe(const StepOptions &options) {
  const OptimizerOptions &rule = options.optimizer;
  const LossScaleOptions &scale = options.lossScale;
  std::vector<std::string> spelledGroups;
  for (const ParameterGroup &group : rule.groups)
    spelledGroups.push_back(spell(group));

  api::Options values = describe(options.precision);
  auto add = [&](const Flag &flag, std::string value) { values.emplace_back(flag.name, std::move(value)); };
  add(UpdateRule, RuleNames[static_cast<size_t>(rule.kind)].str());
  add(Rate, spell(rule.baseRate()));
  add(Momentum, spell(rule.momentum));
  add(Dampening, spell(rule.dampening));
  add(Nesterov, rule.nesterov ? "true" : "false");
  add(WeightDecay, spell(rule.baseWeightDecay()));
  add(Betas, spell(rule.beta1) + "," + spell(rule.beta2));
  add(Epsilon, spell(rule.effectiveEpsilon()));
  add(RateSchedule, spell(rule.schedule));
  add(Warmup, std::to_string(rule.schedule.warmup));
  add(ClipNorm, spell(rule.maxGradientNorm));
  add(Accumulate, std::to_string(options.microBatches));
  add(Frozen, llvm::join(options.frozen, " "));
  add(Groups, llvm::join(spelledGroups, " "));
  add(LossName, options.lossName);
  bool isDynamic = scale.kind == LossScaleOptions::Kind::Dynamic;
  add(LossScale, isDynamic ? "dynamic" : scale.kind == LossScaleOptions::Kind::None ? "none" : spell(scale.initial));
  add(InitialScale, spell(scale.initial));
  add(GrowthInterval, std::to_string(scale.growthInterval));
  add(ScaleIncrement, spell(scale.increment));
  add(ScaleFloor, spell(scale.floor));
  add(ScaleCeiling, spell(scale.ceiling));
  return values;
}

} // namespace gradus
