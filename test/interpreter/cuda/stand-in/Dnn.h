#pragma once

#include "test/interpreter/cuda/stand-in/StandIn.h"

#include <cudnn.h>

#include <map>
#include <memory>
#include <vector>

namespace standin {

using Longs = std::vector<int64_t>;

/// Any descriptor of cuDNN's backend API. It has copies of those that it refers to.
struct Descriptor {
  struct Attribute {
    cudnnBackendAttributeType_t type;
    /// The bits of each element, unless they are descriptors.
    Longs elements;
    std::vector<std::shared_ptr<const Descriptor>> parts;
  };
  cudnnBackendDescriptorType_t kind;
  std::map<cudnnBackendAttributeName_t, Attribute> attributes;
  bool isFinal = false;

  const Attribute &operator[](cudnnBackendAttributeName_t name) const;
  int64_t number(cudnnBackendAttributeName_t name) const { return (*this)[name].elements.at(0); }
  const Descriptor &part(cudnnBackendAttributeName_t name) const { return *(*this)[name].parts.at(0); }
};

/// Requires that the operations of a graph fit together and form a pattern for which cuDNN has engines. Gives its name.
std::string recognize(const Descriptor &graph);

/// Checks the memory of each tensor that is not virtual, and gives the work of carrying out the graph.
std::function<void()> bindGraph(const Descriptor &graph, const std::map<int64_t, void *> &pointersById);

} // namespace standin
