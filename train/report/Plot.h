#pragma once

#include "train/report/Report.h"

#include <map>

namespace gradus {

/// The curves of a run: a panel for the loss, one for each other score, and one for the loss scale if there is one.
class Plot {
public:
  void add(const Report &report);
  void writeSvg(raw_ostream &out) const;

  struct Point {
    double step;
    double value;
  };
  /// By the name of the data set.
  using Curves = std::map<std::string, std::vector<Point>>;

private:
  void add(const std::string &panel, const std::string &set, int64_t step, double value);

  std::map<std::string, Curves> panels;
  Curves lossScale;
  int64_t lastStep = 1;
};

} // namespace gradus
