#include "api/c/Handles.h"

using namespace gradus;
using namespace gradus::c;

struct GradusPipeline {
  api::Pipeline pipeline;
};

struct GradusEditor {
  api::Editor &editor;
};

static std::optional<int64_t> versionOf(int64_t opVersion) {
  return opVersion == GradusDefaultOpVersion ? std::nullopt : std::optional(opVersion);
}

GradusError *gradusGraphLoad(const char *path, int64_t opVersion, GradusGraph **graph) {
  return produce(graph,
                 [&] { return new GradusGraph{api::Graph::load(needText(path, "path"), versionOf(opVersion))}; });
}

GradusError *gradusGraphParse(const char *text, size_t size, const char *name, int64_t opVersion, GradusGraph **graph) {
  return produce(graph, [&] {
    return new GradusGraph{api::Graph::parse(bytesOf(text, size), name ? name : "<graph>", versionOf(opVersion))};
  });
}

GradusError *gradusGraphText(const GradusGraph *graph, char **text) {
  return produce(text, [&] { return copyOut(need(graph, "graph").graph.text()); });
}

GradusError *gradusGraphRun(const GradusGraph *graph, GradusOptions options, const GradusTensor *inputs, size_t count,
                            GradusTensors **outputs) {
  return produce(outputs, [&] {
    return handleOf(api::run(need(graph, "graph").graph, viewsOf(inputs, count), optionsOf(options)));
  });
}

void gradusGraphFree(GradusGraph *graph) { delete graph; }

GradusError *gradusPipelineCreate(GradusOptions options, GradusPipeline **pipeline) {
  return produce(pipeline, [&] { return new GradusPipeline{api::Pipeline(optionsOf(options))}; });
}

void gradusPipelineFree(GradusPipeline *pipeline) { delete pipeline; }

GradusError *gradusPipelineAddUpgraders(GradusPipeline *pipeline, const char *text, size_t size, const char *name) {
  return attempt(
      [&] { need(pipeline, "pipeline").pipeline.addUpgraders(bytesOf(text, size), name ? name : "<upgraders>"); });
}

GradusError *gradusPipelineAddPass(GradusPipeline *pipeline, const char *name, GradusPass pass, void *context) {
  return attempt([&] {
    need(pass, "pass");
    need(pipeline, "pipeline").pipeline.addPass(needText(name, "name"), [pass, context](api::Editor &editor) {
      GradusEditor handle{editor};
      if (std::unique_ptr<GradusError, void (*)(GradusError *)> error{pass(&handle, context), gradusErrorFree})
        throw api::Error(gradusErrorMessage(error.get()));
    });
  });
}

GradusError *gradusPipelinePassNames(const GradusPipeline *pipeline, char ***names) {
  return produce(names, [&] { return copyOut(need(pipeline, "pipeline").pipeline.passNames()); });
}

GradusError *gradusPipelineRun(const GradusPipeline *pipeline, const GradusGraph *graph, const char *const *passes,
                               GradusGraph **result) {
  return produce(result, [&] {
    std::vector<std::string> names;
    for (; passes && *passes; ++passes)
      names.emplace_back(*passes);
    return new GradusGraph{need(pipeline, "pipeline").pipeline.run(need(graph, "graph").graph, names)};
  });
}

// The two interfaces have the same handles under other types.

static api::Editor &open(const GradusEditor *editor) { return need(editor, "editor").editor; }
static api::Node *open(const GradusNode *node) { return reinterpret_cast<api::Node *>(const_cast<GradusNode *>(node)); }
static api::Value *open(const GradusValue *value) {
  return reinterpret_cast<api::Value *>(const_cast<GradusValue *>(value));
}

template <class Handle, class Make> static GradusError *produceList(Handle ***result, Make make) {
  return produce(result, [&] {
    auto items = make();
    items.push_back(nullptr);
    auto *list = static_cast<Handle **>(allocate(items.size() * sizeof(Handle *)));
    std::ranges::transform(items, list, [](auto *item) { return reinterpret_cast<Handle *>(item); });
    return list;
  });
}

GradusError *gradusEditorNodes(const GradusEditor *editor, GradusNode ***nodes) {
  return produceList(nodes, [&] { return open(editor).nodes(); });
}

GradusError *gradusEditorGraphInputs(const GradusEditor *editor, GradusValue ***values) {
  return produceList(values, [&] { return open(editor).graphInputs(); });
}

GradusError *gradusEditorKind(const GradusEditor *editor, const GradusNode *node, char **text) {
  return produce(text, [&] { return copyOut(open(editor).kind(open(node))); });
}

GradusError *gradusEditorScope(const GradusEditor *editor, const GradusNode *node, char **text) {
  return produce(text, [&] { return copyOut(open(editor).scope(open(node))); });
}

GradusError *gradusEditorAttribute(const GradusEditor *editor, const GradusNode *node, const char *name, char **text) {
  return produce(text, [&] {
    std::optional<std::string> value = open(editor).attribute(open(node), needText(name, "name"));
    return value ? copyOut(*value) : nullptr;
  });
}

GradusError *gradusEditorInputs(const GradusEditor *editor, const GradusNode *node, GradusValue ***values) {
  return produceList(values, [&] { return open(editor).inputs(open(node)); });
}

GradusError *gradusEditorOutputs(const GradusEditor *editor, const GradusNode *node, GradusValue ***values) {
  return produceList(values, [&] { return open(editor).outputs(open(node)); });
}

GradusError *gradusEditorName(const GradusEditor *editor, const GradusValue *value, char **text) {
  return produce(text, [&] { return copyOut(open(editor).name(open(value))); });
}

GradusError *gradusEditorType(const GradusEditor *editor, const GradusValue *value, char **text) {
  return produce(text, [&] { return copyOut(open(editor).type(open(value))); });
}

GradusError *gradusEditorDefiner(const GradusEditor *editor, const GradusValue *value, GradusNode **node) {
  return produce(node, [&] { return reinterpret_cast<GradusNode *>(open(editor).definer(open(value))); });
}

GradusError *gradusEditorUsers(const GradusEditor *editor, const GradusValue *value, GradusNode ***nodes) {
  return produceList(nodes, [&] { return open(editor).users(open(value)); });
}

GradusError *gradusEditorInsert(GradusEditor *editor, GradusNode *before, const GradusGraph *body,
                                GradusValue *const *arguments, GradusValue ***results) {
  return produceList(results, [&] {
    std::vector<api::Value *> values;
    for (; arguments && *arguments; ++arguments)
      values.push_back(open(*arguments));
    return open(editor).insert(open(before), need(body, "body").graph, values);
  });
}

GradusError *gradusEditorReplace(GradusEditor *editor, GradusNode *node, const GradusGraph *body) {
  return attempt([&] { open(editor).replace(open(node), need(body, "body").graph); });
}

GradusError *gradusEditorSetInput(GradusEditor *editor, GradusNode *node, size_t index, GradusValue *value) {
  return attempt([&] { open(editor).setInput(open(node), index, open(value)); });
}

GradusError *gradusEditorReplaceUses(GradusEditor *editor, GradusValue *value, GradusValue *replacement) {
  return attempt([&] { open(editor).replaceUses(open(value), open(replacement)); });
}

GradusError *gradusEditorErase(GradusEditor *editor, GradusNode *node) {
  return attempt([&] { open(editor).erase(open(node)); });
}
