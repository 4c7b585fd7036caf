#include "tools/common/StepFlags.h"

#include "tools/common/Flag.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>
#include <limits>

namespace gradus {
namespace {

namespace cl = llvm::cl;
using Kind = OptimizerOptions::Kind;

Flag<Kind> optimizer("optimizer", "NAME", "The update rule, with torch.optim's formulas and defaults",
                     cl::init(Kind::Sgd),
                     cl::values(clEnumValN(Kind::Sgd, "sgd", "SGD, with momentum if asked for (default)"),
                                clEnumValN(Kind::Adam, "adam", "Adam"),
                                clEnumValN(Kind::AdamW, "adamw", "Adam with decoupled weight decay"),
                                clEnumValN(Kind::Adagrad, "adagrad", "Adagrad"),
                                clEnumValN(Kind::None, "none", "The graph is a whole step, with its own updates")));
Flag<double> rate("lr", "X", "The learning rate (default 0.001; Adagrad 0.01)");
Flag<double> momentum("momentum", "X", "SGD's momentum (default 0)");
Flag<double> dampening("dampening", "X", "SGD's dampening (default 0)");
Flag<bool> nesterov("nesterov", "", "Nesterov's momentum");
Flag<double> weightDecay("weight-decay", "X", "The weight decay (default 0; AdamW 0.01)");
Flag<std::string> betas("betas", "A,B", "Adam's decay rates (default 0.9,0.999)");
Flag<double> epsilon("eps", "X", "Added to the denominator (default 1e-8; Adagrad 1e-10)");
Flag<std::string> schedule("lr-schedule", "KIND",
                           "constant (default), cosine, step:N,GAMMA, exponential:GAMMA, inverse:GAMMA,POWER or "
                           "polynomial:POWER",
                           cl::init("constant"));
Flag<int64_t> warmup("warmup", "N", "Raise the rate linearly over the first N steps");
Flag<double> clipNorm("clip-grad-norm", "X", "Scale the gradients down to this joint norm");
Flag<int64_t> accumulate("accumulate", "N", "Update once from the mean of N batches' gradients", cl::init(1));
RepeatedFlag frozen("freeze", "GLOB", "Leave these parameters alone; may repeat");
RepeatedFlag groups("param-group", "GLOB:lr=X,weight-decay=X",
                    "Another rate or decay for these parameters; may repeat");
Flag<std::string> lossName("loss-name", "S",
                           "The loss is the value named S, else the last whose name or scope contains S");
Flag<std::string> lossScale("loss-scale", "dynamic|none|X", "Loss scaling (default dynamic for fp16, else none)");
Flag<double> initialScale("initial-loss-scale", "X", "Where a dynamic scale starts (default 128)");
Flag<int64_t> growthInterval("growth-interval", "N",
                             "Double a dynamic scale after N clean steps in a row (default 1000)");
Flag<double> scaleIncrement("loss-scale-increment", "X",
                            "Add X to a dynamic scale on the other clean steps (default 0)");
Flag<double> scaleFloor("min-loss-scale", "X", "An overflow at this scale ends the run (default 2^-14)");
Flag<double> scaleCeiling("max-loss-scale", "X", "A dynamic scale grows no further (default: the largest float)");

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

std::optional<double> read(const Flag<double> &flag, const Range &range) {
  return flag.isGiven() ? std::optional(range.check(flag, flag.ArgStr)) : std::nullopt;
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
void requireOnlyIf(bool applies, StringRef condition, std::initializer_list<const cl::Option *> flags) {
  for (const cl::Option *flag : flags)
    require(applies || flag->getNumOccurrences() == 0, "--{0} has no effect without {1}", flag->ArgStr, condition);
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

Schedule readSchedule() {
  std::pair<StringRef, StringRef> parts = StringRef(schedule).split(':');
  const auto *spelling = llvm::find_if(ScheduleSpellings, [&](const auto &row) { return row.name == parts.first; });
  std::optional<SmallVector<double>> numbers;
  if (spelling != std::end(ScheduleSpellings))
    numbers = parseNumbers(parts.second, spelling->hasPeriod + spelling->hasGamma + spelling->hasPower);
  require(numbers.has_value(), "--lr-schedule={0}: expected {1}", schedule.getValue(), schedule.HelpStr);

  Schedule result{.kind = spelling->kind, .warmup = countFrom(warmup, 0).value_or(0)};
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

OptimizerOptions readOptimizer() {
  bool isAdam = optimizer == Kind::Adam || optimizer == Kind::AdamW;
  requireOnlyIf(optimizer != Kind::None, "an optimizer, and --optimizer=none has none",
                {&rate, &weightDecay, &schedule, &warmup, &clipNorm, &accumulate, std::addressof(frozen),
                 std::addressof(groups)});
  requireOnlyIf(optimizer == Kind::Sgd, "--optimizer=sgd", {&momentum, &dampening, &nesterov});
  requireOnlyIf(isAdam, "--optimizer=adam or adamw", {&betas});
  requireOnlyIf(isAdam || optimizer == Kind::Adagrad, "--optimizer=adam, adamw or adagrad", {&epsilon});

  OptimizerOptions options{.kind = optimizer,
                           .learningRate = read(rate, NotNegative),
                           .weightDecay = read(weightDecay, NotNegative),
                           .epsilon = read(epsilon, NotNegative),
                           .momentum = read(momentum, NotNegative).value_or(0),
                           .dampening = read(dampening, Fraction).value_or(0),
                           .nesterov = nesterov,
                           .maxGradientNorm = read(clipNorm, Positive),
                           .schedule = readSchedule()};
  require(!options.nesterov || (options.momentum > 0 && options.dampening == 0),
          "--nesterov needs a --momentum above 0, and no --dampening");
  if (betas.isGiven()) {
    std::optional<SmallVector<double>> numbers = parseNumbers(betas, 2);
    require(numbers.has_value(), "--betas={0}: expected two numbers, as in 0.9,0.999", betas.getValue());
    options.beta1 = DecayRate.check(numbers->front(), "betas");
    options.beta2 = DecayRate.check(numbers->back(), "betas");
  }
  for (const std::string &group : groups)
    options.groups.push_back(readGroup(group));
  return options;
}

LossScaleOptions readLossScale(bool isDynamicByDefault) {
  LossScaleOptions options;
  StringRef choice = lossScale.isGiven() ? StringRef(lossScale) : isDynamicByDefault ? "dynamic" : "none";
  require(optimizer != Kind::None || choice == "none", "--loss-scale has no effect with --optimizer=none");
  // The scale is a float, and must be able to equal its limits.
  auto readScale = [](const Flag<double> &flag, double otherwise) -> double {
    return static_cast<float>(read(flag, Positive).value_or(otherwise));
  };
  options.initial = readScale(initialScale, options.initial);
  options.floor = readScale(scaleFloor, options.floor);
  options.ceiling = readScale(scaleCeiling, options.ceiling);
  options.growthInterval = countFrom(growthInterval, 1).value_or(options.growthInterval);
  options.increment = read(scaleIncrement, NotNegative).value_or(0);
  require(options.floor <= options.initial && options.initial <= options.ceiling,
          "--initial-loss-scale is {0}, but must be from --min-loss-scale ({1}) to --max-loss-scale ({2})",
          Scalar(options.initial), Scalar(options.floor), Scalar(options.ceiling));
  if (choice == "dynamic") {
    options.kind = LossScaleOptions::Kind::Dynamic;
  } else if (choice != "none") {
    require(!choice.getAsDouble(options.initial), "--loss-scale={0}: expected dynamic, none or a number", choice);
    Positive.check(options.initial, lossScale.ArgStr);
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

Expected<StepOptions> stepOptionsFromFlags(const MixedPrecisionOptions &precision) {
  StepOptions options;
  Error failure = guarded([&] {
    options.frozen = frozen;
    options.lossName = lossName;
    options.precision = precision;
    options.optimizer = readOptimizer();
    options.lossScale = readLossScale(precision.precision == DType::Half && optimizer != Kind::None);
    options.microBatches = countFrom(accumulate, 1).value_or(1);
  });
  if (failure)
    return failure;
  return options;
}

std::vector<std::pair<std::string, std::string>> describeAsFlags(const StepOptions &options) {
  const OptimizerOptions &rule = options.optimizer;
  const LossScaleOptions &scale = options.lossScale;
  std::vector<std::string> spelledGroups;
  for (const ParameterGroup &group : rule.groups)
    spelledGroups.push_back(spell(group));

  std::vector<std::pair<std::string, std::string>> flags;
  auto add = [&](const cl::Option &flag, std::string value) { flags.emplace_back(flag.ArgStr, std::move(value)); };
  add(optimizer, optimizer.getParser().getOption(static_cast<unsigned>(rule.kind)).str());
  add(rate, spell(rule.baseRate()));
  add(momentum, spell(rule.momentum));
  add(dampening, spell(rule.dampening));
  add(nesterov, rule.nesterov ? "true" : "false");
  add(weightDecay, spell(rule.baseWeightDecay()));
  add(betas, spell(rule.beta1) + "," + spell(rule.beta2));
  add(epsilon, spell(rule.effectiveEpsilon()));
  add(schedule, spell(rule.schedule));
  add(warmup, std::to_string(rule.schedule.warmup));
  add(clipNorm, spell(rule.maxGradientNorm));
  add(accumulate, std::to_string(options.microBatches));
  add(frozen, llvm::join(options.frozen, " "));
  add(groups, llvm::join(spelledGroups, " "));
  add(lossName, options.lossName);
  bool isDynamic = scale.kind == LossScaleOptions::Kind::Dynamic;
  add(lossScale, isDynamic ? "dynamic" : scale.kind == LossScaleOptions::Kind::None ? "none" : spell(scale.initial));
  add(initialScale, spell(scale.initial));
  add(growthInterval, std::to_string(scale.growthInterval));
  add(scaleIncrement, spell(scale.increment));
  add(scaleFloor, spell(scale.floor));
  add(scaleCeiling, spell(scale.ceiling));
  return flags;
}

} // namespace gradus
