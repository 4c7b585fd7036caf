#ifndef GRADUS_H
#define GRADUS_H

// The C interface of Gradus, which docs/library.md describes. It mirrors the C++ interface, whose headers say more
// about each function. A program built against one release runs with every later libgradus of the same soname.
//
// A function that can fail gives NULL, or an error that the caller frees; it has then set each result that is a pointer
// to NULL. Nothing keeps an argument after it returns. Each function that frees takes NULL too.

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct GradusError GradusError;
typedef struct GradusTensors GradusTensors;
typedef struct GradusGraph GradusGraph;
typedef struct GradusSession GradusSession;
typedef struct GradusPipeline GradusPipeline;
typedef struct GradusEditor GradusEditor;
typedef struct GradusNode GradusNode;
typedef struct GradusValue GradusValue;

/// The tools' options without their dashes, up to a NULL: `{"optimizer=adamw", "lr=3e-4", NULL}`. NULL is none.
typedef const char *const *GradusOptions;

/// Such as "0.1.0".
const char *gradusVersion(void);
/// Frees a text, or a list with its texts. Each list ends with a NULL.
void gradusFree(void *memory);

// Errors

/// As the tools print it: `FILE:LINE:COL: error: ...`.
const char *gradusErrorMessage(const GradusError *error);
/// For a pass to return.
GradusError *gradusErrorCreate(const char *message);
void gradusErrorFree(GradusError *error);

// Tensors

/// Each value is PyTorch's code for the type.
enum GradusDType {
  GradusUInt8 = 0,
  GradusInt8 = 1,
  GradusInt16 = 2,
  GradusInt32 = 3,
  GradusInt64 = 4,
  GradusFloat16 = 5,
  GradusFloat32 = 6,
  GradusFloat64 = 7,
  GradusBool = 11,
  GradusBFloat16 = 15
};

/// A dense, row-major array. The fields never change.
typedef struct GradusTensor {
  /// May be NULL in a batch, which then goes by the order of the inputs.
  const char *name;
  /// A `GradusDType`.
  int32_t dtype;
  uint32_t rank;
  const int64_t *sizes;
  const void *data;
} GradusTensor;

/// Reads `[NAME=]PATH`: safetensors, .npy, .npz or IDX.
GradusError *gradusTensorsRead(const char *path, GradusTensors **tensors);
/// Writes a safetensors file, whole or not at all.
GradusError *gradusTensorsWrite(const char *path, const GradusTensor *tensors, size_t count);
size_t gradusTensorsCount(const GradusTensors *tensors);
/// An array of that many, valid until `tensors` is freed.
const GradusTensor *gradusTensorsItems(const GradusTensors *tensors);
/// NULL if none has that name.
const GradusTensor *gradusTensorsFind(const GradusTensors *tensors, const char *name);
void gradusTensorsFree(GradusTensors *tensors);

// Graphs

/// For an `opVersion`: a text with no `version` line is of version 10.
enum { GradusDefaultOpVersion = -1 };

GradusError *gradusGraphLoad(const char *path, int64_t opVersion, GradusGraph **graph);
/// `name` is what errors call the text; it may be NULL.
GradusError *gradusGraphParse(const char *text, size_t size, const char *name, int64_t opVersion, GradusGraph **graph);
GradusError *gradusGraphText(const GradusGraph *graph, char **text);
/// Runs the graph once, as gradus-run does.
GradusError *gradusGraphRun(const GradusGraph *graph, GradusOptions options, const GradusTensor *inputs, size_t count,
                            GradusTensors **outputs);
/// What was made from the graph stays valid.
void gradusGraphFree(GradusGraph *graph);

// Sessions

GradusError *gradusSessionCreate(const GradusGraph *graph, GradusOptions options, const GradusTensor *parameters,
                                 size_t parameterCount, const GradusTensor *buffers, size_t bufferCount,
                                 GradusSession **session);
void gradusSessionFree(GradusSession *session);

