// Calls every function of the C interface.
#include <gradus/gradus.h>
#include <stdio.h>
#include <string.h>

static void check(GradusError *error) {
  if (error)
    puts(gradusErrorMessage(error));
  gradusErrorFree(error);
}

static GradusGraph *parse(const char *text, int64_t version) {
  GradusGraph *graph;
  check(gradusGraphParse(text, strlen(text), NULL, version, &graph));
  return graph;
}

static void printFirst(const char *label, char **names) {
  printf("%s: %s\n", label, names[0]);
  gradusFree(names);
}

/// Frees the tensors.
static float valueOf(GradusTensors *tensors, const char *name) {
  float value = *(const float *)gradusTensorsFind(tensors, name)->data;
  gradusTensorsFree(tensors);
  return value;
}

static float weightOf(const GradusSession *session) {
  GradusTensors *tensors;
  check(gradusSessionRead(session, "w", &tensors));
  return valueOf(tensors, "w");
}

static double reported(const GradusSession *session, const char *name) {
  double value = -1;
  check(gradusSessionReport(session, name, &value));
  return value;
}

static const int64_t Two[] = {2};
static const float Rows[] = {2, 4}, One = 1, Ten = 10;
static const GradusTensor X = {"x", GradusFloat32, 1, Two, Rows}, W = {"w", GradusFloat32, 0, NULL, &One};
static const char *Dot = "graph(%x : Tensor, %w : Tensor):\n"
                         "  %product : Tensor = aten::mul(%x, %w)\n"
                         "  %loss : Tensor = aten::sum(%product)\n"
                         "  %largest : Tensor = aten::max(%product)\n"
                         "  return (%loss, %largest)";

static void train(const GradusGraph *graph) {
  GradusTensor seen = {"seen", GradusFloat32, 0, NULL, &One}, ten = {"w", GradusFloat32, 0, NULL, &Ten};
  GradusSession *session;
  check(gradusSessionCreate(graph, (const char *[]){"lr=0.5", NULL}, &W, 1, &seen, 1, &session));
  char **names;
  check(gradusSessionInputNames(session, &names));
  printFirst("inputs", names);
  check(gradusSessionParameterNames(session, &names));
  printFirst("parameters", names);
  check(gradusSessionBufferNames(session, &names));
  printFirst("buffers", names);

  double loss;
  check(gradusSessionStep(session, &X, 1, &loss));
  printf("loss %g, step %g, lr %g, largest %g\n", loss, reported(session, "step"), reported(session, "lr"),
         reported(session, "largest"));
  check(gradusSessionEvaluate(session, &X, 1, &loss));
  printf("evaluated %g\n", loss);

  check(gradusSessionCheckpoint(session, "run"));
  check(gradusSessionWrite(session, &ten));
  printf("written %g\n", weightOf(session));
  check(gradusSessionResume(session, "run"));
  printf("resumed %g\n", weightOf(session));

  GradusTensors *tensors;
  check(gradusSessionSetLearningRate(session, 2));
  check(gradusSessionStep(session, &X, 1, NULL));
  check(gradusSessionSave(session, "model"));
  check(gradusTensorsRead("model", &tensors));
  check(gradusTensorsWrite("copy", gradusTensorsItems(tensors), gradusTensorsCount(tensors)));
  gradusTensorsFree(tensors);
  check(gradusTensorsRead("copy", &tensors));
  printf("saved %g\n", valueOf(tensors, "w"));

  check(gradusSessionForward(session, NULL, &X, 1, &tensors));
  size_t count = gradusTensorsCount(tensors);
  printf("forward %g of %zu\n", valueOf(tensors, "output.0"), count);
  GradusGraph *other = parse("graph(%w : Tensor):\n  return (%w)", GradusDefaultOpVersion);
  check(gradusSessionSetGraph(session, other));
  check(gradusSessionForward(session, other, NULL, 0, &tensors));
  printf("other graph %g\n", valueOf(tensors, "output.0"));
  gradusGraphFree(other);
  gradusSessionFree(session);

  check(gradusGraphRun(graph, (const char *[]){"grad=w", NULL}, (GradusTensor[]){X, W}, 2, &tensors));
  printf("gradient %g\n", valueOf(tensors, "grad.w"));
}

static void describe(const GradusEditor *editor, const GradusValue *value) {
  GradusNode *node, **users;
  char *texts[5];
  check(gradusEditorDefiner(editor, value, &node));
  check(gradusEditorKind(editor, node, &texts[0]));
  check(gradusEditorScope(editor, node, &texts[1]));
  check(gradusEditorAttribute(editor, node, "value", &texts[2]));
  check(gradusEditorName(editor, value, &texts[3]));
  check(gradusEditorType(editor, value, &texts[4]));
  check(gradusEditorUsers(editor, value, &users));
  printf("%s in '%s': value %s, %%%s : %s, %s\n", texts[0], texts[1], texts[2], texts[3], texts[4],
         users[0] && !users[1] ? "1 use" : "other uses");
  for (int index = 0; index < 5; ++index)
    gradusFree(texts[index]);
  gradusFree(users);
}

