#include "tools/common/Flag.h"
#include "tools/common/InputFlags.h"

// Apart from `--inputs`, so that a tool can link this option alone.

namespace gradus {
namespace {

RepeatedFlag settingFlags("set", "NAME=VALUE", "The value of an input or attribute that is no tensor");

} // namespace

Expected<llvm::StringMap<std::string>> settingsFromFlags() {
  llvm::StringMap<std::string> settings;
  for (StringRef setting : settingFlags) {
    auto [name, value] = setting.split('=');
    if (name.empty() || !setting.contains('='))
      return error("--set takes NAME=VALUE, but got '{0}'", setting);
    settings[name] = value.str();
  }
  return settings;
}

} // namespace gradus