/// Trains on one batch, which is read where it lies. `loss` may be NULL.
GradusError *gradusSessionStep(GradusSession *session, const GradusTensor *batch, size_t count, double *loss);
/// The loss in evaluation mode. `loss` may be NULL.
GradusError *gradusSessionEvaluate(GradusSession *session, const GradusTensor *batch, size_t count, double *loss);
/// "step", the steps done; "lr", "loss_scale" or "skipped" of the last step; or by its name another result of one
/// element, such as an accuracy, of the last step or evaluation.
GradusError *gradusSessionReport(const GradusSession *session, const char *name, double *value);
/// All results of `graph`, or if that is NULL of the session's own, in evaluation mode over the session's tensors.
GradusError *gradusSessionForward(GradusSession *session, const GradusGraph *graph, const GradusTensor *batch,
                                  size_t count, GradusTensors **outputs);

GradusError *gradusSessionInputNames(const GradusSession *session, char ***names);
GradusError *gradusSessionParameterNames(const GradusSession *session, char ***names);
GradusError *gradusSessionBufferNames(const GradusSession *session, char ***names);
/// Gives one tensor: a copy of a parameter or a buffer.
GradusError *gradusSessionRead(const GradusSession *session, const char *name, GradusTensors **tensors);
GradusError *gradusSessionWrite(GradusSession *session, const GradusTensor *tensor);
GradusError *gradusSessionSetGraph(GradusSession *session, const GradusGraph *graph);
GradusError *gradusSessionSetLearningRate(GradusSession *session, double rate);

GradusError *gradusSessionSave(const GradusSession *session, const char *path);
GradusError *gradusSessionCheckpoint(const GradusSession *session, const char *directory);
GradusError *gradusSessionResume(GradusSession *session, const char *path);

// Passes

/// The editor, and the nodes and values that it gives, are valid until the pass returns.
typedef GradusError *(*GradusPass)(GradusEditor *editor, void *context);

GradusError *gradusPipelineCreate(GradusOptions options, GradusPipeline **pipeline);
void gradusPipelineFree(GradusPipeline *pipeline);
GradusError *gradusPipelineAddUpgraders(GradusPipeline *pipeline, const char *text, size_t size, const char *name);
/// The pipeline keeps `context` for the pass.
GradusError *gradusPipelineAddPass(GradusPipeline *pipeline, const char *name, GradusPass pass, void *context);
GradusError *gradusPipelinePassNames(const GradusPipeline *pipeline, char ***names);
/// Runs `passes`, up to a NULL, on a copy.
GradusError *gradusPipelineRun(const GradusPipeline *pipeline, const GradusGraph *graph, const char *const *passes,
                               GradusGraph **result);

GradusError *gradusEditorNodes(const GradusEditor *editor, GradusNode ***nodes);
GradusError *gradusEditorGraphInputs(const GradusEditor *editor, GradusValue ***values);
GradusError *gradusEditorKind(const GradusEditor *editor, const GradusNode *node, char **text);
GradusError *gradusEditorScope(const GradusEditor *editor, const GradusNode *node, char **text);
/// The text is NULL if the node has no such attribute.
GradusError *gradusEditorAttribute(const GradusEditor *editor, const GradusNode *node, const char *name, char **text);
GradusError *gradusEditorInputs(const GradusEditor *editor, const GradusNode *node, GradusValue ***values);
GradusError *gradusEditorOutputs(const GradusEditor *editor, const GradusNode *node, GradusValue ***values);
GradusError *gradusEditorName(const GradusEditor *editor, const GradusValue *value, char **text);
GradusError *gradusEditorType(const GradusEditor *editor, const GradusValue *value, char **text);
/// The node is NULL for an input of the graph or of a block.
GradusError *gradusEditorDefiner(const GradusEditor *editor, const GradusValue *value, GradusNode **node);
GradusError *gradusEditorUsers(const GradusEditor *editor, const GradusValue *value, GradusNode ***nodes);
/// `arguments` end with a NULL.
GradusError *gradusEditorInsert(GradusEditor *editor, GradusNode *before, const GradusGraph *body,
                                GradusValue *const *arguments, GradusValue ***results);
GradusError *gradusEditorReplace(GradusEditor *editor, GradusNode *node, const GradusGraph *body);
GradusError *gradusEditorSetInput(GradusEditor *editor, GradusNode *node, size_t index, GradusValue *value);
GradusError *gradusEditorReplaceUses(GradusEditor *editor, GradusValue *value, GradusValue *replacement);
GradusError *gradusEditorErase(GradusEditor *editor, GradusNode *node);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
