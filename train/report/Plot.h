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
  /// Of a bounded size however long the run: when it is full, neighbours are averaged.
  class Curve {
  public:
    void add(int64_t step, double value);
    ArrayRef<Point> points() const { return means; }

  private:
    std::vector<Point> means;
    int64_t valuesPerPoint = 1;
    int64_t valuesInLast = 1;
  };
  /// By the name of the data set.
  using Curves = std::map<std::string, Curve>;

private:
  void add(const std::string &panel, const std::string &set, int64_t step, double value);

  std::map<std::string, Curves> panels;
  Curves lossScale;
  int64_t lastStep = 1;
};

} // namespace gradus
