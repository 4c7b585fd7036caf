// The C interface as first released. It is never edited, and must agree with today's header.

typedef char TensorLayout[sizeof(GradusTensor) == 32 && offsetof(GradusTensor, dtype) == 8 &&
                                  offsetof(GradusTensor, rank) == 12 && offsetof(GradusTensor, sizes) == 16 &&
                                  offsetof(GradusTensor, data) == 24
                              ? 1
                              : -1];

const char *gradusVersion(void);
void gradusFree(void *memory);
const char *gradusErrorMessage(const GradusError *error);
GradusError *gradusErrorCreate(const char *message);
void gradusErrorFree(GradusError *error);
GradusError *gradusTensorsRead(const char *path, GradusTensors **tensors);
GradusError *gradusTensorsWrite(const char *path, const GradusTensor *tensors, size_t count);
size_t gradusTensorsCount(const GradusTensors *tensors);
const GradusTensor *gradusTensorsItems(const GradusTensors *tensors);
const GradusTensor *gradusTensorsFind(const GradusTensors *tensors, const char *name);
void gradusTensorsFree(GradusTensors *tensors);
GradusError *gradusGraphLoad(const char *path, int64_t opVersion, GradusGraph **graph);
GradusError *gradusGraphParse(const char *text, size_t size, const char *name, int64_t opVersion, GradusGraph **graph);
GradusError *gradusGraphText(const GradusGraph *graph, char **text);
GradusError *gradusGraphRun(const GradusGraph *graph, GradusOptions options, const GradusTensor *inputs, size_t count,
                            GradusTensors **outputs);
void gradusGraphFree(GradusGraph *graph);
GradusError *gradusSessionCreate(const GradusGraph *graph, GradusOptions options, const GradusTensor *parameters,
                                 size_t parameterCount, const GradusTensor *buffers, size_t bufferCount,
                                 GradusSession **session);
void gradusSessionFree(GradusSession *session);
GradusError *gradusSessionStep(GradusSession *session, const GradusTensor *batch, size_t count, double *loss);
GradusError *gradusSessionEvaluate(GradusSession *session, const GradusTensor *batch, size_t count, double *loss);
GradusError *gradusSessionReport(const GradusSession *session, const char *name, double *value);
GradusError *gradusSessionForward(GradusSession *session, const GradusGraph *graph, const GradusTensor *batch,
                                  size_t count, GradusTensors **outputs);
GradusError *gradusSessionInputNames(const GradusSession *session, char ***names);
GradusError *gradusSessionParameterNames(const GradusSession *session, char ***names);
GradusError *gradusSessionBufferNames(const GradusSession *session, char ***names);
GradusError *gradusSessionRead(const GradusSession *session, const char *name, GradusTensors **tensors);
GradusError *gradusSessionWrite(GradusSession *session, const GradusTensor *tensor);
GradusError *gradusSessionSetGraph(GradusSession *session, const GradusGraph *graph);
GradusError *gradusSessionSetLearningRate(GradusSession *session, double rate);
GradusError *gradusSessionSave(const GradusSession *session, const char *path);
GradusError *gradusSessionCheckpoint(const GradusSession *session, const char *directory);
GradusError *gradusSessionResume(GradusSession *session, const char *path);
GradusError *gradusPipelineCreate(GradusOptions options, GradusPipeline **pipeline);
void gradusPipelineFree(GradusPipeline *pipeline);
GradusError *gradusPipelineAddUpgraders(GradusPipeline *pipeline, const char *text, size_t size, const char *name);
GradusError *gradusPipelineAddPass(GradusPipeline *pipeline, const char *name, GradusPass pass, void *context);
GradusError *gradusPipelinePassNames(const GradusPipeline *pipeline, char ***names);
GradusError *gradusPipelineRun(const GradusPipeline *pipeline, const GradusGraph *graph, const char *const *passes,
                               GradusGraph **result);
GradusError *gradusEditorNodes(const GradusEditor *editor, GradusNode ***nodes);
GradusError *gradusEditorGraphInputs(const GradusEditor *editor, GradusValue ***values);
GradusError *gradusEditorKind(const GradusEditor *editor, const GradusNode *node, char **text);
GradusError *gradusEditorScope(const GradusEditor *editor, const GradusNode *node, char **text);
GradusError *gradusEditorAttribute(const GradusEditor *editor, const GradusNode *node, const char *name, char **text);
GradusError *gradusEditorInputs(const GradusEditor *editor, const GradusNode *node, GradusValue ***values);
GradusError *gradusEditorOutputs(const GradusEditor *editor, const GradusNode *node, GradusValue ***values);
GradusError *gradusEditorName(const GradusEditor *editor, const GradusValue *value, char **text);
GradusError *gradusEditorType(const GradusEditor *editor, const GradusValue *value, char **text);
GradusError *gradusEditorDefiner(const GradusEditor *editor, const GradusValue *value, GradusNode **node);
GradusError *gradusEditorUsers(const GradusEditor *editor, const GradusValue *value, GradusNode ***nodes);
GradusError *gradusEditorInsert(GradusEditor *editor, GradusNode *before, const GradusGraph *body,
                                GradusValue *const *arguments, GradusValue ***results);
GradusError *gradusEditorReplace(GradusEditor *editor, GradusNode *node, const GradusGraph *body);
GradusError *gradusEditorSetInput(GradusEditor *editor, GradusNode *node, size_t index, GradusValue *value);
GradusError *gradusEditorReplaceUses(GradusEditor *editor, GradusValue *value, GradusValue *replacement);
GradusError *gradusEditorErase(GradusEditor *editor, GradusNode *node);