/// Makes `abs(w * 3)` into `-(-(-w))`.
static GradusError *edit(GradusEditor *editor, void *negation) {
  GradusNode **nodes; // The constant, the product, the absolute value and the return.
  GradusValue **w, **factors, **product, **results, **inner, **outer;
  check(gradusEditorNodes(editor, &nodes));
  check(gradusEditorGraphInputs(editor, &w));
  check(gradusEditorInputs(editor, nodes[1], &factors));
  describe(editor, factors[1]);
  check(gradusEditorOutputs(editor, nodes[1], &product));
  check(gradusEditorInsert(editor, nodes[1], negation, w, &inner));
  check(gradusEditorReplaceUses(editor, product[0], inner[0]));
  check(gradusEditorErase(editor, nodes[1]));
  check(gradusEditorReplace(editor, nodes[2], negation));
  check(gradusEditorInputs(editor, nodes[3], &results));
  check(gradusEditorInsert(editor, nodes[3], negation, results, &outer));
  check(gradusEditorSetInput(editor, nodes[3], 0, outer[0]));
  void *lists[] = {nodes, w, factors, product, results, inner, outer};
  for (int index = 0; index < 7; ++index)
    gradusFree(lists[index]);
  return NULL;
}

static GradusError *decline(GradusEditor *editor, void *context) {
  (void)editor;
  return gradusErrorCreate(context);
}

static void runPasses(GradusPipeline *pipeline) {
  const char *upgrader = "upgrader size_0_2\nreplaces my::size(Tensor self) -> Tensor\n"
                         "graph(%x : Tensor):\n  %y : Tensor = aten::abs(%x)\n  return (%y)";
  GradusGraph *old = parse("graph(%w : Tensor):\n"
                           "  %three : int = prim::Constant[value=3]()\n"
                           "  %product : Tensor = aten::mul(%w, %three)\n"
                           "  %size : Tensor = my::size(%product)\n"
                           "  return (%size)",
                           2);
  GradusGraph *negation = parse("graph(%x : Tensor):\n  %y : Tensor = aten::neg(%x)\n  return (%y)", 10), *edited;
  char **names, *text;
  check(gradusPipelinePassNames(pipeline, &names));
  printFirst("first pass", names);
  check(gradusPipelineAddUpgraders(pipeline, upgrader, strlen(upgrader), NULL));
  check(gradusPipelineAddPass(pipeline, "edit", edit, negation));
  check(gradusPipelineRun(pipeline, old, (const char *[]){"edit", NULL}, &edited));
  check(gradusGraphText(edited, &text));
  gradusGraphFree(edited);
  FILE *file = fopen("edited.ir", "w");
  fputs(text, file);
  fclose(file);
  gradusFree(text);

  GradusTensors *tensors;
  check(gradusGraphLoad("edited.ir", GradusDefaultOpVersion, &edited));
  check(gradusGraphRun(edited, NULL, &W, 1, &tensors));
  printf("edited %g\n", valueOf(tensors, "output.0"));
  gradusGraphFree(edited);
  gradusGraphFree(negation);
  gradusGraphFree(old);
}

static void makeMistakes(GradusGraph *graph, GradusPipeline *pipeline) {
  GradusSession *session = (GradusSession *)graph;
  check(gradusSessionCreate(graph, (const char *[]){"momentun=0.9", NULL}, &W, 1, NULL, 0, &session));
  check(gradusSessionStep(session, &X, 1, NULL));
  check(gradusSessionCreate(graph, NULL, &W, 1, NULL, 0, &session));
  check(gradusSessionStep(session, NULL, 1, NULL));
  check(gradusSessionRead(session, "w", NULL));
  check(gradusSessionStep(session, &(GradusTensor){"x", 256 + GradusFloat32, 1, Two, Rows}, 1, NULL));
  check(gradusSessionStep(session, &(GradusTensor){"x", 9, 1, Two, Rows}, 1, NULL));
  check(gradusSessionStep(session, &(GradusTensor){"x", GradusFloat32, 1, NULL, Rows}, 1, NULL));
  reported(session, "speed");
  gradusSessionFree(session);

  GradusGraph *none;
  check(gradusPipelineAddPass(pipeline, "decline", decline, "no, thanks"));
  check(gradusPipelineRun(pipeline, graph, (const char *[]){"decline", NULL}, &none));
  check(gradusGraphParse("nonsense", 8, "bad.ir", GradusDefaultOpVersion, &none));
  gradusGraphFree(none);
}

int main(void) {
  GradusGraph *graph = parse(Dot, GradusDefaultOpVersion);
  GradusPipeline *pipeline;
  check(gradusPipelineCreate(NULL, &pipeline));
  train(graph);
  runPasses(pipeline);
  makeMistakes(graph, pipeline);
  gradusPipelineFree(pipeline);
  gradusGraphFree(graph);
  return gradusVersion()[0] == '\0';
}
