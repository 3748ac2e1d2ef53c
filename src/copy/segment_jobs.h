#pragma once

// What passes between a copy and the Caravans that its segments run.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "core/job.h"
#include "core/table.h"
#include "files/read/listing.h"
#include "store/commit.h"

namespace caravan::copy {

/// Turn COPY text into Parquet files. Travels as the instructions of a storage::DropFolder.
struct WriteJob {
  Limits limits;
  std::string label;
  Table table;  // With the columns as the server sends them.
  std::vector<std::string> casts;
  std::string compression;
  int64_t file_size = 0;
};

/// Turn a share of some Parquet files into COPY text. Travels in the command, since the files'
/// storage may be read-only.
struct ReadJob {
  Limits limits;
  std::string folder;  // What `path` is relative to, if it is.
  std::string path;
  bool any_name = false;  // The files are Parquet whatever they are called.
  uint64_t fingerprint = 0;
  std::vector<std::string> selected;
  std::vector<std::string> casts;
  std::vector<Column> columns;  // The target's.
  std::vector<size_t> sources;  // For each of them, its place among the selected.
  std::string hint;
};

std::string Pack(const WriteJob& job);
std::string Pack(const ReadJob& job);
std::string Pack(const std::vector<store::File>& files);
/// Throws if another version of Caravan packed it.
void Unpack(std::string_view bytes, WriteJob& job);
void Unpack(std::string_view bytes, ReadJob& job);
void Unpack(std::string_view bytes, std::vector<store::File>& files);

/// Ends the name of the file in which a segment lists the store files that it wrote.
inline constexpr std::string_view kListEnding = ".list";

/// Any bytes as one word that means nothing to a shell or to SQL, and back.
std::string ToWord(std::string_view bytes);
std::string FromWord(std::string_view word);

/// Of the files' names and sizes, to tell whether two hosts see the same.
uint64_t Fingerprint(const std::vector<files::InputFile>& files);

/// One line for standard error. It is short, since a full pipe would hang the server.
std::string PackError(const Error& error);
/// The error whose line the server quotes in `message`, if any.
std::optional<Error> FindPackedError(const std::string& message);

}  // namespace caravan::copy
