#pragma once

#include <map>
#include <memory>
#include <string>

#include "pg/conninfo.h"
#include "warehouse/shared_load.h"
#include "warehouse/shared_read.h"

namespace caravan::spark {

/// What the user gave to `option()`.
struct Options {
  pg::ConnectionOptions server;
  warehouse::Access access;
  warehouse::Subject subject;
  warehouse::Cut cut;

  warehouse::LoadOptions load;
  warehouse::LoadScripts scripts;
  bool keeps_table = true;   // In an overwrite.
  std::string column_types;  // `name TYPE, …`, for a new table.
  std::string comment;

  /// Names are in any case. Throws Error(kUsage), also for one that means nothing here, since a
  /// misspelt option would change what is written.
  static Options Parse(const std::map<std::string, std::string>& given);

  /// `changes` take the place of the user's connection options.
  std::unique_ptr<warehouse::Warehouse> Open(Job& job, pg::ConnectionOptions changes = {}) const;
};

/// A message of the library's, with options in place of the command line's flags.
std::string InSparksWords(std::string message);

}  // namespace caravan::spark
