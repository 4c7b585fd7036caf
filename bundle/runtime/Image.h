#pragma once

#include "interpreter/runtime/Flow.h"
#include "interpreter/runtime/Region.h"

// All that a bundle knows, as `StateWriter` and `ProgramWriter` leave it in the tables.

namespace gradus::runtime {

/// A 0 follows it, which is not counted.
using Text = List<char>;

/// As `DType`.
enum class Element : int32_t { Byte, Char, Short, Int, Long, Half, Float, Double, Bool = 11, BFloat16 = 15 };

struct NamedTensor {
  enum Start : int32_t {
    Zeros,
    Repeated, ///< `values` is one element.
    Stored,   ///< `values` is all, in row-major order.
    Computed, ///< Result `result` of the initialiser.
    Absent,   ///< The caller must write it, or for a master copy its weights.
  };

  Text name;
  Text spelledType; ///< As in safetensors.
  List<int64_t> sizes;
  List<Loop> toLayout;
  List<Loop> fromLayout;
  List<std::byte> values;
  int64_t elements;
  int64_t offset; ///< In the state's memory.
  Element element;
  int32_t elementBytes;
  Start start;
  int32_t result;
  int32_t master; ///< The tensor that holds these weights in fp32, or -1.
  int16_t isStepState;
  int16_t mustStayFinite;

  int64_t bytes() const { return elements * elementBytes; }
};

/// A tensor's own name, or that of a weight tied to it.
struct Name {
  Text text;
  int64_t tensor;
};

struct Input {
  Text name;
  int64_t elementBytes;
};

struct Variable {
  enum Kind : int64_t { State, Input, Constant, Cell };
  Kind kind;
  /// An input's number; else an offset in the state's memory, the tables or the cells.
  int64_t place;
};

struct Check {
  /// The offending element stands between the two. If the message has no place for it, `before` is all.
  Text before;
  Text after;
  Element element;
  int32_t showsOffender;
};

struct BoundRegion {
  Region region;
  List<Check> checks;
  /// Where its operands' pointers begin among the program's, and how many of them are captured values.
  int64_t firstPointer;
  int64_t captured;
};

/// A result with one element. The variable is -1 if the program has no such result.
struct Number {
  int32_t variable = -1;
  Element element = Element::Double;
};

struct Program {
  enum Role : int64_t { Initialiser, Step, EarlyBatch, Evaluation };
  Role role;
  int64_t rows;
  List<Action> actions;
  List<Variable> variables;
  List<int32_t> inputVariables;
  List<int32_t> results;
  List<BoundRegion> regions;
  int64_t pointerCount;

  Number loss, rate, scale, skipped, overflow, divergence;
  /// What the last two stand for.
  List<Text> overflowLabels, divergenceLabels;
  /// In the order of the header's report.
  List<Number> metrics;
};

/// The arena, each thread's scratch, then the cells, which hold what passes between regions.
struct WorkMemory {
  int64_t scratchOffset;
  int64_t scratchPerThread;
  int64_t cellOffset;
  int64_t bytes;
};

/// A bit of CPUID, and the registers that the system must save for the instructions to be usable.
struct Feature {
  uint32_t leaf, subleaf, word, bit;
  uint64_t savedRegisters;
  Text refusal;
};

/// A safetensors file but for its tensors' elements.
struct FileForm {
  List<char> header;
  List<int32_t> tensors;
};

struct Image {
  List<Feature> features;
  List<NamedTensor> tensors; ///< The model's before the step's.
  List<Name> names;          ///< Sorted.
  List<Input> inputs;
  List<Program> programs;
  Text stepSizes, evaluationSizes; ///< For messages.
  FileForm modelFile, stateFile;
  WorkMemory initialiserMemory, workMemory;
  int64_t stateBytes;
  int64_t threads;
  int64_t microBatches;
  /// Offsets of counters in the state's memory, or -1.
  int64_t stepCounter, microBatchCounter;
};

} // namespace gradus::runtime
